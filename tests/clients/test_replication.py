"""Bucket replication between two stowd sites: what is kept, and which rule takes what."""

import base64
import datetime

import pytest

from harness import wire
from harness.bucket import Bucket
from harness.content import KIB, MIB, TWO_PARTS, noise
from harness.events import AWKWARD_KEYS, key_of, notify, queue_rule
from harness.identities import Caller
from harness.sdk import headers, refused
from harness.sites import Sites, history, link_status, replicate, replicated
from harness.stand_in import stand_in
from harness.variants import CLASSES
from harness.waiting import wait_until

FAR_OFF = datetime.datetime(2100, 1, 1, tzinfo=datetime.UTC)
MARKER = b"plain text that must not reach the drive. "
CUSTOMER = {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": "k" * 32}
ON, OFF = {"Status": "Enabled"}, {"Status": "Disabled"}


def keys(*names):
    """Each site has other master keys under the same names."""
    keys = {name: base64.b64encode(noise(32, (names, name))).decode() for name in names}
    return {"kms": {"keys": keys, "defaultKey": names[0]}, "sse": {"customerKeysOverHttp": True}}


@pytest.fixture(scope="module")
def sites(launch_for_module):
    with Sites(launch_for_module, "a", "b") as sites:
        sites.start("a", keys("of-a", "shared") | {"storageclass": {"classes": CLASSES}})
        classes = {"STANDARD_IA": {"pool": "default"}}
        sites.start("b", keys("of-b", "shared") | {"storageclass": {"classes": classes}, "compress": {"enabled": True}})
        yield sites


def rule(bucket, priority=1, destination=None, **fields):
    destination = {"Bucket": f"arn:stowd:replication::b:{bucket.name}"} | (destination or {})
    usual = {"ID": f"rule-{priority}", "Priority": priority, "Filter": {}, "DeleteMarkerReplication": OFF}
    return ON | usual | {"Destination": destination} | fields


def set_rules(bucket, *rules):
    bucket.put_bucket_replication(ReplicationConfiguration={"Role": "", "Rules": list(rules)})


def described(bucket, key, **arguments):
    shown = dict(headers(bucket.head_object(Key=key, ChecksumMode="ENABLED", **arguments)))
    return {name: value for name, value in shown.items() if name not in ("date", "x-amz-id-2", "x-amz-request-id")}


def status_of(bucket, key, **arguments):
    return bucket.head_object(Key=key, **arguments).get("ReplicationStatus")


def tags(*pairs):
    return {"TagSet": [{"Key": key, "Value": value} for key, value in pairs]}


def test_a_replica_keeps_everything(sites):
    source, copy = sites.buckets(lock=True)
    replicate(source, "b")
    dressed = {"ContentType": "text/plain", "Metadata": {"color": "red"}, "Tagging": "a=b", "ACL": "public-read"}
    locked = {"ObjectLockMode": "GOVERNANCE", "ObjectLockRetainUntilDate": FAR_OFF, "ObjectLockLegalHoldStatus": "ON"}
    bodies = {f"{size}.txt": noise(size) for size in (0, 1, 64 * KIB + 1, MIB)} | dict.fromkeys(AWKWARD_KEYS, b"odd")
    for key, body in bodies.items():
        source.put(key, body, ChecksumAlgorithm="SHA256", **dressed, **locked)
    source.put_in_parts("parts", TWO_PARTS, ChecksumAlgorithm="CRC32", **dressed, **locked)
    source.copy("parts", "copied")
    bodies |= dict.fromkeys(["parts", "copied"], b"".join(TWO_PARTS))
    source.put("hidden")
    source.delete_object(Key="hidden")
    replicated(source)

    assert history(copy) == history(source)
    for key, body in bodies.items():
        assert copy.read(key) == body
        assert described(source, key)["x-amz-replication-status"] == "COMPLETED"
        assert described(copy, key) == described(source, key) | {"x-amz-replication-status": "REPLICA"}
    for ask, arguments in [("get_object_attributes", {"ObjectAttributes": ["ObjectParts"]}), ("get_object_acl", {})]:
        here, there = (
            getattr(each, ask)(Key="parts", **arguments) | {"ResponseMetadata": 0} for each in (source, copy)
        )
        assert here == there
    copy.assert_absent("hidden")


@pytest.mark.parametrize("method", ["AES256", "aws:kms", "customer", "default of the target"])
def test_a_replica_is_encrypted_under_the_targets_own_keys(sites, method):
    source, copy = sites.buckets()
    read, write = {}, {"ServerSideEncryption": method} | ({"SSEKMSKeyId": "shared"} if method == "aws:kms" else {})
    if method == "customer":
        read = write = CUSTOMER
    elif method == "default of the target":
        write, default = {}, {"ApplyServerSideEncryptionByDefault": {"SSEAlgorithm": "AES256"}}
        copy.put_bucket_encryption(ServerSideEncryptionConfiguration={"Rules": [default]})
    replicate(source, "b")
    bodies = {str(count): MARKER * count for count in (0, 9, 4000, 30_000)}
    for key, body in bodies.items():
        source.put(key, body, **write)
    upload = source.begin("parts", **write)
    for number, part in enumerate([TWO_PARTS[0], MARKER], 1):
        upload.send(number, part, **read)
    upload.complete(**read)
    replicated(source)

    assert history(copy) == history(source)
    for key, body in (bodies | {"parts": TWO_PARTS[0] + MARKER}).items():
        assert copy.read(key, **read) == body
        assert copy.head_object(Key=key, **read).keys() & {"ServerSideEncryption", "SSECustomerAlgorithm"}
    assert not any(MARKER in path.read_bytes() for path in copy.server.data.rglob("*") if path.is_file())


def test_later_changes_follow_and_deletes_only_if_asked(sites):
    source, copy = sites.buckets(lock=True)
    replicate(source, "b")
    first, kept = (source.put("k")["VersionId"] for _ in range(2))
    replicated(source)
    source.delete_object(Key="k", VersionId=kept)
    source.put_object_tagging(Key="k", Tagging=tags(("a", "b")))
    source.put_object_retention(Key="k", Retention={"Mode": "GOVERNANCE", "RetainUntilDate": FAR_OFF})
    source.put_object_legal_hold(Key="k", LegalHold={"Status": "ON"})
    replicated(source)
    assert [entry["VersionId"] for entry in history(copy)] == [kept, first]
    assert described(copy, "k", VersionId=first) == described(source, "k") | {"x-amz-replication-status": "REPLICA"}

    # The release and the delete are made before either can travel.
    replicate(source, "b", "--deletes")
    sites.isolate("b")
    source.put_object_legal_hold(Key="k", LegalHold={"Status": "OFF"})
    source.delete_object(Key="k", VersionId=first, BypassGovernanceRetention=True)
    sites.heal()
    replicated(source)
    assert [entry["VersionId"] for entry in history(copy)] == [kept]


def test_a_lock_at_a_one_way_target_refuses_a_delete_for_as_long_as_it_lasts(sites):
    (source, copy), (onward, _) = sites.buckets(lock=True), sites.buckets(lock=True)
    replicate(source, "b", "--deletes")
    replicate(copy, f"a:{onward.name}")
    version = source.put("k")["VersionId"]
    replicated(source)
    copy.put_object_legal_hold(Key="k", LegalHold={"Status": "ON"})
    source.delete_object(Key="k", VersionId=version)
    (failed,) = wait_until(lambda: Caller(source.server).admin("replication", "failed", source.name), "it is refused")
    assert "legal hold" in failed["reason"]
    copy.put_object_legal_hold(Key="k", LegalHold={"Status": "OFF"})
    replicated(source)
    assert history(copy) == []


def test_filters_priorities_classes_and_several_destinations(sites):
    (source, copy), (_, other) = sites.buckets(), sites.buckets()
    source.put("logs/old")
    tagged = {"And": {"Prefix": "logs/", "Tags": tags(("cold", "yes"))["TagSet"]}}
    rules = [
        rule(copy, 1, Filter={"Prefix": "logs/"}),
        rule(copy, 2, {"StorageClass": "STANDARD_IA"}, Filter=tagged),
        rule(copy, 3, Filter={"Prefix": "off/"}) | OFF,
        rule(other, 4, DeleteMarkerReplication=ON, ExistingObjectReplication=ON),
    ]
    set_rules(source, *rules)
    assert source.get_bucket_replication()["ReplicationConfiguration"] == {"Role": "", "Rules": rules}
    source.put("logs/cold", Tagging="cold=yes")
    source.put("logs/archived", StorageClass="GLACIER")
    for key in ("logs/gone", "off/k"):
        source.put(key)
    source.delete_object(Key="logs/gone")
    replicated(source)
    assert {entry["Key"]: entry["StorageClass"] for entry in copy.listing()} == {
        "logs/archived": "STANDARD",
        "logs/cold": "STANDARD_IA",
        "logs/gone": "STANDARD",
    }
    assert other.names() == source.names()
    assert status_of(source, "logs/old") == "COMPLETED"

    source.delete_bucket_replication()
    source.put("logs/later")
    assert (status_of(source, "logs/later"), link_status(source)) == (None, [])


def test_a_replica_is_private_where_public_acls_are_blocked(sites):
    source, copy = sites.buckets()
    copy.put_public_access_block(PublicAccessBlockConfiguration={"BlockPublicAcls": True})
    replicate(source, "b")
    source.put("born", ACL="public-read")
    source.put("changed")
    replicated(source)
    source.put_object_acl(Key="changed", ACL="public-read")
    replicated(source)
    assert [wire.send(copy.server, "GET", f"/{copy.name}/{key}").status for key in copy.names()] == [403, 403]


def test_a_null_version_replaces_no_other(sites):
    source = Bucket.create(sites["a"])
    copy = Bucket.create(sites["b"], source.name)
    for key, bucket in [("both", source), ("both", copy), ("one", source)]:
        bucket.put(key, bucket.server.url.encode())
    copy.set_versioning("Enabled")
    replicate(source, "b")
    replicated(source)
    versions = [(entry["Key"], entry["VersionId"]) for entry in history(copy)]
    bodies = [copy.read(key, VersionId=version).decode() for key, version in versions]
    assert (bodies, versions[2]) == ([sites[name].url for name in "baa"], ("one", "null"))


def test_wrong_rules_are_refused(sites):
    (source, copy), (locked, _) = sites.buckets(), sites.buckets(lock=True)
    plain = Bucket.create(sites["b"])
    for bucket, rules, cause in [
        (Bucket.create(sites["a"]), [rule(copy)], "Versioning must be 'Enabled'"),
        (source, [rule(copy, destination={"Bucket": "arn:aws:s3:::other"})], "arn:stowd:replication::TARGET:BUCKET"),
        (source, [rule(copy, destination={"Bucket": "arn:stowd:replication::c:other"})], "no remote target c"),
        (source, [rule(Bucket(None, "absent"))], "b has no bucket absent"),
        (source, [rule(plain)], "does not have versioning"),
        (locked, [rule(copy)], "does not have Object Lock"),
        (source, [rule(copy), rule(copy, ID="other")], "duplicate priority"),
        (source, [rule(copy), rule(copy, 2, ID="rule-1")], "must be unique"),
        (source, [rule(copy, Filter={"Tag": {"Key": "a", "Value": "b"}}, DeleteMarkerReplication=ON)], "Tag filter"),
    ]:
        with refused(400) as response:
            set_rules(bucket, *rules)
        assert cause in response["Error"]["Message"]
    with refused(501) as response:
        set_rules(source, rule(copy, destination={"ReplicationTime": ON | {"Time": {"Minutes": 15}}}))
    assert "ReplicationTime" in response["Error"]["Message"]

    set_rules(source, rule(copy))
    with refused(409, "InvalidBucketState"):
        source.set_versioning("Suspended")


def test_the_filter_that_mc_sends_is_taken(sites):
    source, copy = sites.buckets()
    document = f"""<ReplicationConfiguration><Rule><ID>mc</ID><Status>Enabled</Status><Priority>0</Priority>
        <DeleteReplication><Status>Enabled</Status></DeleteReplication>
        <Destination><Bucket>arn:stowd:replication::b:{copy.name}</Bucket></Destination>
        <Filter><Prefix>in/</Prefix><And></And><Tag></Tag></Filter></Rule><Role></Role></ReplicationConfiguration>"""
    assert wire.send_signed(source.server, "PUT", f"/{source.name}?replication", document.encode()).status == 200
    versions = {key: source.put(key)["VersionId"] for key in ("in/a", "in/b", "out")}
    replicated(source)
    source.delete_object(Key="in/b", VersionId=versions["in/b"])
    replicated(source)
    assert copy.names() == ["in/a"]


def test_events_tell_of_replication_and_lifecycle_rules_wait_for_it(launch):
    with stand_in(lambda _: (200, b"")) as hook, Sites(launch, "a", "b") as sites:
        for name in "ab":
            sites.start(name, keys(name) | {"notify": {"webhook": {"1": {"enable": True, "endpoint": hook.url}}}})
        source, copy = sites.buckets()
        replicate(source, "b", "--prefix", "in/")
        notify(source, queue_rule("1:webhook", "s3:Replication:*"))
        notify(copy, queue_rule("1:webhook"))
        source.put("in/good")
        source.put("in/bad", ServerSideEncryption="aws:kms")
        wait_until(lambda: len(hook.requests) == 2, "both are announced")
        assert {(key_of(each.json["Records"][0]), each.json["EventName"]) for each in hook.requests} == {
            ("in/good", "s3:Replication:OperationCompletedReplication"),
            ("in/bad", "s3:Replication:OperationFailedReplication"),
        }

        # A marker with nothing behind it is the only version that a rule can remove at once.
        sites.isolate("b")
        for key in ("in/owed", "out"):
            source.delete_object(Key=key)
        lone = ON | {"Filter": {}, "Expiration": {"ExpiredObjectDeleteMarker": True}}
        source.put_bucket_lifecycle_configuration(LifecycleConfiguration={"Rules": [lone]})
        markers = lambda: [entry["Key"] for entry in history(source) if "ETag" not in entry]  # noqa: E731
        wait_until(lambda: "out" not in markers(), "the rule has acted")
        assert markers() == ["in/owed"]

"""`stowd import` from a real MinIO, and from other servers."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone

import pytest

from harness import sdk
from harness.bucket import Bucket
from harness.content import MIB, noise
from harness.events import AWKWARD_KEYS
from harness.identities import Caller, allow, policy
from harness.leaving import Importer, OldMinio, contents, versions
from harness.sdk import refused
from harness.sites import Relay, Sites, replicate, replicated
from harness.stores import Seaweed
from harness.waiting import wait_until

LATER = datetime.now(timezone.utc).replace(microsecond=0) + timedelta(days=2)
SSE = {"ServerSideEncryption": "AES256"}
READ_ONLY = policy(
    allow(["s3:Get*", "s3:List*"], "arn:aws:s3:::*"),
    {"Effect": "Allow", "Action": ["admin:ExportIAM", "admin:GetBucketQuota"]},
)


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    yield from OldMinio(tmp_path_factory.mktemp("minio")).while_running()


def add_user(old, name, document):
    (old.folder / "policy.json").write_text(document)
    old.mc("admin", "policy", "create", "old", name, old.folder / "policy.json")
    old.mc("admin", "user", "add", "old", name, f"{name}-secret")
    old.mc("admin", "policy", "attach", "old", name, "--user", name)
    return name, f"{name}-secret"


def fill(old):
    plain, kept = Bucket.create(old, "plain"), Bucket.create(old, "kept")
    locked = Bucket(old, "locked")
    locked.create_bucket(ObjectLockEnabledForBucket=True)
    # MinIO's keys are file names.
    for key in [
        *(key for key in AWKWARD_KEYS if "\0" not in key and len(key) < 255),
        "a-b",
        "a/b",
        "a.b",
        "dir/",
        "dir/x",
    ]:
        plain.put(
            key, b"" if key.endswith("/") else key.encode(), Metadata={"Origin": "old one"}, CacheControl="no-cache"
        )
    kept.put("doc", b"from before versioning", ContentType="text/plain")
    kept.set_versioning("Enabled")
    for number in range(4):
        kept.put("doc", noise(70_000 * number), Tagging=f"round={number}&note=a%20b", **(SSE if number % 2 else {}))
        if number != 2:
            kept.delete_object(Key="doc")
    parts = [noise(5 * MIB, "a"), noise(6 * MIB + 1, "b"), b"end"]
    kept.put_in_parts("parts", parts, Metadata={"kind": "large"})
    kept.put_in_parts("parts", parts, **SSE)
    kept.put_in_parts("summed", parts, ChecksumAlgorithm="CRC32")
    kept.put("summed", b"small", ChecksumAlgorithm="SHA256")
    locked.put("free", b"from before the default")
    retention = {"DefaultRetention": {"Mode": "GOVERNANCE", "Days": 1}}
    locked.put_object_lock_configuration(ObjectLockConfiguration={"ObjectLockEnabled": "Enabled", "Rule": retention})
    summed = {"ChecksumAlgorithm": "CRC32"}
    locked.put("retained", b"1", ObjectLockMode="COMPLIANCE", ObjectLockRetainUntilDate=LATER, **summed)
    locked.put("held", b"2", ObjectLockLegalHoldStatus="ON", **summed, **SSE)
    return plain, kept, locked


def test_an_import_that_is_killed_twice_carries_all_and_only_reads(launch, old):
    plain, kept, locked = buckets = fill(old)
    plain.put_bucket_policy(Policy=policy(allow("s3:GetObject", "arn:aws:s3:::plain/a*", Principal="*")))
    plain.put_bucket_tagging(Tagging={"TagSet": [{"Key": "team", "Value": "red"}]})
    old.mc("ilm", "rule", "add", "old/kept", "--prefix", "tmp/", "--expire-days", "30")
    old.mc("encrypt", "set", "sse-s3", "old/plain")
    old.mc("quota", "set", "old/plain", "--size", "1GiB")
    writer = add_user(old, "writer", policy(allow(["s3:GetObject", "s3:PutObject"], "arn:aws:s3:::kept/*")))
    server = launch()
    importer = Importer(old, server, add_user(old, "reader", READ_ONLY))

    plan = {row["bucket"]: row for row in importer.run()["plan"]}
    assert (plan["kept"]["toCopy"], server.s3.list_buckets()["Buckets"]) == (len(versions(kept)), [])
    relay = Relay()
    relay.server = server
    for budget in 7 * MIB, 22 * MIB:
        relay.heal()
        relay.budget = budget
        with importer.start(relay.url, "--apply", "--parallel", "1") as process:
            wait_until(lambda: relay.is_cut, "the import is under way")
            process.kill()
    relay.close()
    result = importer.run("--apply", "--compare-bytes")
    assert 0 < {row["bucket"]: row for row in result["plan"]}["kept"]["toCopy"] < plan["kept"]["toCopy"]
    assert result["notCarried"] == []

    for theirs in buckets:
        ours = Bucket(server, theirs.name)
        assert (versions(ours), ours.uploads()) == (versions(theirs), [])
        assert contents(ours) == contents(theirs)
    for it in versions(kept):
        if it["Key"] == "summed":
            heads = (
                each.head_object(Key="summed", VersionId=it["VersionId"], ChecksumMode="ENABLED")
                for each in (kept, Bucket(server, "kept"))
            )
            theirs, ours = ([head.get(f"Checksum{name}") for name in ("CRC32", "SHA256")] for head in heads)
            assert ours == theirs != [None, None]
    for it in versions(locked):
        if it["Key"] != "free":
            with refused(403, "AccessDenied"):
                server.s3.delete_object(
                    Bucket="locked", Key=it["Key"], VersionId=it["VersionId"], BypassGovernanceRetention=True
                )

    root = Caller(server)
    for bucket, read in (
        (plain, "get_bucket_tagging"),
        (locked, "get_object_lock_configuration"),
        (kept, "get_bucket_versioning"),
    ):
        theirs, ours = (getattr(each, read)() for each in (bucket, Bucket(server, bucket.name)))
        assert ours | {"ResponseMetadata": None} == theirs | {"ResponseMetadata": None}
    assert root.admin("bucket", "show", "kept", "lifecycle")["Rules"][0]["Expiration"] == {"Days": 30}
    assert root.admin("bucket", "show", "plain", "policy") == json.loads(plain.get_bucket_policy()["Policy"])
    assert root.admin("quota", "show", "plain")["quotaBytes"] == 1 << 30
    user = sdk.client(server, access_key=writer[0], secret_key=writer[1])
    assert Bucket(server, "kept", user).read("summed") == b"small"
    with refused(403, "AccessDenied"):
        Bucket(server, "plain", user).put("new")
    assert Bucket(server, "plain").put("new")["ServerSideEncryption"] == "AES256"


def test_a_further_run_catches_up_and_never_touches_what_was_written_here(launch, old):
    theirs, server = Bucket.create(old), launch()
    ours, importer = Bucket(server, theirs.name), Importer(old, server)
    for key in "replaced", "removed", "tagged", "retagged here", "rewritten here":
        theirs.put(key, b"first", Tagging="a=1")
    importer.of(theirs, "--apply")
    theirs.put("replaced", b"second")
    theirs.put("added", b"new")
    theirs.delete_object(Key="removed")
    theirs.delete_object_tagging(Key="tagged")
    ours.put("only here", b"ours")
    assert importer.of(theirs, "--verify", succeeds=False)["verification"][0]["identical"] == 2
    [tally] = importer.of(theirs, "--apply")["verification"]
    assert (tally["identical"], tally["onlyAtTarget"], ours.read("removed")) == (5, 2, b"first")
    importer.of(theirs, "--apply", "--prune")
    assert {key: it for key, it in contents(ours).items() if key[0] != "only here"} == contents(theirs)

    ours.put("rewritten here", b"ours")
    ours.put_object_tagging(Key="retagged here", Tagging={"TagSet": []})
    theirs.put("only here", b"theirs, and later")
    remarks = importer.of(theirs, "--apply", "--prune", succeeds=False)["notCarried"]
    assert [it["what"].partition("/")[2] for it in remarks] == ["only here", "retagged here", "rewritten here"]
    assert (ours.read("only here"), ours.read("rewritten here")) == (b"ours", b"ours")


def test_what_minio_has_removed_or_hides_is_listed_and_never_pruned_by_mistake(launch, old):
    theirs, server = Bucket.create(old), launch()
    ours, importer = Bucket(server, theirs.name), Importer(old, server)
    theirs.put("a/b", b"hidden later")
    theirs.set_versioning("Enabled")
    theirs.put("undeleted", b"back")
    marker = theirs.delete_object(Key="undeleted")["VersionId"]
    old.mc("ilm", "rule", "add", f"old/{theirs.name}", "--expire-days", "30")
    gone, narrowed = (add_user(old, name, policy(allow("s3:*", "arn:aws:s3:::*"))) for name in ("gone", "narrowed"))
    importer.run("--bucket", theirs.name, "--apply")

    theirs.put("a")
    theirs.delete_object(Key="undeleted", VersionId=marker)
    theirs.delete_bucket_lifecycle()
    old.mc("admin", "user", "remove", "old", gone[0])
    (old.folder / "policy.json").write_text(policy(allow("s3:ListBucket", "arn:aws:s3:::*")))
    old.mc("admin", "policy", "create", "old", "narrowed", old.folder / "policy.json")
    assert {"undeleted", "a"} == {
        it["what"].split("/")[1].split()[0] for it in importer.of(theirs, "--verify", succeeds=False)["notCarried"]
    }
    remarks = importer.run("--bucket", theirs.name, "--apply", "--prune")["notCarried"]
    assert {it["what"] for it in remarks} == {"user gone", f"the lifecycle of {theirs.name}"}
    assert (ours.read("a/b"), ours.read("undeleted")) == (b"hidden later", b"back")
    with refused(403, "AccessDenied"):
        ours.through(sdk.client(server, access_key=narrowed[0], secret_key=narrowed[1])).read("a")


class Damaging(Relay):
    """Changes one byte of the first body that it finds."""

    is_armed = True

    def _altered(self, data):
        if self.is_armed and b"x" * 1000 in data:
            self.is_armed = False
            return data.replace(b"x" * 1000, b"x" * 999 + b"y", 1)
        return data


@pytest.mark.parametrize("encryption", [{}, SSE, {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": "old-key"}])
@pytest.mark.parametrize("has_parts", [False, True])
def test_bytes_that_are_damaged_on_the_way_are_sent_again(launch, old, encryption, has_parts):
    theirs, server, relay = Bucket.create(old), launch(), Damaging()
    relay.server, body = server, b"x" * MIB
    theirs.put_in_parts("key", [body], **encryption) if has_parts else theirs.put("key", body, **encryption)
    with Importer(old, server).start(relay.url, "--bucket", theirs.name, "--skip-identities", "--apply") as process:
        assert process.wait() == 0
    relay.close()
    assert (relay.is_armed, Bucket(server, theirs.name).read("key") == body) == (False, True)


def test_keys_and_versions_are_carried_across_pages(launch, old):
    theirs, server = Bucket.create(old), launch()
    theirs.set_versioning("Enabled")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda it: theirs.put(f"k{it % 40}/ +%", str(it).encode()), range(1050)))
    theirs.set_versioning("Suspended")
    theirs.put("k1/ +%", b"null, on top")
    theirs.delete_object(Key="k2/ +%")
    Importer(old, server).of(theirs, "--apply")
    assert versions(Bucket(server, theirs.name)) == versions(theirs)
    assert server.s3.get_bucket_versioning(Bucket=theirs.name)["Status"] == "Suspended"


def test_what_cannot_be_carried_is_listed_and_the_rest_arrives(launch, old):
    theirs, server = Bucket.create(old), launch()
    theirs.put("secret", b"1", SSECustomerAlgorithm="AES256", SSECustomerKey="k" * 32)
    theirs.put("named", b"2", ServerSideEncryption="aws:kms", SSEKMSKeyId="old-key")
    theirs.put_in_parts("hollow", [noise(5 * MIB), b""])
    theirs.put_in_parts("nothing", [b""])
    upload = theirs.begin("gaps")
    upload.send(2, noise(5 * MIB))
    upload.send(7, b"end")
    upload.complete()
    remarks = Importer(old, server).of(theirs, "--apply", "--compare-bytes", succeeds=False)["notCarried"]
    assert [(it["what"], "SSE-C" in it["why"]) for it in remarks if it["failed"]] == [(f"{theirs.name}/secret", True)]
    assert any("KMS key" in it["why"] for it in remarks)
    ours = Bucket(server, theirs.name)
    assert (ours.read("named"), ours.head_object(Key="named")["ServerSideEncryption"]) == (b"2", "aws:kms")
    assert versions(ours) == versions(theirs)[:-1]
    assert not [it for it in remarks if "hollow" in it["what"] or "nothing" in it["what"]]


def test_an_etag_that_is_no_md5_survives_copies_and_replication(launch, old):
    with Sites(launch, "paris", "tokyo") as sites:
        sites.start("tokyo")
        sites.start("paris")
        ours, copy = sites.buckets()
        theirs = Bucket.create(old, ours.name)
        theirs.set_versioning("Enabled")
        theirs.put("single", noise(MIB), ServerSideEncryption="aws:kms", SSEKMSKeyId="old-key")
        theirs.put_in_parts("parts", [noise(5 * MIB), b"end"], **SSE)
        replicate(ours, "tokyo")
        Importer(old, ours.server).of(theirs, "--apply")
        replicated(ours)
        assert (versions(copy), contents(copy)) == (versions(theirs), contents(theirs))
        ours.copy("parts", "again", **SSE)
        replicated(ours)
        assert copy.read("again") == theirs.read("parts")


def test_another_stowd_and_seaweedfs_are_sources_too(launch, tmp_path):
    for seaweed in Seaweed(tmp_path).while_running():
        for source in seaweed, launch():
            theirs, server = Bucket.create(source), launch()
            theirs.set_versioning("Enabled")
            theirs.put("key", b"first", Tagging="a=b")
            theirs.delete_object(Key="key")
            theirs.put_in_parts("key", [noise(5 * MIB), b"end"])
            remarks = Importer(source, server).run("--bucket", theirs.name, "--apply", "--compare-bytes")["notCarried"]
            assert any("users" in it["what"] for it in remarks)
            ignored = {"VersionId": None} if source is seaweed else {}
            assert [it | ignored for it in versions(Bucket(server, theirs.name))] == [
                it | ignored for it in versions(theirs)
            ]

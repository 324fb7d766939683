"""Replication through outages, refusals and losses, and what status, wait and verify make of them."""

import datetime
import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import wire
from harness.bucket import Bucket
from harness.content import MIB, MIN_PART, noise
from harness.identities import Caller, allow, deny, policy
from harness.indexes import copy_of_index
from harness.sites import Sites, history, link_status, replicate, replicated
from harness.waiting import wait_until


@pytest.fixture
def sites(launch):
    with Sites(launch, "a", "b") as sites:
        sites.start("a")
        sites.start("b")
        yield sites


def status(bucket):
    return link_status(bucket)[0]


def write_many(bucket, count):
    def write(number):
        assert wire.send_signed(bucket.server, "PUT", f"/{bucket.name}/key-{number % (count - 20)}", b"1").status == 200

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(count)))


def differences(bucket, *flags, succeeds):
    ran = Caller(bucket.server).command("replication", "verify", bucket.name, "--json", *flags, succeeds=succeeds)
    return sorted((item["key"], item["difference"]) for item in json.loads(ran.stdout))


@pytest.mark.parametrize("fault", ["cut", "hold"])
def test_debts_outlast_an_outage_and_a_crash(sites, fault):
    source, copy = sites.buckets()
    replicate(source, "b")
    before = replicated(source)[0]["watermark"]
    getattr(sites.relays["a", "b"], fault)()
    began = datetime.datetime.now(datetime.UTC)
    write_many(source, 1100 if fault == "cut" else 30)
    assert source.head_object(Key="key-0")["ReplicationStatus"] == "PENDING"
    down = wait_until(lambda: (now := status(source))["state"] == "down" and now, "the target is missed")
    assert before <= down["watermark"]
    assert datetime.datetime.fromisoformat(down["watermark"]) <= began
    assert down["lagSeconds"] > 0
    assert down["lastError"]
    waited = Caller(source.server).command("replication", "wait", source.name, "--within", "200ms", succeeds=False)
    assert "still behind" in waited.stderr
    if fault == "cut":
        source.server.kill()
        source.server.start()
    assert status(source)["backlog"] == len(history(source))
    metrics = wire.send_signed(source.server, "GET", "/_stowd/metrics").body.decode().splitlines()
    assert f'stowd_replication_backlog{{bucket="{source.name}",target="b:{copy.name}"}} {down["backlog"]}' in metrics

    sites.heal()
    back = time.monotonic()
    wait_until(lambda: status(source)["backlog"] < down["backlog"], "replication resumes")
    print(f"replication resumed {time.monotonic() - back:.1f} s after the target's return")
    assert [replicated(source)[0][field] for field in ("state", "backlog", "setAside")] == ["up", 0, 0]
    assert history(copy) == history(source)


def test_a_large_object_resumes_at_its_last_part_and_holds_up_no_other(launch):
    with Sites(launch, "a", "b") as sites:
        sites.start("a", target={"bandwidth": "16MiB"})
        sites.start("b")
        (source, copy), relay = sites.buckets(), sites.relays["a", "b"]
        replicate(source, "b")
        parts = [noise(MIN_PART, number) for number in range(8)]
        relay.budget = 7 * MIN_PART
        source.put_in_parts("large", parts)
        source.put("small")
        wait_until(lambda: relay.is_cut, "most parts have been sent")
        assert (copy.names(), copy.uploads()) == (["small"], [])
        for server in sites.servers.values():
            server.kill()
            server.start()
        relay.carried = 0
        sites.heal()
        replicated(source)
        assert copy.read("large") == b"".join(parts)
        # Four parts travel at once, and those that were cut short start again.
        assert relay.carried < 5 * MIN_PART + MIB

        replicate(source, "b", "--deletes")
        relay.budget = relay.carried + 5 * MIN_PART
        doomed = source.put_in_parts("doomed", parts[:6])["VersionId"]
        wait_until(lambda: relay.is_cut, "some parts have been sent")
        source.delete_object(Key="doomed", VersionId=doomed)
        sites.heal()
        wait_until(lambda: len(copy.server.blob_files()) == len(parts), "what was cut short or deleted is collected")


def test_a_refused_version_is_set_aside_and_holds_the_watermark(sites):
    source, copy = sites.buckets()
    replicate(source, "b", "--deletes")
    refusal = deny("s3:Replicate*", f"arn:aws:s3:::{copy.name}/bad*", Principal="*")
    copy.put_bucket_policy(Policy=policy(refusal))
    source.put("bad", b"1")
    source.put("bad-large", noise(MIB))
    written = datetime.datetime.now(datetime.UTC)
    source.put("good")
    wait_until(lambda: (now := status(source))["setAside"] == now["backlog"] == 2, "both are set aside")
    assert copy.names() == ["good"]
    assert "s3:ReplicateObject" in wait_until(lambda: status(source)["lastError"], "the shipper reports why")
    assert source.head_object(Key="bad")["ReplicationStatus"] == "FAILED"
    root = Caller(source.server)
    assert [item["key"] for item in root.admin("replication", "failed")] == ["bad", "bad-large"]
    assert differences(source, succeeds=False) == [("bad", "set aside"), ("bad-large", "set aside")]
    root.command("replication", "wait", source.name, "--within", "1s", succeeds=False)
    assert datetime.datetime.fromisoformat(status(source)["watermark"]) < written

    copy.delete_bucket_policy()
    assert replicated(source)[0]["setAside"] == 0
    assert history(copy) == history(source)


def test_a_credential_needs_only_the_rights_of_replication(sites, launch):
    _, copy = sites.buckets()
    rights = allow(["s3:GetBucketVersioning", "s3:ReplicateObject"], f"arn:aws:s3:::{copy.name}*")
    user = Caller(copy.server).new_user(rights)
    target = {"endpoint": copy.server.url, "accessKey": user.access_key, "secretKey": user.secret_key}
    source = Bucket.create(launch(config={"remoteTargets": {"b": target}}), copy.name)
    replicate(source, "b", "--deletes")
    source.put("k", noise(MIB), ServerSideEncryption="AES256", ACL="public-read")
    doomed = source.put("doomed")["VersionId"]
    replicated(source)
    assert wire.send(copy.server, "GET", f"/{copy.name}/k").status == 403
    source.delete_object(Key="k")
    assert "s3:ReplicateDelete" in wait_until(lambda: status(source)["lastError"], "the marker is refused")
    assert copy.read("k") == noise(MIB)

    Caller(copy.server).iam.put_user_policy(
        UserName=user.name, PolicyName="markers", PolicyDocument=policy(allow("s3:ReplicateDelete"))
    )
    source.delete_object(Key="doomed", VersionId=doomed)
    wait_until(lambda: "s3:DeleteObjectVersion" in status(source)["lastError"], "the delete is refused")
    assert "doomed" in copy.names()


def test_a_damaged_source_is_reported_and_not_copied(sites):
    source, copy = sites.buckets()
    source.put("damaged", noise(2 * MIB))
    (path,) = source.server.blob_files()
    path.write_bytes(path.read_bytes()[:-1] + b"!")
    source.put("whole", noise(MIB))
    replicate(source, "b")
    (failed,) = wait_until(lambda: Caller(source.server).admin("replication", "failed"), "it is set aside")
    assert (failed["key"], copy.names()) == ("damaged", ["whole"])
    assert "checksum" in failed["reason"]


def test_verify_names_each_difference_and_repairs_without_deleting(sites):
    source, copy = sites.buckets()
    replicate(copy, "a")
    copy.put("c")
    replicated(copy)
    copy.delete_bucket_replication()
    rule = {
        "Status": "Enabled",
        "Priority": 1,
        "Filter": {},
        "DeleteMarkerReplication": {"Status": "Disabled"},
        "SourceSelectionCriteria": {"ReplicaModifications": {"Status": "Disabled"}},
        "Destination": {"Bucket": f"arn:stowd:replication::b:{copy.name}"},
    }
    source.put_bucket_replication(ReplicationConfiguration={"Role": "", "Rules": [rule]})
    versions = {key: source.put(key, noise(size))["VersionId"] for key, size in [("a", 1), ("b", MIB)]}
    replicated(source)
    assert differences(source, succeeds=True) == []
    for key, version in versions.items():
        copy.delete_object(Key=key, VersionId=version)
    copy.put("extra")
    source.put_object_tagging(Key="c", Tagging={"TagSet": [{"Key": "a", "Value": "b"}]})

    expected = [("a", "missing"), ("b", "missing"), ("c", "different"), ("extra", "only there")]
    assert differences(source, succeeds=False) == expected
    differences(source, "--apply", succeeds=True)
    replicated(source)
    assert differences(source, succeeds=True) == [("extra", "only there")]
    assert (copy.read("b"), copy.head_object(Key="c")["TagCount"]) == (noise(MIB), 1)


@pytest.mark.parametrize("loss", ["its store", "its bucket too", "its last changes"])
def test_a_target_that_comes_back_with_less_is_resynced(sites, tmp_path, loss):
    source, copy = sites.buckets()
    replicate(source, "b", "--deletes")
    doomed = source.put("doomed")["VersionId"]
    replicated(source)
    copy.server.stop()
    shutil.copytree(copy.server.data, tmp_path / "older")
    older = copy_of_index(copy.server) if loss == "its last changes" else {}
    copy.server.start()
    write_many(source, 30)
    source.put("large", noise(MIB))
    source.delete_object(Key="doomed", VersionId=doomed)
    replicated(source)

    source.server.kill()
    copy.server.kill()
    data = tmp_path / "older" if loss == "its last changes" else None
    seeds = {copy.name: {"versioning": True}} if loss == "its store" else {}
    copy = Bucket(sites.start("b", {"provision": {"buckets": seeds}} | older, data=data), copy.name)
    # Its log is then longer than ever.
    write_many(Bucket.create(copy.server), 60)
    source.server.start()
    replicated(source)
    assert history(copy) == history(source)


def test_a_target_that_is_only_restarted_is_not_resynced(sites):
    source, copy = sites.buckets()
    replicate(source, "b")
    for key in "ab":
        source.put(key)
        replicated(source)
        copy.server.restart()
        copy.server.restart()
    replicated(source)
    assert "has lost replicas" not in source.server.log()


def test_what_removed_rules_left_unsent_goes_with_the_next(sites):
    source, copy = sites.buckets()
    replicate(source, "b")
    sites.isolate("b")
    source.put("unsent")
    source.delete_bucket_replication()
    source.put("uncovered")
    source.server.restart()
    rule = {"Status": "Enabled", "Prefix": "", "Destination": {"Bucket": f"arn:stowd:replication::b:{copy.name}"}}
    source.put_bucket_replication(ReplicationConfiguration={"Role": "", "Rules": [rule]})
    assert source.head_object(Key="unsent")["ReplicationStatus"] == "PENDING"
    sites.heal()
    replicated(source)
    assert copy.names() == ["unsent"]

    source.put_bucket_replication(ReplicationConfiguration={"Role": "", "Rules": [rule | {"Status": "Disabled"}]})
    wait_until(lambda: status(source)["state"] == "disabled", "the link rests")
    assert (
        "replicates nothing" in Caller(source.server).command("replication", "wait", source.name, succeeds=False).stderr
    )


def test_no_number_of_refused_versions_holds_up_their_key(sites):
    source, copy = sites.buckets()
    replicate(source, "b")
    copy.put_bucket_policy(Policy=policy(deny("s3:ReplicateDelete", f"arn:aws:s3:::{copy.name}/*", Principal="*")))
    source.delete_objects(Delete={"Objects": [{"Key": "k"}] * 300})
    source.put("k", b"body")
    wait_until(lambda: copy.names() == ["k"], "the object gets past the markers")
    wait_until(lambda: status(source)["setAside"] == 300, "they are all set aside")


def test_a_delete_wins_over_all_that_it_had_not_seen_but_a_lock(sites):
    a, b = sites.buckets(lock=True)
    replicate(a, "b", "--deletes")
    replicate(b, "a", "--deletes")
    versions = {key: a.put(key, noise(MIB))["VersionId"] for key in ("held", "tagged")}
    replicated(a)
    sites.isolate("a")
    a.delete_object(Key="unseen", VersionId=b.put("unseen")["VersionId"])
    for key, version in versions.items():
        a.delete_object(Key=key, VersionId=version)
    b.put_object_legal_hold(Key="held", LegalHold={"Status": "ON"})
    b.put_object_tagging(Key="tagged", Tagging={"TagSet": [{"Key": "a", "Value": "b"}]})
    sites.heal()
    for bucket in (a, b, a):
        replicated(bucket)
    assert history(a) == history(b)
    assert (a.names(), a.read("held")) == (["held"], noise(MIB))
    assert a.get_object_legal_hold(Key="held")["LegalHold"] == {"Status": "ON"}

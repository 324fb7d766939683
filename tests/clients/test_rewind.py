"""`stowd admin rewind`."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

from harness import wire
from harness.bucket import Bucket, fresh_name
from harness.content import KIB, MIN_PART, noise
from harness.identities import Caller
from harness.waiting import wait_until


def moment():
    """Between two writes, whose times have milliseconds."""
    time.sleep(0.003)
    now = datetime.now(UTC).isoformat()
    time.sleep(0.003)
    return now


def state(bucket):
    def facts(key):
        got = bucket.get_object(Key=key)
        tags = bucket.get_object_tagging(Key=key)["TagSet"]
        return got["Body"].read(), got["ETag"], got["Metadata"], got.get("ServerSideEncryption"), tags

    return {key: facts(key) for key in bucket.names()}


def version_ids(bucket):
    pages = bucket.pages("list_object_versions")
    return {
        each["VersionId"] for page in pages for kind in ("Versions", "DeleteMarkers") for each in page.get(kind, [])
    }


def rewind(bucket, to, *flags):
    return Caller(bucket.server).admin("rewind", bucket.name, "--to", to, *flags)


def test_a_bucket_goes_back_and_forth_and_keeps_every_version(bucket):
    bucket.put("null", b"from before versioning")
    bucket.set_versioning("Enabled")
    bucket.put("inline", b"small", Metadata={"colour": "red"}, Tagging="a=b")
    bucket.put("encrypted", noise(100 * KIB), ServerSideEncryption="AES256")
    bucket.put_in_parts("parts", [noise(MIN_PART), b"end"])
    for key in ("empty", "same", "hidden", "retagged"):
        bucket.put(key)
    bucket.delete_object(Key="hidden")
    then, before = moment(), state(bucket)

    for key in ("null", "inline", "empty", "hidden", "new <b>\u202e"):
        bucket.put(key, b"vandalised")
    bucket.put("same")
    bucket.put("retagged", Tagging="c=d")
    for key in ("encrypted", "parts"):
        bucket.delete_object(Key=key)
    later, after, versions = moment(), state(bucket), version_ids(bucket)

    restored = dict.fromkeys(["empty", "encrypted", "inline", "null", "parts", "retagged"], "restore")
    plan = restored | {"hidden": "add-marker", "new <b>\u202e": "add-marker"}
    assert {step["key"]: step["action"] for step in rewind(bucket, then)} == plan
    assert version_ids(bucket) == versions
    assert rewind(bucket, then, "--apply") == {"bucket": bucket.name, "keys": 9, "restored": 6, "hidden": 2}
    assert state(bucket) == before
    assert version_ids(bucket) > versions
    assert rewind(bucket, then) == []
    rewind(bucket, later, "--apply")
    assert state(bucket) == after


def test_a_restored_object_outlives_its_source_and_is_then_collected(launch):
    bucket = Bucket.create(launch())
    bucket.set_versioning("Enabled")
    bodies = {"blob": noise(100 * KIB), "inline": b"small"}
    old = {key: bucket.put(key, body)["VersionId"] for key, body in bodies.items()}
    then, kept = moment(), bucket.server.blob_files()
    newer = {key: bucket.put(key, noise(200 * KIB))["VersionId"] for key in bodies}
    rewind(bucket, then, "--apply")
    for key, version in [*old.items(), *newer.items()]:
        bucket.delete_object(Key=key, VersionId=version)
    wait_until(lambda: bucket.server.blob_files() == kept, "the newer versions are collected")
    assert {key: bucket.read(key) for key in bodies} == bodies
    bucket.delete_object(Key="blob", VersionId=bucket.head_object(Key="blob")["VersionId"])
    wait_until(lambda: not bucket.server.blob_files(), "its blob is collected")


def test_a_prefix_is_rewound_across_pages_and_a_key_with_more_versions_than_a_page(versioned):
    def put(key):
        assert wire.send_signed(versioned.server, "PUT", f"/{versioned.name}/{key}", b"new").status == 200

    for key in ("in/a", "in/busy", "in/z", "out"):
        versioned.put(key, b"old")
    then = moment()
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(put, ["in/a", "in/z", "out", *["in/busy"] * 1010, *(f"in/k{n}" for n in range(1010))]))
    assert rewind(versioned, then, "--prefix", "in/", "--apply")["keys"] == 1013
    expected = {"in/a": b"old", "in/busy": b"old", "in/z": b"old", "out": b"new"}
    assert {key: versioned.read(key) for key in versioned.names()} == expected


def test_a_lock_stays_on_its_own_version(server):
    bucket = Bucket(server, fresh_name())
    bucket.create_bucket(ObjectLockEnabledForBucket=True)
    held = bucket.put("key", b"held", ObjectLockLegalHoldStatus="ON")["VersionId"]
    then = moment()
    bucket.delete_object(Key="key")
    rewind(bucket, then, "--apply")
    assert "ObjectLockLegalHoldStatus" not in bucket.head_object(Key="key")
    assert bucket.head_object(Key="key", VersionId=held)["ObjectLockLegalHoldStatus"] == "ON"


def test_a_rewind_that_could_destroy_or_hide_everything_is_refused(bucket, root):
    def refusal(to, caller=root):
        return caller.command("rewind", bucket.name, "--to", to, "--apply", succeeds=False).stderr

    assert "Versioning must be 'Enabled'" in refusal(moment())
    bucket.set_versioning("Suspended")
    assert "Versioning must be 'Enabled'" in refusal(moment())
    bucket.set_versioning("Enabled")
    for to in ("2001-01-01", (datetime.now(UTC) + timedelta(days=1)).isoformat()):
        assert "when the bucket was made, and now" in refusal(to)
    assert "admin:RewindBucket" in refusal(moment(), root.new_user())


def test_a_public_acl_does_not_come_back_where_those_are_blocked(versioned):
    versioned.put("key", b"old", ACL="public-read")
    then = moment()
    versioned.put("key", b"new")
    versioned.put_public_access_block(PublicAccessBlockConfiguration={"BlockPublicAcls": True})
    rewind(versioned, then, "--apply")
    assert versioned.read("key") == b"old"
    assert wire.send(versioned.server, "GET", f"/{versioned.name}/key").status == 403
    assert rewind(versioned, then) == []

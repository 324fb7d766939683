"""Object Lock, and the server's write-once mode."""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone

import pytest
from botocore.exceptions import ClientError

from harness import team
from harness.bucket import Bucket, fresh_name
from harness.sdk import refused, status
from harness.team import as_user, denied, statement

SOON, LATER = (datetime.now(timezone.utc).replace(microsecond=0) + timedelta(days=days) for days in (1, 2))
BYPASS = {"BypassGovernanceRetention": True}


def create_locked(server):
    bucket = Bucket(server, fresh_name())
    bucket.create_bucket(ObjectLockEnabledForBucket=True)
    return bucket


@pytest.fixture
def locked(server):
    return create_locked(server)


def put_retained(bucket, mode):
    version = bucket.put("k", b"kept", ObjectLockMode=mode, ObjectLockRetainUntilDate=LATER)["VersionId"]
    return {"Key": "k", "VersionId": version}


def test_no_route_removes_or_shortens_a_compliance_version(locked):
    version = put_retained(locked, "COMPLIANCE")
    for retention in [
        {},
        {"Mode": "COMPLIANCE", "RetainUntilDate": SOON},
        {"Mode": "GOVERNANCE", "RetainUntilDate": LATER},
    ]:
        with denied():
            locked.put_object_retention(**version, Retention=retention, **BYPASS)
    with denied():
        locked.delete_object(**version, **BYPASS)
    assert locked.delete_objects(Delete={"Objects": [version]}, **BYPASS)["Errors"][0]["Code"] == "AccessDenied"
    with refused(409, "InvalidBucketState"):
        locked.set_versioning("Suspended")
    with refused(409, "BucketNotEmpty"):
        locked.delete_bucket()

    # Each of these adds a version, and touches none.
    locked.put("k", b"new")
    locked.copy("k", "k", MetadataDirective="REPLACE")
    locked.put_in_parts("k", [b"new"])
    locked.delete_object(Key="k", VersionId=locked.delete_object(Key="k")["VersionId"])
    locked.put_object_tagging(**version, Tagging={"TagSet": []})
    locked.put_object_acl(**version, ACL="private")
    locked.put_object_legal_hold(**version, LegalHold={"Status": "OFF"})
    kept = locked.get_object(**version)
    assert (kept["Body"].read(), kept["ObjectLockMode"], kept["ObjectLockRetainUntilDate"]) == (
        b"kept",
        "COMPLIANCE",
        LATER,
    )


def test_a_retention_can_be_extended(locked):
    version, longer = (
        put_retained(locked, "COMPLIANCE"),
        {"Mode": "COMPLIANCE", "RetainUntilDate": LATER + timedelta(1)},
    )
    locked.put_object_retention(**version, Retention=longer)
    assert locked.get_object_retention(**version)["Retention"] == longer


def test_governance_yields_only_to_a_bypass_with_the_right(launch):
    no_bypass = [statement("s3:*"), statement("s3:BypassGovernanceRetention", effect="Deny")]
    locked = create_locked(launch(config=team.config(*no_bypass)))
    version = put_retained(locked, "GOVERNANCE")
    with denied():
        locked.delete_object(**version)
    with denied():
        as_user(locked).delete_object(**version, **BYPASS)
    locked.delete_object(**version, **BYPASS)
    locked.assert_absent("k")


def test_a_legal_hold_outlasts_a_bypass_until_it_is_released(locked):
    version = {"Key": "k", "VersionId": locked.put("k", ObjectLockLegalHoldStatus="ON")["VersionId"]}
    with denied():
        locked.delete_object(**version, **BYPASS)
    locked.put_object_legal_hold(**version, LegalHold={"Status": "OFF"})
    locked.delete_object(**version)
    locked.assert_absent("k")


def test_default_retention_covers_every_way_of_writing(locked):
    config = {"ObjectLockEnabled": "Enabled", "Rule": {"DefaultRetention": {"Mode": "COMPLIANCE", "Days": 3}}}
    locked.put_object_lock_configuration(ObjectLockConfiguration=config)
    assert locked.get_object_lock_configuration()["ObjectLockConfiguration"] == config
    locked.put("put")
    locked.copy("put", "copy")
    locked.put_in_parts("parts", [b"x"])
    for key in ["put", "copy", "parts"]:
        head = locked.head_object(Key=key)
        assert (head["ObjectLockRetainUntilDate"] - head["LastModified"]).days == 3


def test_lock_headers_need_a_bucket_with_object_lock(bucket):
    with refused(400, "InvalidRequest"):
        put_retained(bucket, "COMPLIANCE")
    bucket.assert_absent("k")


@pytest.mark.parametrize("versioning", [False, True])
def test_write_once_mode_refuses_whatever_would_replace_or_delete(launch, versioning):
    bucket = Bucket.create(launch(config={"worm": "on"}))
    if versioning:
        bucket.set_versioning("Enabled")
    begun = bucket.begin("k")
    begun.send(1, b"new")
    version = bucket.put("k", b"kept").get("VersionId", "null")
    bucket.copy("k", "copy")
    for attempt in [
        lambda: bucket.put("k", b"new"),
        lambda: bucket.copy("copy", "k"),
        lambda: bucket.copy("k", "k", MetadataDirective="REPLACE"),
        lambda: bucket.begin("k"),
        begun.complete,
        lambda: bucket.delete_object(Key="k"),
        lambda: bucket.delete_object(Key="absent"),
        lambda: bucket.delete_object(Key="k", VersionId=version),
        lambda: bucket.delete_objects(Delete={"Objects": [{"Key": "k"}]}),
    ]:
        with refused(405, "MethodNotAllowed"):
            attempt()
    begun.abort()
    assert bucket.read("k") == b"kept"


def test_a_race_for_a_new_key_has_one_winner_in_write_once_mode(launch):
    bucket = Bucket.create(launch(config={"worm": "on"}))

    def put(number):
        try:
            return status(bucket.put("k", bytes([number]) * 200_000))
        except ClientError as error:
            return status(error.response)

    with ThreadPoolExecutor(10) as pool:
        statuses = list(pool.map(put, range(10)))
    assert sorted(statuses) == [200] + [405] * 9
    assert bucket.read("k") == bytes([statuses.index(200)]) * 200_000

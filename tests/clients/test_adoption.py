"""The guards on the requests that bring versions from another server."""

import uuid
from datetime import datetime, timedelta, timezone

from harness import wire
from harness.adoption import OLD, adopt, imported
from harness.bucket import Bucket
from harness.events import delivered, key_of, notifying, webhook
from harness.identities import allow, deny
from harness.sites import Sites, replicate, replicated


def ids(bucket):
    return [it["VersionId"] for it in bucket.list_object_versions().get("Versions", [])]


def test_versions_take_the_place_of_their_time_whatever_the_order_of_arrival(versioned):
    own, (first, second) = versioned.put("key", b"own")["VersionId"], (str(uuid.uuid4()) for _ in range(2))
    for version, year in (second, 2022), ("null", 2019), (first, 2021):
        assert adopt(versioned, "PUT", "key", version, version.encode(), f"{year}-01-01T00:00:00Z").status == 200
    assert ids(versioned) == [own, second, first, "null"]
    assert adopt(versioned, "PUT", "key", "null", b"later", "2021-06-01T00:00:00Z").status == 200
    assert adopt(versioned, "PUT", "key", "null", b"stale", "2020-06-01T00:00:00Z").status == 412
    assert adopt(versioned, "PUT", "key", first, b"again").status == 412
    assert (ids(versioned), versioned.read("key", VersionId="null")) == ([own, second, "null", first], b"later")
    for version in own, second:
        assert adopt(versioned, "DELETE", "key", version).status == 204
    assert ids(versioned) == [own, "null", first]


def test_it_needs_the_right_to_replicate_and_a_signed_header(server, root, versioned):
    version, user = uuid.uuid4(), root.new_user(allow(["s3:PutObject", "s3:DeleteObject*"]))
    for method in "PUT", "DELETE":
        assert adopt(versioned, method, "key", version, caller=user).error() == (403, "AccessDenied")
    url = server.s3.generate_presigned_url("put_object", {"Bucket": versioned.name, "Key": "key"})
    assert wire.send(server, "PUT", url, b"", {"x-amz-replication-status": "REPLICA"}).status == 403
    wire.send(server, "PUT", url, b"", {"x-minio-source-mtime": OLD, "x-minio-source-replication-request": "true"})
    assert versioned.head_object(Key="key")["LastModified"].year > 2020
    probe = adopt(versioned, "PUT", "probe", version, x_minio_source_replication_check="true")
    assert (probe.error(), versioned.names()) == ((400, "ReplicationPermissionCheck"), ["key"])


def test_it_yields_to_a_deny_and_passes_a_quota(root, versioned):
    version, user = uuid.uuid4(), root.new_user(allow("s3:*"), deny("s3:DeleteObjectVersion"))
    root.admin("quota", "set", versioned.name, "--bytes", "1")
    assert adopt(versioned, "PUT", "key", version, b"acknowledged elsewhere", caller=user).status == 200
    assert adopt(versioned, "DELETE", "key", version, caller=user).status == 403


def test_it_cannot_end_a_lock_come_from_the_future_or_give_ids_to_a_bucket_without_versions(versioned):
    version, tomorrow = uuid.uuid4(), (datetime.now(timezone.utc) + timedelta(days=1)).isoformat()
    versioned.put_object_lock_configuration(ObjectLockConfiguration={"ObjectLockEnabled": "Enabled"})
    lock = {"x_amz_object_lock_mode": "COMPLIANCE", "x_amz_object_lock_retain_until_date": tomorrow}
    for each in version, "null":
        assert adopt(versioned, "PUT", "key", each, b"1", **lock).status == 200
        assert adopt(versioned, "DELETE", "key", each).status == 403
    assert adopt(versioned, "PUT", "key", "null", b"2", "2021-01-01T00:00:00Z").status == 403
    shorter = lock | {"x_amz_object_lock_retain_until_date": OLD, "x_amz_copy_source": f"{versioned.name}/key"}
    assert adopt(versioned, "PUT", "key", version, **shorter).status == 403
    assert adopt(versioned, "PUT", "other", version, time="2999-01-01T00:00:00Z").status == 400
    assert adopt(Bucket.create(versioned.server), "PUT", "key", version).status == 400


def test_it_raises_no_event(launch):
    with webhook() as hook:
        bucket = notifying(launch, "webhook", {"endpoint": hook.url})
        assert adopt(bucket, "PUT", "adopted", "null").status == 200
        bucket.put("own")
        delivered(bucket.server)
        assert [key_of(record) for record in hook.records()] == ["own"]


def test_a_version_that_is_imported_again_after_its_deletion_reaches_the_target_and_goes_no_further(launch):
    with Sites(launch, "a", "b", "c") as sites:
        for name in sites.names:
            sites.start(name)
        (a, b, c), version = sites.buckets(), str(uuid.uuid4())
        replicate(a, "b", "--deletes")
        replicate(b, "c", "--deletes")
        replicated(b)
        for method, expected in [("PUT", [version]), ("DELETE", [])] * 2:
            imported(a, method, "key", version)
            replicated(a)
            replicated(b)
            assert (ids(b), ids(c)) == (expected, [])


def test_a_target_that_kept_a_deleted_version_takes_the_tags_and_locks_with_which_it_comes_again(launch):
    with Sites(launch, "a", "b") as sites:
        for name in sites.names:
            sites.start(name)
        (a, b), version = sites.buckets(lock=True), str(uuid.uuid4())
        replicate(a, "b")
        imported(a, "PUT", "key", version, x_amz_tagging="n=old", x_amz_object_lock_legal_hold="ON")
        a.put_object_legal_hold(Key="key", LegalHold={"Status": "OFF"})
        replicated(a)
        a.delete_object(Key="key", VersionId=version)
        tomorrow = (datetime.now(timezone.utc) + timedelta(days=1)).isoformat()
        lock = {"x_amz_object_lock_mode": "GOVERNANCE", "x_amz_object_lock_retain_until_date": tomorrow}
        imported(a, "PUT", "key", version, x_amz_tagging="n=new", x_amz_object_lock_legal_hold="ON", **lock)
        replicated(a)
        head = b.head_object(Key="key")
        assert (head.get("ObjectLockMode"), head["ObjectLockLegalHoldStatus"]) == ("GOVERNANCE", "ON")
        assert b.get_object_tagging(Key="key")["TagSet"] == [{"Key": "n", "Value": "new"}]

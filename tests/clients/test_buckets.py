import pytest

from harness.bucket import Bucket, fresh_name
from harness.sdk import refused, status
from harness.variants import also_on_sled


@also_on_sled
def test_bucket_exists_from_its_creation_to_its_deletion(server):
    bucket = Bucket(server, fresh_name())
    assert bucket.create_bucket()["Location"] == f"/{bucket.name}"
    assert status(bucket.head_bucket()) == 200
    [listed] = server.s3.list_buckets(Prefix=bucket.name)["Buckets"]
    assert listed.keys() >= {"Name", "CreationDate"}

    assert status(bucket.delete_bucket()) == 204
    assert server.s3.list_buckets(Prefix=bucket.name)["Buckets"] == []
    with refused(404):
        bucket.head_bucket()


@pytest.mark.parametrize("name", ["ab", "a" * 64, "Upper", "under_score", "-dash", "dash-", "a..b", "192.168.5.4"])
def test_invalid_bucket_name_is_refused(server, name):
    with refused(400, "InvalidBucketName"):
        server.s3.create_bucket(Bucket=name)


@pytest.mark.parametrize("name", ["abc", "a" * 63, "dots.and-dashes.1", "1st"])
def test_unusual_bucket_name_is_accepted(server, name):
    assert Bucket.create(server, name).names() == []


@pytest.mark.parametrize(
    ("operation", "arguments"),
    [
        ("delete_bucket", {}),
        ("get_bucket_location", {}),
        ("get_bucket_versioning", {}),
        ("get_bucket_tagging", {}),
        ("get_bucket_policy", {}),
        ("list_objects_v2", {}),
        ("list_object_versions", {}),
        ("list_multipart_uploads", {}),
        ("put_object", {"Key": "k", "Body": b"x"}),
        ("get_object", {"Key": "k"}),
        ("delete_object", {"Key": "k"}),
        ("delete_objects", {"Delete": {"Objects": [{"Key": "k"}]}}),
        ("create_multipart_upload", {"Key": "k"}),
    ],
)
def test_missing_bucket_is_no_such_bucket(server, operation, arguments):
    with refused(404, "NoSuchBucket"):
        getattr(server.s3, operation)(Bucket=fresh_name(), **arguments)


@also_on_sled
def test_bucket_with_an_object_cannot_be_deleted(bucket):
    bucket.put("k")
    with refused(409, "BucketNotEmpty"):
        bucket.delete_bucket()
    bucket.delete_object(Key="k")
    assert status(bucket.delete_bucket()) == 204


def test_bucket_with_only_a_delete_marker_cannot_be_deleted(versioned):
    versioned.delete_object(Key="k")
    with refused(409, "BucketNotEmpty"):
        versioned.delete_bucket()


def test_creating_a_bucket_again_keeps_its_objects(bucket):
    bucket.put("k", b"kept")
    assert status(bucket.create_bucket()) == 200
    assert bucket.read("k") == b"kept"


def test_reused_name_inherits_nothing(versioned):
    upload = versioned.begin("k")
    versioned.delete_bucket()
    versioned.create_bucket()
    assert "Status" not in versioned.get_bucket_versioning()
    assert versioned.uploads() == []
    with refused(404, "NoSuchUpload"):
        upload.send(1, b"x")


def test_bucket_list_is_paged_in_name_order(server):
    prefix = fresh_name()
    names = [f"{prefix}-{letter}" for letter in "abcde"]
    for name in reversed(names):
        Bucket.create(server, name)
    pages = list(server.s3.get_paginator("list_buckets").paginate(Prefix=prefix, PaginationConfig={"PageSize": 2}))
    assert [[entry["Name"] for entry in page["Buckets"]] for page in pages] == [names[:2], names[2:4], names[4:]]
    assert pages[0]["Owner"].keys() == {"ID", "DisplayName"}


def test_private_acl_gives_the_owner_full_control(bucket):
    bucket.put_bucket_acl(ACL="private")
    bucket.put("k", ACL="private")
    bucket.put_object_acl(Key="k", ACL="private")
    for acl in (bucket.get_bucket_acl(), bucket.get_object_acl(Key="k")):
        assert acl["Grants"] == [{"Grantee": {"Type": "CanonicalUser", **acl["Owner"]}, "Permission": "FULL_CONTROL"}]


def test_acl_that_was_read_can_be_written_back(bucket):
    bucket.put("k")
    acl = bucket.get_object_acl(Key="k")
    policy = {"Owner": acl["Owner"], "Grants": acl["Grants"]}
    assert status(bucket.put_object_acl(Key="k", AccessControlPolicy=policy)) == 200

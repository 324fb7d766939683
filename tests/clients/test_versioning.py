import pytest

from harness.content import TWO_PARTS
from harness.sdk import headers, refused, status
from harness.variants import also_on_sled


def history(bucket):
    """The versions and the delete markers, each as (id, whether it is the latest)."""
    page = bucket.list_object_versions()
    return tuple(
        [(entry["VersionId"], entry["IsLatest"]) for entry in page.get(field, [])]
        for field in ("Versions", "DeleteMarkers")
    )


def test_status_is_unset_and_then_as_given(bucket):
    assert "Status" not in bucket.get_bucket_versioning()
    for given in ("Enabled", "Suspended", "Enabled"):
        bucket.set_versioning(given)
        assert bucket.get_bucket_versioning()["Status"] == given
    with refused(400, "MalformedXML"):
        bucket.set_versioning("Disabled")


@also_on_sled
def test_every_kind_of_write_makes_a_version(versioned):
    first = versioned.put("k", b"first")["VersionId"]
    second = versioned.put_in_parts("k", TWO_PARTS)["VersionId"]
    third = versioned.copy_object(Key="k", CopySource=versioned.source("k", VersionId=first))["VersionId"]
    assert history(versioned) == ([(third, True), (second, False), (first, False)], [])
    assert versioned.head_object(Key="k")["VersionId"] == third
    assert versioned.read("k", VersionId=first) == b"first"
    assert versioned.read("k", VersionId=second) == b"".join(TWO_PARTS)


@also_on_sled
def test_delete_marker_hides_the_key_until_it_is_deleted(versioned):
    version = versioned.put("k", b"kept")["VersionId"]
    marker = versioned.delete_object(Key="k")
    assert marker["DeleteMarker"]
    assert history(versioned) == ([(version, False)], [(marker["VersionId"], True)])
    assert versioned.names() == []
    with refused(404, "NoSuchKey") as response:
        versioned.get_object(Key="k")
    assert headers(response)["x-amz-delete-marker"] == "true"

    assert versioned.delete_object(Key="k", VersionId=marker["VersionId"])["DeleteMarker"]
    assert (versioned.names(), versioned.read("k")) == (["k"], b"kept")


def test_reading_a_delete_marker_by_id_is_not_allowed(versioned):
    marker = versioned.delete_object(Key="k")["VersionId"]
    with refused(405, "MethodNotAllowed") as response:
        versioned.get_object(Key="k", VersionId=marker)
    assert headers(response)["x-amz-delete-marker"] == "true"
    assert "last-modified" in headers(response)


@also_on_sled
def test_deleting_the_latest_version_uncovers_the_newest_that_is_left(versioned):
    ids = [versioned.put("k", body)["VersionId"] for body in (b"0", b"1", b"2")]
    for doomed in ids[1:]:
        assert versioned.delete_object(Key="k", VersionId=doomed)["VersionId"] == doomed
    assert (history(versioned), versioned.read("k")) == (([(ids[0], True)], []), b"0")
    with refused(404, "NoSuchVersion"):
        versioned.get_object(Key="k", VersionId=ids[2])
    assert status(versioned.delete_object(Key="k", VersionId=ids[2])) == 204


def test_malformed_version_id_is_an_invalid_argument(versioned):
    versioned.put("k")
    with refused(400, "InvalidArgument"):
        versioned.get_object(Key="k", VersionId="not a version")


def test_object_from_before_versioning_is_the_null_version(bucket):
    assert "VersionId" not in bucket.put("k", b"before")
    assert history(bucket) == ([("null", True)], [])
    bucket.set_versioning("Enabled")
    new = bucket.put("k", b"after")["VersionId"]
    assert history(bucket) == ([(new, True), ("null", False)], [])
    got = bucket.get_object(Key="k", VersionId="null")
    assert (got["VersionId"], got["Body"].read()) == ("null", b"before")


@also_on_sled
def test_suspended_bucket_keeps_one_null_version(bucket):
    bucket.put("k", b"first null")
    bucket.set_versioning("Enabled")
    kept = bucket.put("k", b"kept")["VersionId"]
    bucket.set_versioning("Suspended")

    bucket.put("k", b"second null")
    assert history(bucket) == ([("null", True), (kept, False)], [])
    assert bucket.head_object(Key="k")["VersionId"] == "null"

    marker = bucket.delete_object(Key="k")
    assert (marker["VersionId"], marker["DeleteMarker"]) == ("null", True)
    assert history(bucket) == ([(kept, False)], [("null", True)])

    assert bucket.delete_object(Key="k", VersionId="null")["VersionId"] == "null"
    assert bucket.read("k") == b"kept"


def test_bulk_delete_makes_and_removes_markers(versioned):
    version = versioned.put("k")["VersionId"]
    [made] = versioned.delete_objects(Delete={"Objects": [{"Key": "k"}]})["Deleted"]
    marker = made["DeleteMarkerVersionId"]
    assert made == {"Key": "k", "DeleteMarker": True, "DeleteMarkerVersionId": marker}

    both = [{"Key": "k", "VersionId": version}, {"Key": "k", "VersionId": marker}]
    deleted = versioned.delete_objects(Delete={"Objects": both})["Deleted"]
    assert sorted(deleted, key=len) == [both[0], both[1] | made]
    assert history(versioned) == ([], [])


@pytest.mark.parametrize("delete_as_listed", [False, True])
def test_versions_are_paged_by_key_and_then_newest_first(bucket, delete_as_listed):
    bucket.put("a")
    bucket.set_versioning("Enabled")
    expected = []
    for key, oldest in (("a", ["null"]), ("b", [])):
        made = [bucket.put(key), bucket.delete_object(Key=key), bucket.put(key)]
        expected += [(key, version) for version in [*(each["VersionId"] for each in reversed(made)), *oldest]]

    listed = []
    paginator = bucket.s3.get_paginator("list_object_versions")
    for page in paginator.paginate(Bucket=bucket.name, PaginationConfig={"PageSize": 1}):
        [entry] = page.get("Versions", []) + page.get("DeleteMarkers", [])
        listed.append((entry["Key"], entry["VersionId"]))
        if delete_as_listed:
            bucket.delete_object(Key=entry["Key"], VersionId=entry["VersionId"])
    assert listed == expected

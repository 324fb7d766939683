from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timezone

import pytest
from botocore.exceptions import ClientError

from harness.content import KIB, etag, noise
from harness.sdk import headers, refused, status
from harness.variants import also_on_sled

OLD, OTHER = etag(b"old"), etag(b"other")
PAST, FUTURE = datetime(2001, 1, 1, tzinfo=timezone.utc), datetime(2101, 1, 1, tzinfo=timezone.utc)

READS = [
    ({"IfMatch": OLD}, 200),
    ({"IfMatch": OLD.strip('"')}, 200),
    ({"IfMatch": "*"}, 200),
    ({"IfMatch": f"{OTHER}, {OLD}"}, 200),
    ({"IfMatch": OTHER}, 412),
    ({"IfNoneMatch": OTHER}, 200),
    ({"IfNoneMatch": OLD}, 304),
    ({"IfNoneMatch": "*"}, 304),
    ({"IfModifiedSince": PAST}, 200),
    ({"IfUnmodifiedSince": FUTURE}, 200),
    ({"IfUnmodifiedSince": PAST}, 412),
    ({"IfMatch": OLD, "IfUnmodifiedSince": PAST}, 200),
    ({"IfNoneMatch": OLD, "IfModifiedSince": PAST}, 304),
    ({"IfMatch": OTHER, "IfNoneMatch": OLD}, 412),
]


def outcome(call, *arguments, **keywords):
    try:
        return status(call(*arguments, **keywords))
    except ClientError as error:
        return status(error.response)


@pytest.fixture
def bucket(bucket):
    bucket.put("k", b"old")
    return bucket


@pytest.fixture(params=["put", "copy", "complete"])
def write(request, bucket):
    """Writes b"new" under a key, in each way that takes conditions."""

    def write(key, **conditions):
        if request.param == "put":
            return bucket.put(key, b"new", **conditions)
        if request.param == "copy":
            bucket.put("source", b"new")
            return bucket.copy("source", key, **conditions)
        upload = bucket.begin(key)
        upload.send(1, b"new")
        return upload.complete(**conditions)

    return write


@pytest.mark.parametrize(("conditions", "expected"), READS)
def test_read_follows_its_conditions(bucket, conditions, expected):
    assert outcome(bucket.get_object, Key="k", **conditions) == expected
    assert outcome(bucket.head_object, Key="k", **conditions) == expected


@pytest.mark.parametrize(("conditions", "read_status"), READS)
def test_copy_fails_where_a_read_of_its_source_would_not_be_200(bucket, conditions, read_status):
    on_source = {f"CopySource{name}": value for name, value in conditions.items()}
    expected = 200 if read_status == 200 else 412
    assert outcome(bucket.copy, "k", "copy", **on_source) == expected
    assert ("copy" in bucket.names()) == (expected == 200)
    part = bucket.begin("parts").names | {"PartNumber": 1}
    assert outcome(bucket.upload_part_copy, **part, CopySource=bucket.source("k"), **on_source) == expected


def test_object_is_not_modified_since_its_own_date(bucket):
    date = bucket.head_object(Key="k")["LastModified"]
    assert bucket.read("k", IfUnmodifiedSince=date) == b"old"
    with refused(304) as response:
        bucket.get_object(Key="k", IfModifiedSince=date)
    assert headers(response)["etag"] == OLD


def test_create_only_write_needs_an_absent_key(bucket, write):
    with refused(412, "PreconditionFailed"):
        write("k", IfNoneMatch="*")
    write("absent", IfNoneMatch="*")
    assert (bucket.read("k"), bucket.read("absent")) == (b"old", b"new")


def test_if_match_write_needs_the_current_etag(bucket, write):
    with refused(412, "PreconditionFailed"):
        write("k", IfMatch=OTHER)
    assert bucket.read("k") == b"old"
    write("k", IfMatch=OLD)
    assert bucket.read("k") == b"new"


def test_if_match_write_to_an_absent_key_is_404_and_writes_nothing(bucket, write):
    with refused(404, "NoSuchKey"):
        write("absent", IfMatch=OLD)
    bucket.assert_absent("absent")


def test_delete_marker_counts_as_absent_for_a_write(versioned, write):
    versioned.delete_object(Key="k")
    with refused(404, "NoSuchKey"):
        write("k", IfMatch=OLD)
    write("k", IfNoneMatch="*")
    assert versioned.read("k") == b"new"


@pytest.mark.parametrize("condition", [{"IfMatch": "*"}, {"IfNoneMatch": OTHER}])
def test_write_condition_that_aws_lacks_is_not_implemented(bucket, write, condition):
    with refused(501, "NotImplemented"):
        write("k", **condition)
    assert bucket.read("k") == b"old"


@also_on_sled
@pytest.mark.parametrize("size", [10, 200 * KIB])
@pytest.mark.parametrize(("key", "condition"), [("lock", {"IfNoneMatch": "*"}), ("k", {"IfMatch": OLD})])
def test_exactly_one_of_ten_racing_writers_wins(bucket, size, key, condition):
    bodies = [noise(size, writer) for writer in range(10)]
    with ThreadPoolExecutor(10) as pool:
        statuses = list(pool.map(lambda body: outcome(bucket.put, key, body, **condition), bodies))
    assert statuses.count(200) == 1
    assert set(statuses) <= {200, 409, 412}
    assert bucket.read(key) == bodies[statuses.index(200)]


@pytest.mark.parametrize("matching", [OLD, "*"])
def test_conditional_delete_needs_the_current_etag(bucket, matching):
    with refused(412, "PreconditionFailed"):
        bucket.delete_object(Key="k", IfMatch=OTHER)
    assert status(bucket.delete_object(Key="k", IfMatch=matching)) == 204
    with refused(404, "NoSuchKey"):
        bucket.delete_object(Key="k", IfMatch=matching)


def test_conditional_delete_of_a_delete_marker_fails(versioned):
    versioned.delete_object(Key="k")
    with refused(412, "PreconditionFailed"):
        versioned.delete_object(Key="k", IfMatch="*")


def test_bulk_delete_judges_each_etag_alone(bucket):
    bucket.put("other", b"other")
    result = bucket.delete_objects(Delete={"Objects": [{"Key": "k", "ETag": OTHER}, {"Key": "other", "ETag": OTHER}]})
    assert [(error["Key"], error["Code"]) for error in result["Errors"]] == [("k", "PreconditionFailed")]
    assert bucket.names() == ["k"]

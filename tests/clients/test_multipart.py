import pytest

from harness.bucket import Bucket
from harness.content import MIN_PART, TWO_PARTS, etag, multipart_etag
from harness.sdk import refused, status
from harness.variants import also_on_sled, everywhere

FIRST, LAST = TWO_PARTS


@pytest.fixture
def upload(bucket):
    return bucket.begin("k")


@everywhere
def test_parts_become_one_object_in_number_order(bucket):
    upload = bucket.begin("k", ContentType="text/csv", Metadata={"a": "1"}, Tagging="t=1")
    assert upload.send(10_000, LAST)["ETag"] == etag(LAST)
    upload.send(3, FIRST)
    bucket.assert_absent("k")

    done = upload.complete()
    assert (done["Bucket"], done["Key"], done["ETag"]) == (bucket.name, "k", multipart_etag(TWO_PARTS))
    got = bucket.get_object(Key="k")
    assert (got["ETag"], got["ContentType"], got["Metadata"]) == (done["ETag"], "text/csv", {"a": "1"})
    assert got["TagCount"] == 1
    assert got["Body"].read() == FIRST + LAST
    assert bucket.uploads() == []


def test_one_empty_part_makes_an_empty_object(bucket):
    assert bucket.put_in_parts("k", [b""])["ETag"] == multipart_etag([b""])
    assert bucket.read("k") == b""


def test_object_has_only_the_named_parts_as_last_sent(bucket, upload):
    upload.send(1, b"replaced")
    upload.send(1, b"kept")
    upload.send(2, b"left out")
    upload.complete([upload.parts[1]])
    assert bucket.read("k") == b"kept"


@also_on_sled
def test_retried_complete_gives_the_same_answer_and_no_second_version(versioned):
    upload = versioned.begin("k")
    upload.send(1, LAST)
    first, second = upload.complete(), upload.complete()
    assert (first["ETag"], first["VersionId"]) == (second["ETag"], second["VersionId"])
    assert len(versioned.list_object_versions()["Versions"]) == 1


@pytest.mark.parametrize(
    ("parts", "code"),
    [
        ([], "MalformedXML"),
        ([(2, FIRST), (1, FIRST)], "InvalidPartOrder"),
        ([(1, FIRST), (1, FIRST)], "InvalidPartOrder"),
        ([(1, FIRST), (9, LAST)], "InvalidPart"),
        ([(1, LAST)], "InvalidPart"),
        ([(3, FIRST[:-1]), (4, LAST)], "EntityTooSmall"),
    ],
)
def test_refused_complete_leaves_the_upload_open(bucket, upload, parts, code):
    for number, body in enumerate([FIRST, FIRST, FIRST[:-1], LAST], 1):
        upload.send(number, body)
    with refused(400, code):
        upload.complete([{"PartNumber": number, "ETag": etag(body)} for number, body in parts])
    bucket.assert_absent("k")
    assert upload.complete([upload.parts[1], upload.parts[4]])["ETag"] == multipart_etag(TWO_PARTS)


def test_complete_checks_the_declared_size(upload):
    upload.send(1, LAST)
    with refused(400, "InvalidRequest"):
        upload.complete(MpuObjectSize=len(LAST) + 1)
    assert status(upload.complete(MpuObjectSize=len(LAST))) == 200


@pytest.mark.parametrize("number", [0, 10_001])
def test_part_number_is_from_1_to_10000(upload, number):
    with refused(400, "InvalidArgument"):
        upload.send(number, b"x")


@also_on_sled
def test_aborted_upload_is_gone_and_the_old_object_stays(bucket, upload):
    bucket.put("k", b"old")
    upload.send(1, LAST)
    assert status(upload.abort()) == 204
    for call in (upload.list_parts, upload.complete, lambda: upload.send(2, LAST)):
        with refused(404, "NoSuchUpload"):
            call()
    assert (bucket.uploads(), bucket.read("k")) == ([], b"old")


def test_upload_id_is_bound_to_its_bucket_and_key(server, bucket, upload):
    for place, key, upload_id in [
        (bucket, "j", upload.id),
        (Bucket.create(server), "k", upload.id),
        (bucket, "k", "x"),
    ]:
        with refused(404, "NoSuchUpload"):
            place.upload_part(Key=key, UploadId=upload_id, PartNumber=1, Body=b"x")
        with refused(404, "NoSuchUpload"):
            place.abort_multipart_upload(Key=key, UploadId=upload_id)
    assert len(bucket.uploads()) == 1


@also_on_sled
def test_parts_are_copied_whole_or_by_range(bucket, upload):
    bucket.put_in_parts("source", TWO_PARTS)
    whole, tail = FIRST + LAST, slice(MIN_PART - 10, MIN_PART + 10)
    assert upload.copy(1, bucket.source("source"))["ETag"] == etag(whole)
    upload.copy(2, bucket.source("source"), CopySourceRange=f"bytes={tail.start}-{tail.stop - 1}")
    bucket.delete_object(Key="source")
    upload.complete()
    assert bucket.read("k") == whole + whole[tail]


@pytest.mark.parametrize("asked", ["0-2", "bytes=2", "bytes=2-", "bytes=5-2", "bytes=0-1,3-4", "bytes=0-10"])
def test_part_copy_needs_one_closed_range_inside_the_source(bucket, upload, asked):
    bucket.put("source", bytes(10))
    with refused(400):
        upload.copy(1, bucket.source("source"), CopySourceRange=asked)


def test_parts_are_listed_in_pages(bucket, upload):
    for number in (300, 2, 10):
        upload.send(number, bytes(number))
    pages = bucket.pages("list_parts", **upload.names, PaginationConfig={"PageSize": 2})
    assert [[part["PartNumber"] for part in page["Parts"]] for page in pages] == [[2, 10], [300]]
    assert (pages[1]["Parts"][0]["Size"], pages[1]["Parts"][0]["ETag"]) == (300, etag(bytes(300)))
    assert pages[0]["Initiator"].keys() == pages[0]["Owner"].keys() == {"ID", "DisplayName"}


@pytest.mark.parametrize("page_size", [1, 2, 1000])
def test_uploads_are_listed_by_key_and_then_oldest_first(bucket, page_size):
    begun = [(key, bucket.begin(key).id) for key in ("b", "a +", "b", "c/d", "b")]
    pages = bucket.pages("list_multipart_uploads", PaginationConfig={"PageSize": page_size})
    listed = [(entry["Key"], entry["UploadId"]) for page in pages for entry in page["Uploads"]]
    assert listed == sorted(begun, key=lambda pair: pair[0])


def test_upload_listing_takes_a_prefix_and_a_delimiter(bucket):
    for key in ("a", "d/a", "d/e/1", "d/e/2"):
        bucket.begin(key)
    page = bucket.list_multipart_uploads(Prefix="d/", Delimiter="/")
    assert ([entry["Key"] for entry in page["Uploads"]], page["CommonPrefixes"]) == (["d/a"], [{"Prefix": "d/e/"}])

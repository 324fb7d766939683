from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timezone

import pytest

from harness import wire
from harness.content import KIB, MIB, etag, noise
from harness.sdk import headers, refused, status
from harness.variants import also_on_sled, also_on_tls, everywhere

STORED_HEADERS = {
    "CacheControl": "max-age=60",
    "ContentDisposition": 'attachment; filename="a b.txt"',
    "ContentEncoding": "gzip",
    "ContentLanguage": "fr",
    "ContentType": "text/plain; charset=utf-8",
    "Expires": datetime(2040, 1, 2, tzinfo=timezone.utc),
}


@everywhere
@pytest.mark.parametrize("size", [0, 1, 64 * KIB - 1, 64 * KIB, 64 * KIB + 1, 512 * KIB, 3 * MIB + 17])
def test_object_comes_back_as_it_was_put(bucket, size):
    body = noise(size)
    assert bucket.put("k", body)["ETag"] == etag(body)
    head, got = bucket.head_object(Key="k"), bucket.get_object(Key="k")
    assert got["Body"].read() == body
    for response in (head, got):
        assert (response["ContentLength"], response["ETag"], response["AcceptRanges"]) == (size, etag(body), "bytes")
    assert head["LastModified"] == got["LastModified"]


@also_on_tls
def test_headers_and_metadata_are_stored_and_bytes_are_never_transcoded(bucket):
    given = STORED_HEADERS | {"Metadata": {"colour": "dark  red", "empty": ""}}
    bucket.put("k", b"not gzip", **given)
    for response in (bucket.head_object(Key="k"), bucket.get_object(Key="k")):
        assert {name: response.get(name) for name in given} == given
    assert bucket.read("k") == b"not gzip"


@also_on_tls
def test_object_without_headers_has_only_the_default_type(bucket):
    bucket.put("k", b"x")
    head = bucket.head_object(Key="k")
    assert head["ContentType"] == "binary/octet-stream"
    assert not head.keys() & {"ContentEncoding", "VersionId", "StorageClass", "ServerSideEncryption"}


def test_metadata_names_are_lowered(bucket):
    bucket.put("k", Metadata={"MixedCase": "Value"})
    assert bucket.head_object(Key="k")["Metadata"] == {"mixedcase": "Value"}


def test_metadata_is_limited_to_two_kib(bucket):
    bucket.put("k", Metadata={"a": "x" * (2 * KIB - 1)})
    with refused(400, "MetadataTooLarge"):
        bucket.put("k", Metadata={"a": "x" * 2 * KIB})


def test_response_overrides_replace_stored_headers_for_one_request(bucket):
    bucket.put("k", ContentType="image/png")
    overrides = {f"Response{name}": value for name, value in STORED_HEADERS.items()}
    for response in (bucket.get_object(Key="k", **overrides), bucket.head_object(Key="k", **overrides)):
        assert {name: response.get(name) for name in STORED_HEADERS} == STORED_HEADERS
    assert bucket.head_object(Key="k")["ContentType"] == "image/png"


@also_on_sled
def test_overwrite_replaces_bytes_metadata_and_tags(bucket):
    bucket.put("k", noise(MIB), Metadata={"old": "1"}, Tagging="old=1")
    bucket.put("k", b"new")
    assert bucket.read("k") == b"new"
    assert bucket.head_object(Key="k")["Metadata"] == {}
    assert bucket.get_object_tagging(Key="k")["TagSet"] == []


def test_missing_key_is_named_in_the_error_with_a_request_id(bucket):
    with refused(404, "NoSuchKey") as first:
        bucket.get_object(Key="a<b")
    with refused(404) as second:
        bucket.head_object(Key="a<b")
    assert first["Error"]["Key"] == "a<b"
    assert headers(first)["x-amz-request-id"] != headers(second)["x-amz-request-id"]


def test_standard_class_is_accepted_and_listed(bucket):
    bucket.put("k", StorageClass="STANDARD")
    assert bucket.listing()[0]["StorageClass"] == "STANDARD"


def test_attributes_are_only_those_asked_for(bucket):
    bucket.put("k", b"12345")
    attributes = bucket.get_object_attributes(Key="k", ObjectAttributes=["ETag", "ObjectSize", "StorageClass"])
    assert attributes["ETag"] == etag(b"12345").strip('"')
    assert (attributes["ObjectSize"], attributes["StorageClass"]) == (5, "STANDARD")
    assert "LastModified" in attributes
    assert "Checksum" not in attributes


@pytest.mark.parametrize("name", ["x-amz-tagging", "x-amz-storage-class", "x-amz-acl", "x-amz-server-side-encryption"])
def test_empty_optional_header_is_the_same_as_none(server, bucket, name):
    assert wire.send_signed(server, "PUT", f"/{bucket.name}/k", b"x", {name: ""}).error() == (200, None)
    assert bucket.read("k") == b"x"


@also_on_tls
@pytest.mark.parametrize("size", [0, 8 * MIB])
def test_client_goes_on_after_a_refused_upload(server, bucket, size):
    with refused(404, "NoSuchBucket"):
        server.s3.put_object(Bucket="never-made", Key="k", Body=bytes(size))
    assert status(bucket.put("k", bytes(size))) == 200


@also_on_sled
def test_reader_sees_one_whole_body_while_a_key_is_overwritten(bucket):
    bodies = [noise(size) for size in (10, 60 * KIB, 70 * KIB, MIB)]
    bucket.put("k", bodies[0])

    def write_and_read(body):
        bucket.put("k", body)
        got = bucket.get_object(Key="k")
        return got["ETag"], etag(got["Body"].read())

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(write_and_read, bodies * 10)) <= {(etag(body), etag(body)) for body in bodies}

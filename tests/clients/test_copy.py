import pytest

from harness.bucket import Bucket
from harness.content import MIB, TWO_PARTS, etag, multipart_etag, noise
from harness.sdk import refused
from harness.variants import also_on_sled


def described(bucket, key):
    head = bucket.head_object(Key=key)
    return head["ContentType"], head["Metadata"], [tag["Key"] for tag in bucket.get_object_tagging(Key=key)["TagSet"]]


@also_on_sled
@pytest.mark.parametrize("size", [0, 100, MIB])
def test_copy_in_another_bucket_outlives_its_source(server, bucket, size):
    bucket.put("source", noise(size))
    other = Bucket.create(server)
    result = other.copy_object(Key="copy", CopySource=bucket.source("source"))["CopyObjectResult"]
    bucket.delete_all()
    bucket.delete_bucket()
    assert result["ETag"] == etag(noise(size))
    assert other.read("copy") == noise(size)


@pytest.mark.parametrize(
    ("directives", "expected"),
    [
        ({}, ("text/old", {"old": "1"}, ["old"])),
        ({"MetadataDirective": "REPLACE"}, ("text/new", {"new": "1"}, ["old"])),
        ({"TaggingDirective": "REPLACE"}, ("text/old", {"old": "1"}, ["new"])),
    ],
)
def test_directives_choose_between_the_sources_and_the_requests_values(bucket, directives, expected):
    bucket.put("source", ContentType="text/old", Metadata={"old": "1"}, Tagging="old=1")
    bucket.copy("source", "copy", ContentType="text/new", Metadata={"new": "1"}, Tagging="new=1", **directives)
    assert described(bucket, "copy") == expected


def test_unknown_directive_is_refused(bucket):
    bucket.put("source")
    with refused(400, "InvalidArgument"):
        bucket.copy("source", "copy", MetadataDirective="MERGE")


def test_copy_onto_itself_must_change_something(bucket):
    bucket.put("k", noise(MIB))
    with refused(400, "InvalidRequest"):
        bucket.copy("k", "k")
    bucket.copy("k", "k", MetadataDirective="REPLACE", ContentType="text/new")
    assert described(bucket, "k") == ("text/new", {}, [])
    assert bucket.read("k") == noise(MIB)


def test_missing_source_is_404(bucket):
    with refused(404, "NoSuchKey"):
        bucket.copy("absent", "copy")
    with refused(404, "NoSuchBucket"):
        bucket.copy_object(Key="copy", CopySource="never-made/k")


def test_copy_of_a_multipart_object_keeps_its_etag_and_parts(bucket):
    bucket.put_in_parts("source", TWO_PARTS)
    assert bucket.copy("source", "copy")["CopyObjectResult"]["ETag"] == multipart_etag(TWO_PARTS)
    assert bucket.read("copy", PartNumber=2) == TWO_PARTS[1]


def test_copying_an_old_version_onto_its_key_restores_it(versioned):
    old = versioned.put("k", b"old")["VersionId"]
    versioned.put("k", b"new")
    copied = versioned.copy_object(Key="k", CopySource=versioned.source("k", VersionId=old))
    assert copied["CopySourceVersionId"] == old != copied["VersionId"]
    assert versioned.read("k") == b"old"


def test_delete_marker_cannot_be_copied(versioned):
    versioned.put("k")
    marker = versioned.delete_object(Key="k")["VersionId"]
    with refused(404, "NoSuchKey"):
        versioned.copy("k", "copy")
    with refused(400, "InvalidRequest"):
        versioned.copy_object(Key="copy", CopySource=versioned.source("k", VersionId=marker))

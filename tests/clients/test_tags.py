import pytest

from harness.sdk import refused, status


def tag_set(tags):
    return {"TagSet": [{"Key": key, "Value": value} for key, value in tags]}


def numbered(count):
    return [(f"key{number}", "v") for number in range(count)]


def as_dict(response):
    return {tag["Key"]: tag["Value"] for tag in response["TagSet"]}


def test_bucket_tags_are_read_back_until_deleted(bucket):
    tags = dict(numbered(48)) | {"équipe": "a b+c", "empty": ""}
    bucket.put_bucket_tagging(Tagging=tag_set(tags.items()))
    assert as_dict(bucket.get_bucket_tagging()) == tags
    assert status(bucket.delete_bucket_tagging()) == 204
    with refused(404, "NoSuchTagSet"):
        bucket.get_bucket_tagging()


def test_bucket_takes_at_most_50_tags(bucket):
    with refused(400):
        bucket.put_bucket_tagging(Tagging=tag_set(numbered(51)))


def test_tagging_header_is_decoded_and_counted(bucket):
    bucket.put("k", Tagging="a%20b=c%2Bd&bare&e=f+g")
    assert as_dict(bucket.get_object_tagging(Key="k")) == {"a b": "c+d", "bare": "", "e": "f g"}
    assert bucket.get_object(Key="k")["TagCount"] == 3


def test_changing_tags_leaves_the_object_alone(bucket):
    bucket.put("k", b"body", Tagging="old=1")
    before = bucket.listing()
    tags = dict(numbered(9)) | {"é" * 128: "é" * 256}
    bucket.put_object_tagging(Key="k", Tagging=tag_set(tags.items()))
    assert as_dict(bucket.get_object_tagging(Key="k")) == tags
    assert status(bucket.delete_object_tagging(Key="k")) == 204
    assert bucket.get_object_tagging(Key="k")["TagSet"] == []
    assert (bucket.listing(), bucket.read("k")) == (before, b"body")


@pytest.mark.parametrize(
    "tags",
    [numbered(11), [("k" * 129, "")], [("k", "v" * 257)], [("k", "1"), ("k", "2")], [("aws:own", "")]],
    ids=["eleven", "long-key", "long-value", "duplicate", "reserved"],
)
def test_invalid_tags_change_nothing(bucket, tags):
    bucket.put("k", Tagging="old=1")
    with refused(400) as response:
        bucket.put_object_tagging(Key="k", Tagging=tag_set(tags))
    assert response["Error"]["Code"] in ("InvalidTag", "BadRequest")
    assert as_dict(bucket.get_object_tagging(Key="k")) == {"old": "1"}


def test_absent_key_cannot_be_tagged(bucket):
    with refused(404, "NoSuchKey"):
        bucket.put_object_tagging(Key="k", Tagging=tag_set(numbered(1)))


def test_each_version_has_its_own_tags(versioned):
    old = versioned.put("k")["VersionId"]
    versioned.put("k", Tagging="new=1")
    assert versioned.put_object_tagging(Key="k", VersionId=old, Tagging=tag_set([("old", "1")]))["VersionId"] == old
    assert as_dict(versioned.get_object_tagging(Key="k", VersionId=old)) == {"old": "1"}
    assert as_dict(versioned.get_object_tagging(Key="k")) == {"new": "1"}

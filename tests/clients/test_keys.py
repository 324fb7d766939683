"""A key is bytes: never a path, and decoded exactly once."""

import pytest

from harness.sdk import refused
from harness.variants import also_on_sled

PATHS = ["a", "a/b", "/x", "x", "a//b", "a/../b", "b", "a/./b", "logs/", "logs", "..", "a\\b", "k" * 1024]
ESCAPES = ["b%az", "a%2Fb", "a/b", "a+b", "a b", "a%20b", "a?versionId=b#c", "<&>\"'", " edge ", "tab\tline\n\r"]
UNICODE = ["\u00e9", "e\u0301", "\uff5e", "\U0001f600", "A", "a", "\x01", "\x7f"]


@also_on_sled
@pytest.mark.parametrize("keys", [PATHS, ESCAPES, UNICODE], ids=["paths", "escapes", "unicode"])
def test_similar_keys_are_distinct_and_listed_in_byte_order(bucket, keys):
    for key in keys:
        bucket.put(key, key.encode())
    assert [bucket.read(key).decode() for key in keys] == keys
    in_order = sorted(keys, key=str.encode)
    assert bucket.names() == in_order
    assert [entry["Key"] for entry in bucket.list_objects()["Contents"]] == in_order
    assert [entry["Key"] for entry in bucket.list_object_versions()["Versions"]] == in_order


@pytest.mark.parametrize("keys", [PATHS, ESCAPES], ids=["paths", "escapes"])
def test_copy_source_is_decoded_once(bucket, keys):
    for key in keys:
        bucket.put(key, key.encode())
    for key in keys:
        bucket.copy(key, "copy")
        assert bucket.read("copy") == key.encode()


@pytest.mark.parametrize("keys", [PATHS, ESCAPES], ids=["paths", "escapes"])
def test_bulk_delete_takes_keys_literally(bucket, keys):
    for key in keys:
        bucket.put(key)
    deleted = bucket.delete_objects(Delete={"Objects": [{"Key": key} for key in keys]})["Deleted"]
    assert sorted(entry["Key"] for entry in deleted) == sorted(keys)
    assert bucket.names() == []


@pytest.mark.parametrize("key", ["k" * 1025, "é" * 513], ids=["ascii", "two-byte"])
def test_key_over_1024_bytes_is_too_long(bucket, key):
    with refused(400, "KeyTooLongError"):
        bucket.put(key)

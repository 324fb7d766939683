"""Objects that move to a pool of their own. Days, races and crashes are tested in Rust."""

from datetime import datetime, timezone

import pytest

from harness.bucket import Bucket
from harness.content import MIB, TWO_PARTS, multipart_etag, noise
from harness.variants import CLASSES
from harness.waiting import wait_until

PAST = datetime(2020, 1, 1, tzinfo=timezone.utc)
CUSTOMER = {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": "k" * 32}


def classes(bucket):
    return {entry["Key"]: entry["StorageClass"] for entry in bucket.listing()}


@pytest.fixture
def tiered(launch, tmp_path):
    """A bucket whose class GLACIER is in the folder `cold`."""
    (tmp_path / "cold").mkdir()
    config = {
        "pools": {"cold": {"drives": [str(tmp_path / "cold")]}},
        "storageclass": {"classes": CLASSES | {"GLACIER": {"pool": "cold"}}},
        "sse": {"customerKeysOverHttp": True},
    }
    return lambda **more: Bucket.create(launch(config=config | more))


def test_transition_moves_the_bytes_and_changes_nothing_else_even_in_write_once_mode(tiered):
    bucket = tiered(worm="on")
    bucket.set_versioning("Enabled")
    bucket.put_in_parts("parts", TWO_PARTS, Tagging="a=b", ChecksumAlgorithm="SHA256")
    bucket.put("sealed", noise(MIB), **CUSTOMER)
    bucket.put("sealed-inline", b"small", **CUSTOMER)
    objects = {
        "parts": (b"".join(TWO_PARTS), {}),
        "sealed": (noise(MIB), CUSTOMER),
        "sealed-inline": (b"small", CUSTOMER),
    }

    def look(key):
        body, arguments = objects[key]
        got = bucket.get_object(Key=key, ChecksumMode="ENABLED", **arguments)
        assert got.pop("Body").read() == body
        return got | {"ResponseMetadata": None}

    before = {key: look(key) for key in objects}
    transition = {"Date": PAST, "StorageClass": "GLACIER"}
    rule = {"Status": "Enabled", "Filter": {"ObjectSizeGreaterThan": 0}, "Transitions": [transition]}
    bucket.put_bucket_lifecycle_configuration(LifecycleConfiguration={"Rules": [rule]})
    wait_until(lambda: not bucket.server.blob_files(), "the data folder is empty")
    wait_until(lambda: set(classes(bucket).values()) == {"GLACIER"}, "every object has moved")
    bucket.server.restart()
    assert {key: look(key) for key in objects} == {key: before[key] | {"StorageClass": "GLACIER"} for key in objects}
    assert bucket.read("parts", PartNumber=2) == TWO_PARTS[1]


def test_copy_onto_itself_moves_the_bytes_and_keeps_a_multipart_etag(tiered):
    bucket = tiered()
    bucket.put_in_parts("k", TWO_PARTS)
    for name, blobs in [("STANDARD_IA", 2), ("GLACIER", 0), ("STANDARD", 2)]:
        assert bucket.copy("k", "k", StorageClass=name)["CopyObjectResult"]["ETag"] == multipart_etag(TWO_PARTS)
        wait_until(lambda blobs=blobs: len(bucket.server.blob_files()) == blobs, "the old blobs are collected")
        assert (classes(bucket), bucket.read("k")) == ({"k": name}, b"".join(TWO_PARTS))

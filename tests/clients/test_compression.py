"""Compression at rest, which shows only in the size of the blobs. Its format is tested in Rust."""

import json

import pytest

from harness.bucket import Bucket
from harness.content import MIB, MIN_PART, checksum, etag, noise
from harness.indexes import index_of

TEXT = b"".join(b"line %d of a log that goes on and on\n" % number for number in range(150_000))
COMPRESS = {"enabled": True, "extensions": [".log"], "mime-types": ["text/*"]}


@pytest.fixture
def own(launch):
    return Bucket.create(launch(config={"compress": COMPRESS}))


def added_bytes(bucket, write, *arguments, **options):
    before = bucket.server.blob_files()
    write(*arguments, **options)
    return sum(path.stat().st_size for path in bucket.server.blob_files() - before)


def test_only_what_the_rules_name_is_compressed(own):
    for key, options, shrinks in [
        ("by-suffix.log", {}, True),
        ("by-type", {"ContentType": "text/plain; charset=utf-8"}, True),
        ("neither", {}, False),
        ("packed.gz", {"ContentType": "text/plain"}, False),
        ("encrypted.log", {"ServerSideEncryption": "AES256"}, False),
    ]:
        stored = added_bytes(own, own.put, key, TEXT, **options)
        assert stored < len(TEXT) / 10 if shrinks else stored > len(TEXT), key
        assert own.read(key) == TEXT
    assert added_bytes(own, own.put, "noise.log", noise(MIB)) < MIB * 1.001
    assert added_bytes(own, own.copy, "by-type", "sealed-copy", ServerSideEncryption="AES256") > len(TEXT)
    assert added_bytes(own, own.copy, "encrypted.log", "plain-copy.log") < len(TEXT) / 10
    assert own.read("sealed-copy") == own.read("plain-copy.log") == TEXT


def test_objects_look_like_the_original_also_once_compression_is_off(own):
    own.put("whole.log", TEXT, ChecksumAlgorithm="SHA256")
    own.put("inline.log", TEXT[:9999])
    upload = own.begin("parts.log")
    assert added_bytes(own, upload.send, 1, TEXT[:MIN_PART]) < MIN_PART / 10
    upload.copy(2, own.source("whole.log"), CopySourceRange=f"bytes={MIN_PART}-{len(TEXT) - 1}")
    upload.complete()

    (own.server.folder / "stowd.json").write_text(json.dumps({"version": "34"} | index_of(own.server)))
    own.server.restart()
    head = own.head_object(Key="whole.log", ChecksumMode="ENABLED")
    assert (head["ETag"], head["ChecksumSHA256"]) == (etag(TEXT), checksum("SHA256", TEXT))
    assert [entry["Size"] for entry in own.listing()] == [9999, len(TEXT), len(TEXT)]
    assert own.read("inline.log", Range="bytes=5-") == TEXT[5:9999]
    for key in ("whole.log", "parts.log"):
        assert own.read(key) == TEXT
        assert own.read(key, Range=f"bytes={MIB + 1}-{MIN_PART + 9}") == TEXT[MIB + 1 : MIN_PART + 10]

"""SSE-S3, SSE-KMS and SSE-C."""

import base64

import pytest

from harness.bucket import Bucket
from harness.content import KIB, MIB, etag, noise
from harness.indexes import dump_of_index
from harness.sdk import refused

KEYS = {name: base64.b64encode(noise(32, seed)).decode() for seed, name in enumerate(["first", "second"])}
CONFIG = {"kms": {"keys": KEYS, "defaultKey": "first"}, "sse": {"customerKeysOverHttp": True}}
MARKER = b"plain text that must not reach the drive. "


def customer(letter, prefix=""):
    return {f"{prefix}SSECustomerAlgorithm": "AES256", f"{prefix}SSECustomerKey": letter * 32}


# What a write says, what a read says, and what the source of a copy says.
METHODS = {
    "s3": ({"ServerSideEncryption": "AES256"}, {}, {}),
    "kms": ({"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": "second"}, {}, {}),
    "customer": (customer("a"), customer("a"), customer("a", "CopySource")),
}


@pytest.fixture
def own(launch):
    return Bucket.create(launch(config=CONFIG))


def holds_marker(server):
    files = (path for path in server.data.rglob("*") if path.is_file())
    return any(MARKER in path.read_bytes() for path in files) or MARKER.hex() in dump_of_index(server)


@pytest.mark.parametrize("method", METHODS)
def test_every_write_path_round_trips_and_leaves_no_plain_text(own, method):
    write, read, source = METHODS[method]
    small, large = MARKER * 9, (MARKER * (6 * MIB // len(MARKER))) + noise(7)
    own.put("inline", small, **write)
    own.put("blob", large, **write)
    own.copy("inline", "inline-copy", **write, **source)
    own.copy("blob", "blob-copy", **write, **source)
    upload = own.begin("parts", **write)
    upload.copy(1, own.source("blob"), **read, **source)
    upload.send(2, small, **read)
    upload.complete(**read)
    assert not holds_marker(own.server)

    own.server.restart()
    for key, body in {"inline": small, "inline-copy": small, "blob": large, "blob-copy": large}.items():
        assert own.read(key, **read) == body
    for first, last in [(0, 0), (64 * KIB - 1, 64 * KIB), (100, 700 * KIB), (len(large) - 3, len(large) + 3)]:
        assert own.read("parts", Range=f"bytes={first}-{last}", **read) == (large + small)[first : last + 1]
    head = own.head_object(Key="blob", **read)
    assert all(head[name] == value for name, value in write.items() if name != "SSECustomerKey")
    assert (head["ETag"] == etag(large)) == (method == "s3")

    # The search can find what it looks for.
    own.copy("inline", "plain", **source)
    assert holds_marker(own.server)


def test_without_a_kms_block_a_generated_key_serves_and_survives_a_restart(launch):
    bucket = Bucket.create(launch())
    bucket.put("k", MARKER, ServerSideEncryption="AES256")
    bucket.server.restart()
    assert bucket.read("k") == MARKER
    assert not holds_marker(bucket.server)


def test_bucket_default_reads_back_and_covers_every_way_of_writing(own):
    own.put("before", b"x")
    rule = {
        "ApplyServerSideEncryptionByDefault": {"SSEAlgorithm": "aws:kms", "KMSMasterKeyID": "second"},
        "BucketKeyEnabled": True,
    }
    own.put_bucket_encryption(ServerSideEncryptionConfiguration={"Rules": [rule]})
    assert own.get_bucket_encryption()["ServerSideEncryptionConfiguration"] == {"Rules": [rule]}
    own.put("put", MARKER)
    own.copy("before", "copy")
    own.put_in_parts("parts", [MARKER])
    assert [own.head_object(Key=key).get("SSEKMSKeyId") for key in own.names()] == [None] + ["second"] * 3
    assert not holds_marker(own.server)


def test_changing_a_customer_key_rewrites_no_data(own):
    body = noise(MIB)
    own.put("k", body, **customer("a"))
    blobs = own.server.blob_files()
    own.copy("k", "k", **customer("b"), **customer("a", "CopySource"))
    assert own.server.blob_files() == blobs
    assert own.read("k", **customer("b")) == body
    with refused(403, "AccessDenied"):
        own.read("k", **customer("a"))
    with refused(400, "InvalidRequest"):
        own.read("k")


def test_customer_keys_need_tls(launch):
    with refused(400, "InvalidArgument"):
        Bucket.create(launch()).put("k", **customer("a"))
    secure = Bucket.create(launch(tls=True))
    secure.put("k", b"x", **customer("a"))
    assert secure.read("k", **customer("a")) == b"x"


def test_unknown_master_key_is_refused_and_stores_nothing(own):
    with refused(400, "KMS.NotFoundException"):
        own.put("k", MARKER, ServerSideEncryption="aws:kms", SSEKMSKeyId="third")
    own.assert_absent("k")

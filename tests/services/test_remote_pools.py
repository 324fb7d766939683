"""stowd as a gateway in front of a real MinIO and a real SeaweedFS, with and without its cache."""

import secrets
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from harness.bucket import Bucket
from harness.content import KIB, MIB, TWO_PARTS, etag, noise
from harness.sdk import refused
from harness.stores import Minio, Seaweed
from harness.waiting import wait_until

OBJECT = 8 * MIB
# The largest body that fits in one remote object, with 8 bytes of checksum for each of its 128 frames.
FULL = OBJECT - 128 * 8
BODY = noise(300 * KIB)
COLD = {"StorageClass": "STANDARD_IA"}


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    yield from Minio(tmp_path_factory.mktemp("minio")).while_running()


@pytest.fixture(scope="module", autouse=True)
def seaweed(tmp_path_factory):
    """Starts first and is used last, because it makes large writes wait during its first 15 seconds."""
    yield from Seaweed(tmp_path_factory.mktemp("seaweed")).while_running()


@pytest.fixture(params=["minio", "seaweed"])
def store(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def prefix():
    return f"gateway/{secrets.token_hex(4)}"


def as_default(launch, store, prefix, **config):
    return Bucket.create(launch(config={"pools": {"default": store.pool(prefix)}, **config}))


def behind_a_class(launch, store, prefix):
    classes = {"classes": {"STANDARD_IA": {"pool": "cold"}}}
    return Bucket.create(launch(config={"pools": {"cold": store.pool(prefix)}, "storageclass": classes}))


def assert_unavailable(store, call, *arguments, **keywords):
    with refused(503) as response:
        call(*arguments, **keywords)
    message = response["Error"]["Message"]
    assert "pool" in message
    assert str(store.port) not in message


def test_outage_fails_only_the_stores_objects_and_what_it_held_up_resumes(launch, minio, prefix):
    bucket = behind_a_class(launch, minio, prefix)
    bucket.put("kept", BODY, **COLD)
    kept = set(minio.sizes(prefix))
    bucket.put("deleted", BODY, **COLD)
    aborted = bucket.begin("aborted", **COLD)
    aborted.send(1, BODY)
    doomed = set(minio.sizes(prefix)) - kept
    assert len(doomed) == 2
    transition = {"Date": datetime(2020, 1, 1, tzinfo=UTC), **COLD}
    rule = {"Status": "Enabled", "Filter": {"Prefix": "old/"}, "Transitions": [transition]}

    with minio.down():
        assert_unavailable(minio, bucket.read, "kept")
        assert_unavailable(minio, bucket.put, "new", BODY, **COLD)
        bucket.delete_object(Key="deleted")
        aborted.abort()
        bucket.put("old/moved", BODY)
        bucket.put_bucket_lifecycle_configuration(LifecycleConfiguration={"Rules": [rule]})
        bucket.server.restart()
        assert bucket.server.is_ready()
        assert bucket.names() == ["kept", "old/moved"]
        assert bucket.read("old/moved") == BODY
        bucket.put("local", BODY)
        bucket.delete_object(Key="local")
        wait_until(lambda: len(bucket.server.blob_files()) == 1, "local blobs are collected during the outage")

    wait_until(lambda: bucket.head_object(Key="old/moved").get("StorageClass") == "STANDARD_IA", "the object moves")
    assert bucket.read("kept") == bucket.read("old/moved") == BODY
    wait_until(lambda: not doomed & set(minio.sizes(prefix)), "what was deleted during the outage is gone")
    assert len(minio.sizes(prefix)) == 2
    assert minio.secret_key not in bucket.server.log()


def test_hung_store_fails_its_requests_and_holds_up_no_other(launch, minio, prefix):
    bucket = behind_a_class(launch, minio, prefix)
    bucket.put("far", BODY, **COLD)
    with minio.hung(), ThreadPoolExecutor() as threads:
        read = threads.submit(assert_unavailable, minio, bucket.read, "far")
        write = threads.submit(assert_unavailable, minio, bucket.put, "new", BODY, **COLD)
        bucket.put("near", BODY)
        assert bucket.read("near") == BODY
        read.result()
        write.result()
    wait_until(lambda: bucket.server.log().count("the remote store is down") == 1, "the outage is logged")
    assert bucket.read("far") == BODY


def test_cache_outlasts_rot_a_restart_and_an_outage_but_holds_nothing_excluded(launch, minio, prefix, tmp_path):
    drive = tmp_path / "cache"
    cache = {"drives": [str(drive)], "maxuse": 100, "exclude": ["*/*.pdf"]}
    bucket = as_default(launch, minio, prefix, cache=cache)
    body = noise(3 * MIB)
    for key in ("cached", "excluded.pdf"):
        bucket.put(key, body)
        assert bucket.read(key) == body

    rotten, torn, *_ = chunks = sorted(drive.rglob("*.chunk"))
    assert len(chunks) == 4
    rotten.write_bytes(noise(MIB, "rot"))
    torn.write_bytes(b"")
    assert bucket.read("cached") == body

    with minio.down():
        bucket.server.restart()
        assert bucket.read("cached") == body
        assert bucket.read("cached", Range="bytes=2000000-2000009") == body[2000000:2000010]
        assert_unavailable(minio, bucket.read, "excluded.pdf")

    bucket.delete_all()
    wait_until(lambda: not list(drive.rglob("*.chunk")), "the cache is empty")


def test_default_pool_holds_every_size_and_range_and_is_left_empty(launch, store, prefix):
    bucket = as_default(launch, store, prefix)
    whole = noise(2 * OBJECT + 5)
    bodies = {str(size): whole[:size] for size in (0, 1, 300 * KIB, FULL - 1, FULL, FULL + 1, len(whole))}
    for key, body in bodies.items():
        assert bucket.put(key, body)["ETag"] == etag(body)
    bucket.put_in_parts("parts", TWO_PARTS)
    bodies["parts"] = b"".join(TWO_PARTS)
    sizes = list(store.sizes(prefix).values())
    assert (max(sizes), sizes.count(OBJECT)) == (OBJECT, 4)
    assert not bucket.server.blob_files()

    bucket.server.restart()
    for key, body in bodies.items():
        assert bucket.read(key) == body, key
    for first, last in [(0, 0), (FULL - 1, FULL), (FULL - MIB, 2 * FULL + 9), (len(whole) - 1, len(whole) - 1)]:
        assert bucket.read(str(len(whole)), Range=f"bytes={first}-{last}") == whole[first : last + 1]

    aborted = bucket.begin("aborted")
    aborted.send(1, BODY)
    aborted.abort()
    with refused(400, "BadDigest"):
        bucket.put("refused", whole, ChecksumCRC32="AAAAAA==")
    bucket.delete_all()
    wait_until(lambda: not store.sizes(prefix), "the store is empty")


def test_class_sends_only_its_objects_to_the_store_and_encrypts_them_first(launch, store, prefix):
    bucket = behind_a_class(launch, store, prefix)
    marker = b"plain-text-marker-48213"
    bucket.put("near", BODY)
    assert not store.sizes(prefix)

    bucket.put("secret", marker * 10_000, ServerSideEncryption="AES256", **COLD)
    [key] = store.sizes(prefix)
    assert marker not in store.bucket.read(key)
    assert bucket.read("secret") == marker * 10_000
    assert bucket.head_object(Key="secret")["StorageClass"] == "STANDARD_IA"

    bucket.put_in_parts("parts", TWO_PARTS, **COLD)
    assert len(store.sizes(prefix)) == 3
    assert bucket.read("parts") == b"".join(TWO_PARTS)

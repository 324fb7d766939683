"""A blob's file goes when nothing needs it, and no sooner."""

import contextlib

import pytest

from harness import wire
from harness.content import MIB, TWO_PARTS, checksum, noise
from harness.sdk import refused
from harness.server import ENGINES
from harness.waiting import wait_until

BODY = noise(MIB)


@pytest.fixture(params=ENGINES)
def server(request, launch):
    return launch(engine=request.param)


def wait_for_blobs(server, count):
    wait_until(lambda: len(server.blob_files()) == count, f"{count} blobs are left")


def let_the_collector_catch_up(server, bucket):
    """It works in order, so once a later deletion is done, so is every earlier one."""
    before = server.blob_files()
    bucket.put("later", BODY)
    [blob] = server.blob_files() - before
    bucket.delete_object(Key="later")
    wait_until(lambda: not blob.exists(), "the later blob is gone")


def test_overwrite_and_delete_free_their_blobs(server, bucket):
    bucket.put_in_parts("k", TWO_PARTS)
    wait_for_blobs(server, 2)
    bucket.put("k", BODY)
    wait_for_blobs(server, 1)
    assert bucket.read("k") == BODY
    bucket.delete_object(Key="k")
    wait_for_blobs(server, 0)


@pytest.mark.parametrize("ending", ["abort", "delete_bucket"])
def test_ended_upload_frees_its_parts(server, bucket, ending):
    upload = bucket.begin("k")
    upload.send(1, BODY)
    wait_for_blobs(server, 1)
    getattr(upload if ending == "abort" else bucket, ending)()
    wait_for_blobs(server, 0)


def test_replaced_and_unused_parts_are_freed(server, bucket):
    upload = bucket.begin("k")
    for number in (1, 1, 2):
        upload.send(number, BODY)
    upload.complete([upload.parts[1]])
    wait_for_blobs(server, 1)
    assert bucket.read("k") == BODY


def test_blob_stays_while_a_copy_or_an_old_version_needs_it(server, bucket):
    bucket.put("source", BODY)
    bucket.copy("source", "copy")
    bucket.delete_object(Key="source")
    let_the_collector_catch_up(server, bucket)
    bucket.set_versioning("Enabled")
    bucket.delete_object(Key="copy")
    assert bucket.read("copy", VersionId="null") == BODY
    bucket.delete_object(Key="copy", VersionId="null")
    wait_for_blobs(server, 0)


def test_download_in_progress_outlives_a_delete(server, bucket):
    parts = [TWO_PARTS[0]] * 6
    bucket.put_in_parts("k", parts)
    download = bucket.get_object(Key="k")["Body"]
    bucket.delete_object(Key="k")
    let_the_collector_catch_up(server, bucket)
    assert download.read() == b"".join(parts)
    wait_for_blobs(server, 0)


def test_upload_that_fails_its_checksum_leaves_no_blob(server, bucket):
    with refused(400, "BadDigest"):
        bucket.put("k", BODY, ContentMD5=checksum("MD5", b"other"))
    wait_for_blobs(server, 0)


@pytest.mark.parametrize("cut_by", ["client", "crash"])
def test_upload_cut_short_keeps_the_old_object_and_leaves_no_blob(server, bucket, cut_by):
    bucket.put("k", BODY)
    with contextlib.closing(wire.begin_upload(server, bucket.presign("put_object", "k"), 8 * MIB, bytes(4 * MIB))):
        wait_for_blobs(server, 2)
        if cut_by == "crash":
            server.kill()
            server.start()
    wait_for_blobs(server, 1)
    assert bucket.read("k") == BODY

"""Damage on the drive gives an error, never wrong bytes."""

import contextlib
import http.client
import os
import re

import pytest

from harness import wire
from harness.bucket import Bucket
from harness.content import KIB, MIB, noise
from harness.indexes import flip_bit_in_rows
from harness.sdk import refused

BODY = noise(2 * MIB)


def flip_bit(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 0x10
    path.write_bytes(data)


def assert_download_fails(bucket, key, body):
    """Uses a client that checks nothing. Once the head is sent, the only error left is to end the body early."""
    try:
        outcome = wire.send(bucket.server, "GET", bucket.presign("get_object", key)).error()
    except http.client.IncompleteRead as cut:
        outcome = "cut short" if body.startswith(cut.partial) else "wrong bytes"
    except ConnectionResetError:
        outcome = "cut short"
    assert outcome in [(500, "InternalError"), "cut short"]


@pytest.fixture
def server(launch):
    return launch()


@pytest.fixture
def blob(server, bucket):
    bucket.put("k", BODY)
    [path] = server.blob_files()
    return path


@pytest.mark.parametrize("offset", [0, MIB + 5, -1], ids=["first", "middle", "last"])
def test_flipped_bit_in_a_blob_fails_the_download(server, bucket, blob, offset):
    flip_bit(blob, offset)
    assert_download_fails(bucket, "k", BODY)
    assert server.is_ready()


@pytest.mark.parametrize("how", ["truncated", "removed"])
def test_incomplete_blob_fails_the_download(bucket, blob, how):
    if how == "removed":
        blob.unlink()
    else:
        blob.write_bytes(blob.read_bytes()[:MIB])
    assert_download_fails(bucket, "k", BODY)


def test_only_ranges_that_touch_the_damage_fail(bucket, blob):
    flip_bit(blob, 100)
    with refused(500, "InternalError"):
        bucket.read("k", Range="bytes=0-200")
    assert bucket.read("k", Range=f"bytes={MIB}-") == BODY[MIB:]


def test_damage_is_not_copied_into_a_part(bucket, blob):
    flip_bit(blob, MIB)
    upload = bucket.begin("copy")
    with refused(500, "InternalError"):
        upload.copy(1, bucket.source("k"))
    assert "Parts" not in upload.list_parts()


def test_flipped_bit_in_an_inline_body_fails_the_download(server):
    bucket, body = Bucket.create(server), noise(4 * KIB)
    bucket.put("k", body)
    server.stop()

    marker = body[2 * KIB :][:32]
    flipped = flip_bit_in_rows(server, marker)
    for path in (server.data / "index").rglob("*"):
        with contextlib.suppress(IsADirectoryError, ValueError):
            flip_bit(path, path.read_bytes().index(marker))
            flipped += 1
    assert flipped

    server.start()
    assert_download_fails(bucket, "k", body)
    bucket.put("k", b"repaired")
    assert bucket.read("k") == b"repaired"


def test_damaged_journal_is_refused_until_it_is_cut_where_the_message_says(launch):
    server = launch(engine="fjall")
    bucket, body = Bucket.create(server), noise(4 * KIB)
    for key, content in [("earlier", b"kept"), ("damaged", body), ("later", b"lost")]:
        bucket.put(key, content)
    server.kill()
    [journal] = (server.data / "index").rglob("*.jnl")
    flip_bit(journal, journal.read_bytes().index(body[:32]))

    said = server.offline("serve", "--address", "127.0.0.1:0", succeeds=False).stderr
    named, length = re.search(r"the journal (\S+) is damaged after byte (\d+)", said).groups()

    os.truncate(named, int(length))
    (server.data / "label.json").unlink()
    server.start()
    assert bucket.names() == ["earlier"]
    assert bucket.read("earlier") == b"kept"

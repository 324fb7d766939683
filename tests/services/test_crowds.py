"""5,000 connections that hold on to all that they can, at a server with 512 MiB.

With `STOWD_TEST_CGROUP`, the folder of a control group with that cap, the server runs in it and finds the cap by
itself. Otherwise it is given the limit that it would have worked out, and its peak is compared with the cap.
"""

import collections
import contextlib
import os
import re
import resource
import selectors
import socket
from pathlib import Path

import pytest

from harness import wire
from harness.bucket import Bucket
from harness.content import GIB, KIB, MIB, noise
from harness.memory import has_read_all_input, open_files, peak_mib
from harness.waiting import wait_until

CROWD, TRANSFERS, STRANGERS = 5000, 768, 128


@pytest.fixture(scope="module")
def bucket(launch_for_module):
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    group, patience = os.environ.get("STOWD_TEST_CGROUP"), {"stallTimeout": "1h", "headerTimeout": "1h"}
    server = launch_for_module(config={"limits": patience | ({} if group else {"maxTransfers": TRANSFERS})})
    if group:
        server.stop()
        server.command = ["sh", "-c", 'echo $$ > "$0" && exec "$@"', Path(group, "cgroup.procs"), *server.command]
        server.start()
    bucket = Bucket.create(server)
    bucket.put("large", noise(8 * MIB))
    return bucket


def head(bucket, method, path, length=0, headers=None, *, is_signed=True):
    headers = {"Content-Length": str(length), "Content-MD5": "A" * 22 + "=="} | (headers or {})
    if is_signed:
        headers = wire.sign(bucket.server, method, path, headers=headers)
    lines = [f"{method} {path} HTTP/1.1", f"Host: 127.0.0.1:{bucket.server.port}"]
    return "\r\n".join([*lines, *(f"{name}: {value}" for name, value in headers.items()), "", ""]).encode()


@contextlib.contextmanager
def crowd(bucket, requests):
    """Yields the outcomes so far, by how many connections have had each. None reads more than its first bytes."""
    outcomes = collections.Counter()
    with contextlib.ExitStack() as stack, selectors.DefaultSelector() as selector:

        def listen():
            for entry, _ in selector.select(0):
                text = entry.fileobj.recv(2000).decode(errors="replace")
                outcomes[" ".join([text[9:12], *re.findall("<Code>(.*)</Code>", text)])] += 1
                selector.unregister(entry.fileobj)
            return outcomes

        for number in range(CROWD):
            connection = stack.enter_context(socket.socket())
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 * KIB)
            connection.connect(("127.0.0.1", bucket.server.port))
            connection.sendall(requests[number % len(requests)])
            selector.register(connection, selectors.EVENT_READ)
        yield listen
        bucket.put("small", b"small")
        assert bucket.read("small") == b"small"
        assert bucket.server.is_ready()
    wait_until(lambda: open_files(bucket.server) < 100, "the crowd has gone")
    assert wire.send_signed(bucket.server, "GET", f"/{bucket.name}/large").status == 200
    assert peak_mib(bucket.server) < 512


def test_idle_connections_and_unfinished_heads_block_nobody(bucket):
    with crowd(bucket, [b"", b"GET / HTTP/1.1\r\nPadding: " + b"x" * 30_000]) as outcomes:
        wait_until(lambda: has_read_all_input(bucket.server), "the server has read all that was sent")
        assert outcomes() == {}


def test_stalled_uploads_past_the_limit_are_told_to_slow_down(bucket):
    upload = head(bucket, "PUT", f"/{bucket.name}/stalled", GIB)
    with crowd(bucket, [upload + bytes(60 * KIB), upload + bytes(200 * KIB)]) as outcomes:
        wait_until(lambda: outcomes().total() >= CROWD - TRANSFERS, "they are answered")
        assert outcomes() == {"503 SlowDown": CROWD - TRANSFERS}


def test_stalled_downloads_past_the_limit_are_told_to_slow_down(bucket):
    with crowd(bucket, [head(bucket, "GET", f"/{bucket.name}/large")]) as outcomes:
        wait_until(lambda: outcomes().total() == CROWD, "all are answered")
        assert outcomes() == {"200": TRANSFERS, "503 SlowDown": CROWD - TRANSFERS}


def test_unfinished_documents_of_users_and_strangers_share_fixed_room(bucket):
    deletion = head(bucket, "POST", f"/{bucket.name}?delete", 120 * KIB)
    call = head(bucket, "POST", "/_stowd/admin/v1/user/list", 120 * KIB, is_signed=False)
    kind = {"Content-Type": "multipart/form-data; boundary=b"}
    form = head(bucket, "POST", f"/{bucket.name}", MIB, kind, is_signed=False)
    with crowd(bucket, [start + bytes(110 * KIB) for start in (deletion, call, form)]) as outcomes:
        wait_until(lambda: outcomes().total() >= CROWD - TRANSFERS - STRANGERS, "the others are answered")
        assert outcomes() == {"503 SlowDown": CROWD - TRANSFERS - STRANGERS}


def test_requests_past_each_limit_are_told_which(bucket):
    root, key = f"/{bucket.name}", f"/{bucket.name}/key"
    refusals = {
        "400 KeyTooLongError": head(bucket, "PUT", key + "k" * 1024),
        "400 EntityTooLarge": head(bucket, "PUT", key, 5 * GIB + 1),
        "400 MetadataTooLarge": head(bucket, "PUT", key, headers={"x-amz-meta-a": "a" * 2 * KIB}),
        "400 MaxMessageLengthExceeded": head(bucket, "POST", f"{root}?delete", 8 * MIB + 1),
        "400 RequestHeaderSectionTooLarge": head(bucket, "GET", key, headers={"Referer": "r" * 5 * KIB}),
        "400 InvalidTag": head(bucket, "PUT", key, headers={"x-amz-tagging": "&".join(f"{n}=" for n in range(11))}),
        "400 InvalidArgument": head(bucket, "GET", f"{root}/large?partNumber=10001"),
        "431": head(bucket, "GET", key, headers={"Padding": "x" * 32 * KIB}),
    }
    with crowd(bucket, list(refusals.values())) as outcomes:
        wait_until(lambda: outcomes().total() == CROWD, "all are answered")
        assert outcomes() == dict.fromkeys(refusals, CROWD // len(refusals))

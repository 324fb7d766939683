"""Measure replication between two stowd servers and between two MinIO servers, and print a Markdown table.

One pair runs at a time, on loopback, with fresh data folders. Arrival is judged by asking the destination, never by
what the source reports. The order alternates from round to round, and each figure is a median.
"""

import argparse
import contextlib
import hashlib
import os
import selectors
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import xml.etree.ElementTree as ET
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import astuple, dataclass
from pathlib import Path
from urllib.parse import quote

import rig
import signing
from signing import Client

BUCKET = "copied"
BODY = os.urandom(4096)
CONNECTIONS = 32
# Listing is slow enough to hold up what it watches, so the last writes are watched one by one first.
WATCHED = 2 * CONNECTIONS
LONE_WRITES = 31
PATIENCE_SECONDS = 900
VERSIONING = b"<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>"
RULE = (
    "<ReplicationConfiguration><Role></Role><Rule><Status>Enabled</Status><Priority>1</Priority><Filter/>"
    "<DeleteMarkerReplication><Status>Enabled</Status></DeleteMarkerReplication>"
    f"<Destination><Bucket>arn:stowd:replication::far:{BUCKET}</Bucket></Destination></Rule></ReplicationConfiguration>"
).encode()

# The URLs of a source and its destination.
Pair = tuple[str, str]


@dataclass(frozen=True)
class Sample:
    written_seconds: float
    arrived_seconds: float
    lag_ms: float


def make_buckets(*urls: str) -> None:
    for url in urls:
        with Client(url) as client:
            client.call("PUT", f"/{BUCKET}")
            client.call("PUT", f"/{BUCKET}?versioning=", VERSIONING)


@contextlib.contextmanager
def stowd_pair(stowd: Path) -> Iterator[Pair]:
    with rig.running(rig.stowd_server(stowd)) as (destination, _):
        far = {"endpoint": destination, "accessKey": rig.USER, "secretKey": rig.PASSWORD}
        with rig.running(rig.stowd_server(stowd, config={"remoteTargets": {"far": far}})) as (source, _):
            make_buckets(source, destination)
            with Client(source) as client:
                client.call("PUT", f"/{BUCKET}?replication=", RULE)
            yield source, destination


@contextlib.contextmanager
def minio_pair(minio: Path, mc: Path) -> Iterator[Pair]:
    server = rig.minio_server(minio, 1)
    with rig.running(server) as (destination, _), rig.running(server) as (source, _):
        make_buckets(source, destination)
        near, far = (url.replace("://", f"://{rig.USER}:{rig.PASSWORD}@") for url in (source, destination))
        settings = rig.environment({"MC_HOST_near": near, "MC_HOST_far": far, "MC_UPDATE": "off"})
        with tempfile.TemporaryDirectory(dir=rig.SCRATCH) as folder:
            add = ["replicate", "add", f"near/{BUCKET}", "--remote-bucket", f"far/{BUCKET}", "--priority", "1"]
            done = subprocess.run([mc, "-C", folder, *add], env=settings, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise rig.BenchError(f"mc replicate add failed:\n{done.stderr.replace(rig.PASSWORD, '[password]')}")
        yield source, destination


def put_request(url: str, key: str) -> bytes:
    signed = signing.headers(url, "PUT", f"/{BUCKET}/{key}") | {"content-length": str(len(BODY))}
    lines = [f"PUT /{BUCKET}/{key} HTTP/1.1", *(f"{name}: {value}" for name, value in signed.items()), "", ""]
    return "\r\n".join(lines).encode() + BODY


def send_all(url: str, requests: Sequence[bytes]) -> None:
    """The requests were signed beforehand, so that the load takes little of the cores that the servers need."""
    waiting, unanswered = iter(requests), len(requests)
    with selectors.DefaultSelector() as selector, contextlib.ExitStack() as stack:
        for _ in range(min(CONNECTIONS, unanswered)):
            connection = stack.enter_context(socket.create_connection((rig.HOST, int(url.rpartition(":")[2]))))
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            selector.register(connection, selectors.EVENT_READ, (connection, bytearray()))
            connection.sendall(next(waiting))
        while unanswered:
            if not (ready := selector.select(PATIENCE_SECONDS)):
                raise rig.BenchError("the source has stopped answering")
            for entry, _ in ready:
                connection, answer = entry.data
                answer += (received := connection.recv(4096))
                if received and b"\r\n\r\n" not in answer:
                    continue
                if not answer.startswith(b"HTTP/1.1 200"):
                    raise rig.BenchError(f"a PUT failed: {bytes(answer[:500])!r}")
                answer.clear()
                unanswered -= 1
                connection.sendall(next(waiting, b""))


def wait_for(destination: Client, keys: Sequence[str], pause: float) -> float:
    """Return the time at which all have been seen."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    for key in keys:
        while destination.send("HEAD", f"/{BUCKET}/{key}")[0] != 200:
            if time.monotonic() > deadline:
                raise rig.BenchError(f"{key} did not reach the destination")
            time.sleep(pause)
    return time.monotonic()


def intact_keys(destination: Client) -> set[str]:
    keys: set[str] = set()
    etag, after = f'"{hashlib.md5(BODY).hexdigest()}"', ""
    while True:
        page = ET.fromstring(destination.call("GET", f"/{BUCKET}?list-type=2&start-after={quote(after, safe='')}"))
        listed = {entry.findtext("{*}Key", ""): entry.findtext("{*}ETag") for entry in page.iterfind("{*}Contents")}
        keys.update(key for key, found in listed.items() if found == etag)
        if page.findtext("{*}IsTruncated") != "true":
            return keys
        after = max(listed)


def lone_lag_ms(source: Client, destination: Client, key: str) -> float:
    time.sleep(0.1)
    source.call("PUT", f"/{BUCKET}/{key}", BODY)
    acknowledged = time.monotonic()
    return (wait_for(destination, [key], 0.001) - acknowledged) * 1000


def measure(pair: Pair, objects: int) -> Sample:
    with Client(pair[0]) as source, Client(pair[1]) as destination:
        lag = statistics.median(lone_lag_ms(source, destination, f"lone/{number}") for number in range(LONE_WRITES))
    # Keys in ascending order would flatter an index.
    keys = [f"put/{number * 0x9E3779B97F4A7C15 % 2**64:016x}" for number in range(objects)]
    requests = [put_request(pair[0], key) for key in keys]
    os.sync()
    started = time.monotonic()
    send_all(pair[0], requests)
    written = time.monotonic()
    with Client(pair[1]) as destination:
        arrived = wait_for(destination, keys[-WATCHED:], 0.01)
        # What arrives during a listing is not timed, which favours the server that lists more slowly.
        if missing := set(keys) - intact_keys(destination):
            arrived = wait_for(destination, sorted(missing), 0.01)
            if missing - intact_keys(destination):
                raise rig.BenchError("an object arrived with the wrong ETag")
    return Sample(written - started, arrived - started, lag)


def table(samples: dict[str, list[Sample]], objects: int) -> str:
    ours, peer = (map(statistics.median, zip(*map(astuple, each), strict=True)) for each in samples.values())
    titles = [f"{objects:,} objects of 4 KiB written, s", "All at the other site, s", "Median lag of a lone write, ms"]
    lines = []
    for title, mine, theirs in zip(titles, ours, peer, strict=True):
        lines.append([title, f"{mine:.2f}", f"{theirs:.2f}", f"{theirs / mine:.2f}"])
    return rig.markdown(["Measure", *samples, "Ratio"], lines)


def main(arguments: argparse.Namespace) -> None:
    if min(arguments.objects, arguments.rounds) < 1:
        raise rig.BenchError("--objects and --rounds must be above zero")
    minio, mc = arguments.minio or rig.install("minio-server"), arguments.mc or rig.install("minio-client")
    pairs: dict[str, Callable[[], AbstractContextManager[Pair]]] = {
        "stowd": lambda: stowd_pair(arguments.stowd),
        "MinIO": lambda: minio_pair(minio, mc),
    }
    samples: dict[str, list[Sample]] = {name: [] for name in pairs}
    for number in range(1, arguments.rounds + 1):
        for name in pairs if number % 2 else reversed(pairs):
            with pairs[name]() as pair:
                samples[name].append(sample := measure(pair, arguments.objects))
            figures = f"{sample.arrived_seconds:.2f} s, lag {sample.lag_ms:.1f} ms"
            print(f"round {number}/{arguments.rounds}  {name:6} {figures}", file=sys.stderr)
    print(f"\nReplication between two servers:\n\n{table(samples, arguments.objects)}\n")
    print(f"Times count from the first PUT, with {CONNECTIONS} connections; the lag counts from a PUT's answer.")
    print("The aims are a ratio of 5 for the whole copy, and a lag under 50 ms.")


if __name__ == "__main__":
    parser = rig.command_line(__doc__)
    for program in ("minio", "mc"):
        parser.add_argument(f"--{program}", type=rig.executable, metavar="PATH", help="default: conda-forge's")
    parser.add_argument("--objects", type=int, default=20_000, metavar="N", help="default: %(default)s")
    parser.add_argument("--rounds", type=int, default=3, metavar="N", help="default: %(default)s")
    rig.run(main, parser.parse_args())

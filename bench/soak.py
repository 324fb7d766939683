"""Run a mixed load with events, replication and lifecycle on, and fail on a 5xx, on growth, or on space that stays."""

import argparse
import collections
import contextlib
import http.server
import os
import random
import re
import statistics
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import background
import event_cost
import replication
import rig
from rig import figure
from signing import Client

PLAIN, AGED, COPIED = "plain", background.AGED, replication.BUCKET
WRITERS, KEYS = 8, 400
SIZES = {100: 30, 4096: 40, 60_000: 15, 200_000: 12, 2 << 20: 3}
NOISE = os.urandom(4 << 20)
# The first third warms caches up. The last may be this much above the second.
GROWTH = 1.15
# The index keeps files of a fixed size, and a month of tombstones for replication.
LEFT_MIB = 128
DELETES = b"<DeleteReplication><Status>Enabled</Status></DeleteReplication></Rule>"


class Hook(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    events = 0

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        Hook.events += 1
        self.send_response_only(204)
        self.end_headers()


@contextlib.contextmanager
def webhook() -> Iterator[str]:
    with http.server.ThreadingHTTPServer((rig.HOST, 0), Hook) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://{rig.HOST}:{server.server_address[1]}/"
        server.shutdown()


def texts(name: str, document: bytes) -> list[str]:
    return re.findall(f"<{name}>(.*?)</{name}>", document.decode())


class Writer:
    """It has keys of its own, so it knows what each read must return."""

    def __init__(self, client: Client, number: int) -> None:
        self.client, self.number, self.random = client, number, random.Random(number)
        self.bodies: dict[str, slice] = {}
        self.statuses: collections.Counter[int] = collections.Counter()

    def send(self, method: str, target: str, body: bytes = b"") -> bytes:
        status, answer = self.client.send(method, target, body)
        self.statuses[status] += 1
        return answer

    def put(self, path: str, is_in_parts: bool) -> None:
        start, (size,) = self.random.randrange(1 << 20), self.random.choices(list(SIZES), list(SIZES.values()))
        self.bodies[path] = span = slice(start, start + size)
        if not is_in_parts:
            self.send("PUT", path, NOISE[span])
            return
        upload = f"uploadId={texts('UploadId', self.send('POST', f'{path}?uploads='))[0]}"
        self.send("PUT", f"{path}?partNumber=1&{upload}", NOISE[span])
        part = f"<PartNumber>1</PartNumber><ETag>{texts('ETag', self.send('GET', f'{path}?{upload}'))[0]}</ETag>"
        listed = f"<CompleteMultipartUpload><Part>{part}</Part></CompleteMultipartUpload>"
        self.send("POST", f"{path}?{upload}", listed.encode())

    def delete(self, path: str) -> None:
        _, bucket, key = path.split("/")
        for version in texts("VersionId", self.send("GET", f"/{bucket}?prefix={key}&versions=")):
            self.send("DELETE", f"{path}?versionId={version}")
        self.bodies.pop(path, None)

    def step(self) -> None:
        bucket = self.random.choice([PLAIN, PLAIN, COPIED])
        path, draw = f"/{bucket}/{self.number}-{self.random.randrange(KEYS):04}", self.random.random()
        if draw < 0.05:
            self.send("PUT", f"/{AGED}/{self.random.getrandbits(64):x}", NOISE[: self.random.choice([100, 100_000])])
        elif draw < 0.08:
            self.send("GET", f"/{bucket}?list-type=2&max-keys=100&prefix={self.number}")
        elif draw < 0.2:
            self.delete(path)
        elif draw < 0.5 or path not in self.bodies:
            self.put(path, self.random.random() < 0.05)
        elif self.send("GET", path) != NOISE[self.bodies[path]]:
            raise rig.BenchError(f"{path} does not hold what was written")


def load(url: str, number: int, pause: float, stop: threading.Event) -> collections.Counter[int]:
    """Afterwards it deletes all that it has written."""
    with Client(url) as client:
        writer = Writer(client, number)
        while not stop.wait(pause):
            writer.step()
        for path in list(writer.bodies):
            writer.delete(path)
    return writer.statuses


def used_mib(folder: Path) -> float:
    blocks = 0
    for path in folder.rglob("*"):
        with contextlib.suppress(FileNotFoundError):
            blocks += 0 if path.name == "ballast" else path.stat().st_blocks
    return blocks / 2048


def watch(process: int, data: Path, seconds: float) -> list[list[float]]:
    """The medians of memory, open files and space in each third of the time."""
    thirds = []
    for _ in range(3):
        samples = []
        for _ in range(40):
            time.sleep(seconds / 120)
            samples.append((rig.private_mib(process), len(list(Path(f"/proc/{process}/fd").iterdir()))))
        thirds.append([*map(statistics.median, zip(*samples, strict=True)), used_mib(data)])
        print("so far:", *map(figure, thirds[-1]), file=sys.stderr)
    return thirds


def main(arguments: argparse.Namespace) -> None:
    stowd, stop = arguments.stowd, threading.Event()
    with webhook() as hook, rig.running(rig.stowd_server(stowd)) as (far, _), rig.scratch_folder("soak") as folder:
        config = {
            "remoteTargets": {"far": {"endpoint": far, "accessKey": rig.USER, "secretKey": rig.PASSWORD}},
            "notify": {"webhook": {"1": {"enable": True, "endpoint": hook}}},
            "events": {"retention": "1m"},
            "provision": {"buckets": {PLAIN: {}, AGED: {}}},
        }
        with rig.running_in(folder, rig.stowd_server(stowd, config=config)) as (url, process):
            replication.make_buckets(url, far)
            with Client(url) as client:
                client.call("PUT", f"/{AGED}?lifecycle=", background.EXPIRY)
                client.call("PUT", f"/{COPIED}?replication=", replication.RULE.replace(b"</Rule>", DELETES))
                for bucket in (PLAIN, AGED, COPIED):
                    client.call("PUT", f"/{bucket}?notification=", event_cost.RULE)
            with ThreadPoolExecutor(WRITERS) as threads:
                loads = [threads.submit(load, url, number, arguments.pause, stop) for number in range(WRITERS)]
                try:
                    thirds = watch(process, folder / "data", arguments.minutes * 60)
                finally:
                    stop.set()
            statuses: collections.Counter[int] = sum((each.result() for each in loads), collections.Counter())
            rig.wait_until(lambda: not rig.objects_in(stowd, far, COPIED), "the target has kept deleted versions", 300)
            rig.wait_until(lambda: not rig.admin(stowd, url, "events")[0]["backlog"], "events are still owed", 300)
            rig.wait_until(lambda: not any(folder.glob("data/blobs/*/*")), "blobs are left", 300)
            rig.wait_until(lambda: used_mib(folder / "data") < LEFT_MIB, "the index has not shrunk", 300, 1)
            time.sleep(10)
            left = used_mib(folder / "data")

    rows = [[f"Third {number}", *map(figure, third)] for number, third in enumerate(thirds, 1)]
    print(rig.markdown(["", "Private MiB", "Open files", "MiB on the drive"], rows))
    print(f"\nReplies: {dict(statuses)}. Events: {Hook.events:,}. After deleting everything: {figure(left)} MiB.")
    if max(statuses) >= 300:
        raise rig.BenchError("some requests failed")
    if any(last > GROWTH * second for second, last in zip(thirds[1][:2], thirds[2][:2], strict=True)):
        raise rig.BenchError("memory or open files have grown")


if __name__ == "__main__":
    parser = rig.command_line(__doc__)
    parser.add_argument("--minutes", type=float, default=30, metavar="N", help="default: %(default)s")
    parser.add_argument("--pause", type=float, default=0.01, metavar="SECONDS", help="of each writer between requests")
    rig.run(main, parser.parse_args())

"""Measure 4 KiB GETs before and while a scrub, lifecycle and replication each work off a backlog. Needs Linux."""

import argparse
import os
import statistics
import sys
import time
from dataclasses import astuple, dataclass, field
from pathlib import Path

import replication
import rig
import sampling
from contenders import Site
from rig import Row, figure
from signing import Client

HOT, AGED, COPIED = "hot", "aged", replication.BUCKET
READS = Row("get-4k", "", "get", "4KiB", 32)
SLOWEST_RATE = 100
EXPIRY = (
    b"<LifecycleConfiguration><Rule><Status>Enabled</Status><Filter/>"
    b"<Expiration><Date>2020-01-01T00:00:00Z</Date></Expiration></Rule></LifecycleConfiguration>"
)
EXISTING = b"<ExistingObjectReplication><Status>Enabled</Status></ExistingObjectReplication>"


@dataclass(frozen=True)
class Round:
    quiet_rate: float
    quiet_p99_ms: float
    busy_rate: float
    busy_p99_ms: float
    # Objects a second.
    scrubbed: float
    expired: float
    replicated: float


def give_way(process: int) -> None:
    """A real target has cores of its own. Threads that it starts later inherit this."""
    for thread in Path(f"/proc/{process}/task").iterdir():
        os.sched_setscheduler(int(thread.name), os.SCHED_IDLE, os.sched_param(0))


@dataclass
class Backlog:
    stowd: Path
    url: str
    far: str
    objects: int
    # The time, and the objects that were scrubbed, expired and replicated by then.
    looks: list[tuple[float, int, int, int]] = field(default_factory=list)

    def expired(self) -> int:
        return self.objects - rig.objects_in(self.stowd, self.url, AGED)

    def start(self) -> None:
        with Client(self.url) as client:
            client.call("PUT", f"/{AGED}?lifecycle=", EXPIRY)
            rig.wait_until(self.expired, "lifecycle has expired nothing")
            client.call("PUT", f"/{COPIED}?replication=", replication.RULE.replace(b"</Rule>", EXISTING + b"</Rule>"))
        rig.admin(self.stowd, self.url, "scrub")
        self.look()

    def look(self) -> None:
        scrub = rig.admin(self.stowd, self.url, "scrub --status")
        done = self.expired(), rig.objects_in(self.stowd, self.far, COPIED)
        if scrub["state"] != "running" or self.objects in done:
            raise rig.BenchError("some work ended before the reads did: raise --objects, or lower --duration")
        self.looks.append((time.monotonic(), scrub["checked"], *done))

    def rates(self) -> list[float]:
        seconds, *counts = (after - before for before, after in zip(*self.looks, strict=True))
        if min(counts) < SLOWEST_RATE * seconds:
            raise rig.BenchError(f"some work nearly stood still: {counts} were scrubbed, expired and replicated")
        return [count / seconds for count in counts]


def run_round(stowd: Path, objects: int, seconds: float) -> Round:
    with rig.running(rig.stowd_server(stowd)) as (far, target), rig.scratch_folder("busy") as folder:
        give_way(target)
        targets = {"far": {"endpoint": far, "accessKey": rig.USER, "secretKey": rig.PASSWORD}}
        config = {"remoteTargets": targets, "provision": {"buckets": {HOT: {}, AGED: {}}}}
        with rig.running_in(folder, rig.stowd_server(stowd, config=config)) as (url, process):
            replication.make_buckets(url, far)
            site, backlog = Site(url, process, folder, HOT), Backlog(stowd, url, far, objects)
            for bucket in (AGED, COPIED):
                sampling.fill(stowd, Site(url, process, folder, bucket), objects, "4KiB")
            quiet = sampling.measure(stowd, site, READS, seconds)
            busy = sampling.measure(stowd, site, READS, seconds, backlog.start)
            backlog.look()
    return Round(quiet.rate, quiet.p99_ms, busy.rate, busy.p99_ms, *backlog.rates())


def main(arguments: argparse.Namespace) -> None:
    if min(arguments.objects, arguments.rounds, arguments.duration) <= 0:
        raise rig.BenchError("--objects, --rounds and --duration must be above zero")
    rounds = []
    for number in range(1, arguments.rounds + 1):
        rounds.append(run_round(arguments.stowd, arguments.objects, arguments.duration))
        print(f"round {number}/{arguments.rounds}:", *map(figure, astuple(rounds[-1])), file=sys.stderr)
    medians = [figure(statistics.median(column)) for column in zip(*map(astuple, rounds), strict=True)]
    titles = ["The server is", "GETs a second", "p99 ms", "Scrubbed a second", "Expired", "Replicated"]
    print(rig.markdown(titles, [["Quiet", *medians[:2], "", "", ""], ["Catching up", *medians[2:]]]))


if __name__ == "__main__":
    parser = rig.command_line(__doc__)
    parser.add_argument("--objects", type=int, default=100_000, metavar="N", help="of each backlog")
    parser.add_argument("--rounds", type=int, default=3, metavar="N", help="default: %(default)s")
    parser.add_argument("--duration", type=float, default=5, metavar="SECONDS", help="default: %(default)s")
    rig.run(main, parser.parse_args())

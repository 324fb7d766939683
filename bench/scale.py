"""Measure what stowd costs when idle, and how that and each request change as one bucket grows. Needs Linux."""

import argparse
import contextlib
import os
import signal
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import rig
import sampling
from contenders import Site
from rig import Row, figure

BUCKET = "large"
IDLE_SECONDS = 10
SECONDS = 3
# Small bodies, so that the rows of the index are what grows. Many connections fill it sooner.
SIZE, CONNECTIONS = "16", 128
# Below the most that one run of `stowd bench` prepares.
MOST_IN_ONE_SET = 4_000_000


@contextlib.contextmanager
def serving(stowd: Path, folder: Path) -> Iterator[tuple[Site, float]]:
    """Yields the server, and the seconds that it took to become ready."""
    began = time.monotonic()
    with rig.running_in(folder, rig.stowd_server(stowd, config={"provision": {"buckets": {BUCKET: {}}}})) as found:
        yield Site(*found, folder, BUCKET), time.monotonic() - began


def idle(stowd: Path) -> None:
    with rig.scratch_folder("idle") as folder, serving(stowd, folder) as (site, ready):
        before = rig.cpu_seconds(site.process)
        time.sleep(IDLE_SECONDS)
        cpu, memory = (rig.cpu_seconds(site.process) - before) / IDLE_SECONDS, rig.private_mib(site.process)
    print(f"An empty store is ready in {ready * 1000:.0f} ms, and idles at {memory:.1f} MiB and {cpu:.1%} of a core.\n")


def peak_mib(process: int) -> float:
    return next(int(line.split()[1]) for line in rig.proc_lines(f"{process}/status") if "VmHWM" in line) / 1024


def grow(stowd: Path, site: Site, objects: int) -> list[float]:
    """Add this many objects. Then return the CPU time of a GET, a list page, a PUT and a cold GET, and its rate."""
    share = min(objects * 2 // 5, MOST_IN_ONE_SET)
    sets = [("get", share), ("list", share), ("get", share // 2)]
    for start in range(sum(count for _, count in sets), objects, MOST_IN_ONE_SET):
        sampling.fill(stowd, site, min(objects - start, MOST_IN_ONE_SET), SIZE)
    loads = [*((workload, f"--objects {count}") for workload, count in sets), ("put", "")]
    rows = [Row(workload, "", workload, SIZE, CONNECTIONS, flags) for workload, flags in loads]
    with contextlib.ExitStack() as stack:
        get, listing, cold_get, put = (
            stack.enter_context(sampling.prepared(stowd, site, row, SECONDS)) for row in rows
        )
        cold = cold_get.measure(lambda: sampling.forget_cached(site.folder))
        warm = [generator.measure(lambda: sampling.cache(site.folder)) for generator in (get, listing, put)]
    return [*(sample.cpu_us for sample in warm), cold.cpu_us, cold.rate]


def main(arguments: argparse.Namespace) -> None:
    idle(arguments.stowd)
    lines, held = [], 0
    with rig.scratch_folder("scale") as folder:
        for objects in sorted(set(arguments.objects)):
            print(f"filling to {objects:,} objects", file=sys.stderr)
            with serving(arguments.stowd, folder) as (site, _):
                costs, memory = grow(arguments.stowd, site, objects - held), peak_mib(site.process)
                os.kill(site.process, signal.SIGKILL)
            with serving(arguments.stowd, folder) as (_, ready):
                lines.append([f"{objects:,}", *map(figure, costs), figure(memory), f"{ready:.2f}"])
            held = objects
    requests = ["GET, µs", "List page, µs", "PUT, µs", "Cold GET, µs", "Cold GETs a second"]
    titles = ["Objects", *requests, "Peak resident MiB", "Ready after `kill -9`, s"]
    print(rig.markdown(titles, lines, labels=0))


if __name__ == "__main__":
    parser = rig.command_line(__doc__)
    sizes = [100_000, 10_000_000]
    parser.add_argument("--objects", nargs="+", type=int, default=sizes, metavar="N", help="default: %(default)s")
    rig.run(main, parser.parse_args())

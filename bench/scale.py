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
    """Add this many objects, and return the CPU time of a GET, a list page and a PUT. Reads go to the new ones."""
    share = min(objects // 2, MOST_IN_ONE_SET)
    for start in range(2 * share, objects, MOST_IN_ONE_SET):
        flags = f"--objects {min(objects - start, MOST_IN_ONE_SET)}"
        sampling.measure(stowd, site, Row("fill", "", "head", SIZE, CONNECTIONS, flags), 0.1)
    loads = {"get": f"--objects {share}", "list": f"--objects {share}", "put": ""}
    rows = [Row(workload, "", workload, SIZE, CONNECTIONS, flags) for workload, flags in loads.items()]
    return [sampling.measure(stowd, site, row, SECONDS).cpu_us for row in rows]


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
    titles = ["Objects", "GET, µs", "List page, µs", "PUT, µs", "Peak resident MiB", "Ready after `kill -9`, s"]
    print(rig.markdown(titles, lines, labels=0))


if __name__ == "__main__":
    parser = rig.command_line(__doc__)
    sizes = [100_000, 10_000_000]
    parser.add_argument("--objects", nargs="+", type=int, default=sizes, metavar="N", help="default: %(default)s")
    rig.run(main, parser.parse_args())

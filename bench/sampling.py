"""Measures one row on one server."""

import contextlib
import json
import os
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import contenders
import rig
from contenders import Site
from rig import Row

# A row that ends when its objects are used up gets this long for them.
UNHURRIED_SECONDS = 120
SETTLE_SECONDS = 5
GLANCE_SECONDS = 0.2


@dataclass(frozen=True)
class Sample:
    rate: float
    p99_ms: float
    # The server's, for one request.
    cpu_us: float
    # The share of one core that the load generator took. It has one thread for every two cores.
    generator_load: float


def settle(process: int) -> None:
    """One row should not pay for the writes of the row before."""
    deadline = time.monotonic() + SETTLE_SECONDS
    while time.monotonic() < deadline:
        before = rig.cpu_seconds(process)
        time.sleep(GLANCE_SECONDS)
        if rig.cpu_seconds(process) - before < GLANCE_SECONDS / 8:
            break
    os.sync()


def forget_cached(folder: Path) -> None:
    """Drop a server's files from the page cache. Needs Linux."""
    for path in folder.rglob("*"):
        with contextlib.suppress(FileNotFoundError):
            if path.is_file():
                with path.open("rb") as file:
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def measure(stowd: Path, site: Site, row: Row, seconds: float, begin: Callable[[], object] = lambda: None) -> Sample:
    """`begin` is called when the server has settled, just before the clock starts."""
    is_cold = "--once" in row.flags
    seconds = UNHURRIED_SECONDS if is_cold or row.workload == "delete" else seconds
    load = f"bench {row.workload} --size {row.size} --connections {row.connections} --duration {seconds} {row.flags}"
    # Servers clean up after deletions when they see fit, which would be during a later row.
    place = ["--bucket", site.bucket, "--keep"] if site.bucket else []
    command = [str(stowd), *load.split(), *place, "--paced", "--json"]
    settings, pipe = rig.environment(contenders.credentials(site)), subprocess.PIPE
    with subprocess.Popen(command, env=settings, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as generator:
        assert generator.stderr
        readings: list[tuple[float, float]] = []
        for mark in ("prepared\n", "measured\n"):
            if (said := generator.stderr.readline()) != mark:
                break
            if not readings:
                settle(site.process)
                if is_cold:
                    forget_cached(site.folder)
                begin()
            readings.append((rig.cpu_seconds(site.process), rig.cpu_seconds(generator.pid)))
            print(file=generator.stdin, flush=True)
        output, complaint = generator.communicate()
    if generator.returncode != 0:
        raise rig.BenchError(f"stowd {load} failed:\n{said}{complaint.strip()}")
    report = json.loads(output)
    server, client = (after - before for before, after in zip(*readings, strict=True))
    total = report["total"]
    return Sample(
        total["requestsPerSecond"],
        total["latencyMs"]["p99"],
        server / total["requests"] * 1e6,
        client / report["seconds"],
    )

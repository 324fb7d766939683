"""Measures one row on one server."""

import contextlib
import json
import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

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


def files_in(folder: Path, visit: Callable[[BinaryIO], object]) -> None:
    for path in folder.rglob("*"):
        with contextlib.suppress(FileNotFoundError):
            if path.is_file():
                with path.open("rb") as file:
                    visit(file)


def forget_cached(folder: Path) -> None:
    """Drop a server's files from the page cache. Needs Linux."""
    files_in(folder, lambda file: os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED))


def cache(folder: Path) -> None:
    """Read a server's files into the page cache."""
    with Path(os.devnull).open("wb") as nowhere:
        files_in(folder, lambda file: shutil.copyfileobj(file, nowhere))


@dataclass
class Generator:
    """One that has written the objects that it needs, and waits."""

    process: subprocess.Popen[str]
    site: Site

    def expect(self, mark: str) -> None:
        assert self.process.stderr
        if (said := self.process.stderr.readline()) != f"{mark}\n":
            self.finish(said)
            raise rig.BenchError(f"the load generator never said {mark}")

    def finish(self, said: str = "") -> str:
        output, complaint = self.process.communicate()
        if self.process.returncode != 0:
            raise rig.BenchError(f"{self.process.args!r} failed:\n{said}{complaint.strip()}")
        return output

    def go_on(self) -> tuple[float, float]:
        """Returns the CPU time of the server and its own, until now."""
        reading = rig.cpu_seconds(self.site.process), rig.cpu_seconds(self.process.pid)
        print(file=self.process.stdin, flush=True)
        return reading

    def measure(self, begin: Callable[[], object]) -> Sample:
        """`begin` is called when the server has settled, just before the clock starts."""
        settle(self.site.process)
        begin()
        start = self.go_on()
        self.expect("measured")
        server, client = (after - before for before, after in zip(start, self.go_on(), strict=True))
        report = json.loads(self.finish())
        total = report["total"]
        return Sample(
            total["requestsPerSecond"],
            total["latencyMs"]["p99"],
            server / total["requests"] * 1e6,
            client / report["seconds"],
        )


@contextlib.contextmanager
def prepared(stowd: Path, site: Site, row: Row, seconds: float) -> Iterator[Generator]:
    load = f"bench {row.workload} --size {row.size} --connections {row.connections} --duration {seconds} {row.flags}"
    # Servers clean up after deletions when they see fit, which would be during a later row.
    place = ["--bucket", site.bucket, "--keep"] if site.bucket else []
    command = [str(stowd), *load.split(), *place, "--paced", "--json"]
    settings, pipe = rig.environment(contenders.credentials(site)), subprocess.PIPE
    with subprocess.Popen(command, env=settings, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as process:
        generator = Generator(process, site)
        generator.expect("prepared")
        yield generator


def measure(stowd: Path, site: Site, row: Row, seconds: float, begin: Callable[[], object] = lambda: None) -> Sample:
    is_cold = "--once" in row.flags
    seconds = UNHURRIED_SECONDS if is_cold or row.workload == "delete" else seconds

    def start() -> None:
        if is_cold:
            forget_cached(site.folder)
        begin()

    with prepared(stowd, site, row, seconds) as generator:
        return generator.measure(start)


def fill(stowd: Path, site: Site, objects: int, size: str) -> None:
    """The generator writes the objects that a row reads, and this row hardly reads them."""
    measure(stowd, site, Row("fill", "", "head", size, 128, f"--objects {objects}"), 0.1)

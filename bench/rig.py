"""What every benchmark stands on: starting servers on loopback, loading them, and reading the machine."""

from __future__ import annotations

import argparse
import contextlib
import functools
import http.client
import json
import os
import platform
import secrets
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
SCRATCH = ROOT / "target" / "bench"
HOST = "127.0.0.1"
USER = "bench"
PASSWORD = secrets.token_hex(16)
START_SECONDS = 60
STOP_SECONDS = 15
PARITY = "EC:2"


class BenchError(Exception):
    """A failure that needs no traceback."""


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    workload: str
    size: str
    connections: int
    # Further flags of `stowd bench`.
    flags: str = ""


@dataclass(frozen=True)
class Server:
    name: str
    binary: Path
    # Takes a folder of the server's own, and HOST:PORT.
    arguments: Callable[[Path, str], list[str]]
    environment: dict[str, str]
    ready_path: str


def stowd_arguments(folder: Path, address: str, drives: int, config: Mapping[str, object]) -> list[str]:
    if drives > 1:
        pools = {"default": {"drives": [f"d{{1...{drives}}}"]}}
        config = {**config, "pools": pools, "storageclass": {"standard": PARITY}}
    (folder / "stowd.json").write_text(json.dumps({"version": "34", **config}))
    return ["serve", "--data", str(folder / "data"), "--address", address, "--config", str(folder / "stowd.json")]


def stowd_server(binary: Path, drives: int = 1, config: Mapping[str, object] | None = None) -> Server:
    return Server(
        "stowd",
        binary,
        lambda folder, address: stowd_arguments(folder, address, drives, config or {}),
        {"STOWD_ROOT_USER": USER, "STOWD_ROOT_PASSWORD": PASSWORD},
        "/_stowd/health/ready",
    )


def minio_server(binary: Path, drives: int) -> Server:
    data = "data" if drives == 1 else f"d{{1...{drives}}}"
    # Without the second variable, MinIO refuses drives that are folders on the system's own disk.
    pooled = {} if drives == 1 else {"MINIO_STORAGE_CLASS_STANDARD": PARITY, "MINIO_CI_CD": "1"}
    return Server(
        "MinIO",
        binary,
        # Without a folder for certificates, MinIO makes and reads one in the user's home.
        lambda folder, address: ["server", f"{folder}/{data}", "--address", address, "--certs-dir", f"{folder}/certs"],
        {
            "MINIO_ROOT_USER": USER,
            "MINIO_ROOT_PASSWORD": PASSWORD,
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_CALLHOME_ENABLE": "off",
            **pooled,
        },
        # Its "ready" route answers before it can take writes.
        "/minio/health/cluster",
    )


def install(package: str) -> Path:
    """The program of a package on conda-forge."""
    name = {"minio-server": "minio", "minio-client": "mc", "seaweedfs": "weed", "garage": "garage"}[package]
    prefix = ROOT / ".tools" / name
    binary = prefix / "bin" / name
    if not binary.exists():
        if shutil.which("micromamba") is None:
            raise BenchError(f"micromamba is needed to install {package}: install it, or pass --{name} PATH")
        command = ["micromamba", "create", "-y", "-p", str(prefix), "--override-channels", "-c", "conda-forge"]
        if subprocess.run([*command, package], stdout=sys.stderr, check=False).returncode != 0:
            raise BenchError(f"micromamba could not install {package}: see its output, or pass --{name} PATH")
    return binary


def environment(settings: dict[str, str]) -> dict[str, str]:
    """The caller's environment without anything that would configure a server or redirect the load."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "MINIO_", "STOWD_"))}
    return kept | settings


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


def is_ready(port: int, path: str, authority: Path | None = None) -> bool:
    connection = http.client.HTTPConnection(HOST, port, timeout=2)
    if authority:
        trust = ssl.create_default_context(cafile=authority)
        connection = http.client.HTTPSConnection(HOST, port, timeout=2, context=trust)
    try:
        with contextlib.closing(connection):
            connection.request("GET", path)
            return connection.getresponse().status == http.client.OK
    except (OSError, http.client.HTTPException):
        return False


def wait_until(holds: Callable[[], object], failure: str, seconds: float = START_SECONDS, pause: float = 0.05) -> None:
    deadline = time.monotonic() + seconds
    while not holds():
        if time.monotonic() > deadline:
            raise BenchError(failure)
        time.sleep(pause)


def stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(STOP_SECONDS)
    finally:
        process.kill()
        process.wait()


@contextlib.contextmanager
def scratch_folder(name: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix=f"{name}-", dir=SCRATCH) as folder:
        yield Path(folder)


@contextlib.contextmanager
def started(
    name: str, command: Sequence[str | Path], settings: dict[str, str], folder: Path, is_up: Callable[[], bool]
) -> Iterator[int]:
    """Start a program with its log in `folder`, and yield its process id once it is up; afterwards stop it."""
    log = folder / "log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, env=environment(settings), stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.STDOUT
        )
    try:
        deadline = time.monotonic() + START_SECONDS
        while not is_up():
            if process.poll() is not None or time.monotonic() > deadline:
                tail = log.read_text(errors="replace").replace(PASSWORD, "[password]")[-2000:]
                raise BenchError(f"{name} did not become ready. Its log ends:\n{tail}")
            time.sleep(0.005)
        yield process.pid
    finally:
        stop(process)


@contextlib.contextmanager
def running_in(folder: Path, server: Server, authority: Path | None = None) -> Iterator[tuple[str, int]]:
    """Start the server and yield its URL and process id; afterwards stop it. With `authority`, it speaks TLS."""
    (port,) = free_ports(1)
    command = [str(server.binary), *server.arguments(folder, f"{HOST}:{port}")]
    is_up = functools.partial(is_ready, port, server.ready_path, authority)
    with started(server.name, command, server.environment, folder, is_up) as pid:
        yield f"{'https' if authority else 'http'}://{HOST}:{port}", pid


@contextlib.contextmanager
def running(server: Server) -> Iterator[tuple[str, int]]:
    """The same, in a folder that is removed afterwards."""
    with scratch_folder(server.name) as folder, running_in(folder, server) as found:
        yield found


def command_output(stowd: Path, url: str, words: Sequence[str], user: str = USER) -> str:
    """Run one of stowd's commands against a server, and return the JSON that it prints."""
    settings = {"AWS_ENDPOINT_URL": url, "AWS_ACCESS_KEY_ID": user, "AWS_SECRET_ACCESS_KEY": PASSWORD}
    done = subprocess.run(
        [stowd, *words, "--json"], env=environment(settings), capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        raise BenchError(f"stowd {' '.join(words)} failed:\n{done.stderr.strip()}")
    return done.stdout


def bench(stowd: Path, url: str, load: Sequence[str], user: str = USER) -> Any:
    """Run `stowd bench`, and return the totals that it prints."""
    return json.loads(command_output(stowd, url, ["bench", *load], user))["total"]


def admin(stowd: Path, url: str, words: str) -> Any:
    return json.loads(command_output(stowd, url, ["admin", *words.split()]))


def objects_in(stowd: Path, url: str, bucket: str) -> int:
    """Every version counts."""
    return int(admin(stowd, url, f"quota show {bucket}")["objects"])


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}"


def markdown(titles: Sequence[str], rows: Sequence[Sequence[str]], labels: int = 1) -> str:
    """A table whose columns hold figures, but for the first `labels`."""
    rule = ["---" if column < labels else "---:" for column in range(len(titles))]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (titles, rule, *rows))


def proc_lines(name: str) -> list[str]:
    """The lines of a file in /proc, or none on a system without it."""
    path = Path("/proc", name)
    return path.read_text().splitlines() if path.exists() else []


def cpu_seconds(process: int) -> float:
    """Of a process and its children, running or ended. Needs Linux."""
    ticks = 0
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            fields = path.read_text(errors="replace").rpartition(")")[2].split()
            if str(process) in (path.parent.name, fields[1]):
                ticks += sum(map(int, fields[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def private_mib(process: int) -> float:
    """Resident memory that no file backs. Needs Linux."""
    lines = proc_lines(f"{process}/status")
    return sum(int(line.split()[1]) for line in lines if line.startswith("RssAnon:")) / 1024


def file_system(folder: Path) -> str:
    mounts = {Path(fields[1]): fields[2] for fields in map(str.split, proc_lines("mounts"))}
    resolved = folder.resolve()
    return next((mounts[path] for path in (resolved, *resolved.parents) if path in mounts), "an unknown file system")


def hardware() -> str:
    models = (line.partition(":")[2].strip() for line in proc_lines("cpuinfo") if line.startswith("model name"))
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return (
        f"{os.cpu_count()} cores of {next(models, platform.machine())}, {memory:.0f} GiB of memory, "
        f"{platform.system()} {platform.release()}, data on {file_system(SCRATCH)}"
    )


def executable(text: str) -> Path:
    path = Path(text).resolve()
    if not path.is_file() or not os.access(path, os.X_OK):
        raise argparse.ArgumentTypeError(f"{text} is not an executable file")
    return path


def command_line(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("stowd", type=executable, help="a release build of stowd")
    return parser


def run(measurement: Callable[[argparse.Namespace], None], arguments: argparse.Namespace) -> None:
    """How every benchmark starts and ends."""
    # These signals then unwind as Ctrl-C does, through the code that stops the servers.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        SCRATCH.mkdir(parents=True, exist_ok=True)
        if file_system(SCRATCH) in ("tmpfs", "ramfs"):
            raise BenchError(f"{SCRATCH} is in memory, where a durable write costs nothing: use a checkout on a disk")
        measurement(arguments)
    except (BenchError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"\nerror: {error}")
    except KeyboardInterrupt:
        sys.exit("\ninterrupted")

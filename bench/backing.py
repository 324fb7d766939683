"""What gateways stand on: PostgreSQL for the index and SeaweedFS for the pool, both on loopback."""

import contextlib
import json
import os
import secrets
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import rig
from rig import HOST, PASSWORD, USER
from signing import Client

POOL_BUCKET = "pool"
# PostgreSQL does not run as root.
UNPRIVILEGED = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"] if os.geteuid() == 0 else []
# All else is PostgreSQL's default, so every commit is synced.
SETTINGS = ["unix_socket_directories=", "shared_preload_libraries=pg_stat_statements"]


def postgres_programs() -> Path:
    debian = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    if not (initdb := shutil.which("initdb") or max(debian, default=None)):
        raise rig.BenchError("PostgreSQL is not installed: install it, or put its initdb on PATH")
    return Path(initdb).resolve().parent


def output(program: Path, *arguments: str, prefix: Sequence[str] = ()) -> str:
    command = [*prefix, str(program), *arguments]
    done = subprocess.run(command, env=rig.environment({}), cwd="/", capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise rig.BenchError(f"{program.name} failed:\n{done.stderr.replace(PASSWORD, '[password]').strip()}")
    return done.stdout.strip()


@dataclass(frozen=True)
class Database:
    programs: Path
    port: int
    process: int
    name: str = "postgres"

    def url(self, role: str = USER) -> str:
        return f"postgres://{role}:{PASSWORD}@{HOST}:{self.port}/{self.name}?sslmode=disable"

    def ask(self, statement: str) -> str:
        return output(self.programs / "psql", "-XAtc", statement, self.url())

    @contextlib.contextmanager
    def another(self) -> Iterator["Database"]:
        """An empty one on the same server. It is dropped afterwards, so that autovacuum has no work left over."""
        name = f"store_{secrets.token_hex(6)}"
        self.ask(f"CREATE DATABASE {name}")
        yield Database(self.programs, self.port, self.process, name)
        self.ask(f"DROP DATABASE {name} WITH (FORCE)")


@contextlib.contextmanager
def postgres() -> Iterator[Database]:
    programs, (port,) = postgres_programs(), rig.free_ports(1)

    def is_up() -> bool:
        probe = [str(programs / "pg_isready"), "--quiet", "-h", HOST, "-p", str(port)]
        return subprocess.run(probe, check=False).returncode == 0

    with rig.scratch_folder("PostgreSQL") as folder:
        (folder / "password").write_text(PASSWORD)
        if UNPRIVILEGED:
            shutil.chown(folder, "nobody")
            shutil.chown(folder / "password", "nobody")
        data, login = f"{folder}/data", [f"--username={USER}", f"--pwfile={folder}/password", "--auth=scram-sha-256"]
        output(programs / "initdb", "--no-sync", "--no-locale", "--encoding=UTF8", *login, data, prefix=UNPRIVILEGED)
        flags = ["-D", data, "-h", HOST, "-p", str(port), *(f"--{setting}" for setting in SETTINGS)]
        with rig.started("PostgreSQL", [*UNPRIVILEGED, programs / "postgres", *flags], {}, folder, is_up) as pid:
            yield Database(programs, port, pid)


@dataclass(frozen=True)
class Store:
    url: str
    process: int
    folder: Path
    # The address of its master.
    master: str

    def new_pool(self) -> dict[str, str]:
        place = f"s3://{POOL_BUCKET}/{secrets.token_hex(4)}"
        return {"url": place, "endpoint": self.url, "accessKey": USER, "secretKey": PASSWORD}


@contextlib.contextmanager
def seaweed(weed: Path) -> Iterator[Store]:
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(names, rig.free_ports(len(names)), strict=True))
    url = f"http://{HOST}:{ports['s3.port']}"

    def is_writable() -> bool:
        with contextlib.suppress(OSError), Client(url) as client:
            client.send("PUT", f"/{POOL_BUCKET}")
            return client.send("PUT", f"/{POOL_BUCKET}/ready", b"yes")[0] == 200
        return False

    with rig.scratch_folder("SeaweedFS") as folder, contextlib.ExitStack() as stack:
        # It makes a socket file for most of its ports, in a folder that cannot be changed.
        for name, port in ports.items():
            part = name.replace(".port", "").replace(".", "-")
            stack.callback(Path(f"/tmp/seaweedfs-{part}-{port}.sock").unlink, missing_ok=True)
        keys = {"accessKey": USER, "secretKey": PASSWORD}
        identity = {"name": USER, "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        flags = {
            **ports,
            "ip": HOST,
            "ip.bind": HOST,
            "dir": folder,
            "master.telemetry": "false",
            # Spares a lone master its election.
            "master.peers": "none",
            "volume.max": 32,
            "volume.preStopSeconds": 0,
            "s3": "true",
            "s3.config": folder / "s3.json",
            "s3.port.iceberg": 0,
        }
        command = [str(weed), "server", *(f"-{name}={value}" for name, value in flags.items())]
        # It would read settings from the user's home.
        with rig.started("SeaweedFS", command, {"HOME": str(folder)}, folder, is_writable) as pid:
            yield Store(url, pid, folder, f"{HOST}:{ports['master.port']}.{ports['master.port.grpc']}")

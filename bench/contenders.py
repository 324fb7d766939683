"""The servers that are compared. Each listens on loopback, has a fresh folder on one disk, and syncs its writes."""

import base64
import contextlib
import dataclasses
import secrets
import shutil
import socket
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import backing
import rig
from rig import HOST, PASSWORD, USER, Row
from signing import Client


@dataclass(frozen=True)
class Site:
    """A server that is running."""

    url: str
    process: int
    folder: Path
    # Without one, each row makes its own and removes it.
    bucket: str | None = None
    # In place of the usual variables of the load generator.
    settings: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Contender:
    name: str
    version: str
    # Takes whether to speak TLS.
    start: Callable[[bool], contextlib.AbstractContextManager[Site]]
    can_run: Callable[[Row], bool] = lambda _: True


def needs_tls(row: Row) -> bool:
    return row.name.startswith("tls-")


def is_plain(row: Row) -> bool:
    return not needs_tls(row) and "--encrypt" not in row.flags


def version(*command: str | Path) -> str:
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=True)
    return done.stdout.partition("\n")[0].partition(" (")[0].partition(" [")[0]


def make_certificate(folder: Path) -> Path:
    """Under the names that MinIO looks for. It is its own authority."""
    folder.mkdir()
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{folder}/private.key"]
    names = ["-subj", "/CN=bench", "-addext", f"subjectAltName=IP:{HOST}", "-addext", "basicConstraints=CA:FALSE"]
    backing.output(Path("openssl"), "req", "-x509", *key, *names, "-out", f"{folder}/public.crt")
    return folder / "public.crt"


@contextlib.contextmanager
def one_program(server: rig.Server, tls: bool) -> Iterator[Site]:
    with rig.scratch_folder(server.name) as folder:
        certificate = make_certificate(folder / "certs") if tls else None
        with rig.running_in(folder, server, certificate) as (url, process):
            if certificate:
                yield Site(url, process, folder, settings={"AWS_CA_BUNDLE": str(certificate)})
                return
            with Client(url) as client:
                client.call("PUT", "/bench")
            yield Site(url, process, folder, "bench")


def stowd(binary: Path, drives: int) -> Contender:
    def start(tls: bool) -> contextlib.AbstractContextManager[Site]:
        config = {"tls": {"cert": "certs/public.crt", "key": "certs/private.key"}} if tls else {}
        return one_program(rig.stowd_server(binary, drives, config), tls)

    return Contender("stowd", version(binary, "--version"), start)


def minio(binary: Path, drives: int) -> Contender:
    server = rig.minio_server(binary, drives)
    key = {"MINIO_KMS_SECRET_KEY": f"bench:{base64.b64encode(secrets.token_bytes(32)).decode()}"}
    server = dataclasses.replace(server, environment=server.environment | key)
    return Contender("MinIO", version(binary, "--version"), lambda tls: one_program(server, tls))


# As many as it makes for each bucket.
SEAWEED_VOLUMES = 7


def seaweed(weed: Path) -> Contender:
    @contextlib.contextmanager
    def start(_: bool) -> Iterator[Site]:
        with backing.seaweed(weed) as store:
            done = subprocess.run(
                [weed, "shell", f"-master={store.master}"],
                input="fs.configure -locationPrefix=/buckets/ -fsync -apply\n",
                env=rig.environment({"HOME": str(store.folder)}),
                capture_output=True,
                text=True,
                timeout=rig.START_SECONDS,
                check=True,
            )
            if '"fsync":true' not in done.stdout.replace(" ", ""):
                raise rig.BenchError(f"SeaweedFS did not turn fsync on:\n{done.stdout}{done.stderr}")
            # Its master adds a bucket's volumes only some time after its start, and fails a burst of writes until then.
            rig.wait_until(
                lambda: len(list(store.folder.glob(f"{backing.POOL_BUCKET}_*.dat"))) >= SEAWEED_VOLUMES,
                f"SeaweedFS did not make {SEAWEED_VOLUMES} volumes for its bucket",
            )
            yield Site(store.url, store.process, store.folder, backing.POOL_BUCKET)

    return Contender("SeaweedFS", f"SeaweedFS {version(weed, 'version')}", start, is_plain)


GARAGE = """
metadata_dir = "{folder}/meta"
data_dir = "{folder}/data"
metadata_fsync = true
data_fsync = true
compression_level = "none"
replication_factor = 1
rpc_bind_addr = "{host}:{rpc}"
rpc_public_addr = "{host}:{rpc}"
rpc_secret = "{secret}"

[s3_api]
s3_region = "us-east-1"
api_bind_addr = "{host}:{port}"
"""


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def garage(binary: Path) -> Contender:
    @contextlib.contextmanager
    def start(_: bool) -> Iterator[Site]:
        port, rpc = rig.free_ports(2)
        with rig.scratch_folder("Garage") as folder:
            config = folder / "garage.toml"
            config.write_text(GARAGE.format(folder=folder, host=HOST, port=port, rpc=rpc, secret=secrets.token_hex(32)))

            def ask(words: str) -> str:
                return backing.output(binary, "--config", str(config), *words.split())

            # By default it logs every request.
            command, quiet = [str(binary), "--config", str(config), "server"], {"RUST_LOG": "warn"}
            with rig.started("Garage", command, quiet, folder, lambda: listens(port) and listens(rpc)) as process:
                key, secret = f"GK{secrets.token_hex(12)}", secrets.token_hex(32)
                ask(f"layout assign --zone here --capacity 100G {ask('node id --quiet').partition('@')[0]}")
                ask("layout apply --version 1")
                ask(f"key import --yes {key} {secret}")
                ask("bucket create bench")
                ask(f"bucket allow --read --write bench --key {key}")
                keys = {"AWS_ACCESS_KEY_ID": key, "AWS_SECRET_ACCESS_KEY": secret}
                yield Site(f"http://{HOST}:{port}", process, folder, "bench", keys)

    return Contender("Garage", version(binary, "--version"), start, is_plain)


# The load generator fills it through WebDAV, once it has been shown a listing.
NGINX = """
{user}
daemon off;
pid nginx.pid;
worker_processes auto;
events {{}}
http {{
    access_log off;
    sendfile on;
    keepalive_requests 100000000;
    {temporary}
    server {{
        listen {host}:{port};
        root data;
        location = /bench {{ return 200 "<ListBucketResult/>"; }}
        location /bench/ {{ dav_methods PUT; create_full_put_path on; client_max_body_size 0; }}
    }}
}}
"""


def nginx(binary: Path) -> Contender:
    """No S3 server: it checks no signature and no checksum, and so shows what reads the machine allows."""

    @contextlib.contextmanager
    def start(_: bool) -> Iterator[Site]:
        (port,) = rig.free_ports(1)
        with rig.scratch_folder("nginx") as folder:
            kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
            temporary = " ".join(f"{kind}_temp_path {kind};" for kind in kinds)
            # Started by root, its workers would become a user who cannot enter the folder.
            user = "user root;" if backing.UNPRIVILEGED else ""
            (folder / "nginx.conf").write_text(NGINX.format(user=user, temporary=temporary, host=HOST, port=port))
            command = [str(binary), "-e", "stderr", "-p", str(folder), "-c", "nginx.conf"]
            with rig.started("nginx", command, {}, folder, lambda: rig.is_ready(port, "/bench")) as process:
                yield Site(f"http://{HOST}:{port}", process, folder, "bench")

    return Contender(
        "nginx", version(binary, "-v"), start, lambda row: row.workload in ("get", "head") and is_plain(row)
    )


def nginx_program() -> Path:
    if not (found := shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")):
        raise rig.BenchError("nginx is not installed: install it, pass --nginx PATH, or leave it out of --against")
    return Path(found)


def credentials(site: Site) -> dict[str, str]:
    return {"AWS_ENDPOINT_URL": site.url, "AWS_ACCESS_KEY_ID": USER, "AWS_SECRET_ACCESS_KEY": PASSWORD} | site.settings

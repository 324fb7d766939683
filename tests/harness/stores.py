"""Real S3 servers of other makers, for use as remote pools. Each has one bucket, and listens on loopback only."""

import contextlib
import json
import secrets
import shutil
import signal
import socket
from pathlib import Path

from botocore.exceptions import BotoCoreError, ClientError

from harness import sdk
from harness.bucket import Bucket
from harness.daemon import Daemon
from harness.waiting import wait_until


def _free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


class Store(Daemon):
    def __init__(self, folder, *, tls):
        super().__init__(folder)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.ca_bundle = self.certificate.ca if tls else None
        self.access_key, self.secret_key = "gateway", secrets.token_hex(16)
        self.s3 = sdk.client(self, request_checksum_calculation="when_required")
        self.bucket = Bucket(self, "pool")
        self.data = folder / "data"
        self.data.mkdir()

    def while_running(self):
        """The body of a fixture."""
        try:
            self.start()
            yield self
        finally:
            self.kill()

    def wait_until_writable(self):
        def is_writable():
            with contextlib.suppress(BotoCoreError, ClientError):
                if not self.s3.list_buckets()["Buckets"]:
                    self.bucket.create_bucket()
                return self.bucket.put("ready", b"yes")
            return None

        wait_until(is_writable, "the store takes writes")

    def pool(self, prefix):
        """The config of a pool in this store."""
        keys = {"accessKey": self.access_key, "secretKey": self.secret_key, "caFile": self.ca_bundle}
        return {"url": f"s3://{self.bucket.name}/{prefix}", "endpoint": self.url, **keys}

    def sizes(self, prefix):
        pages = self.bucket.pages("list_objects_v2", Prefix=f"{prefix}/")
        return {entry["Key"]: entry["Size"] for page in pages for entry in page.get("Contents", [])}

    @contextlib.contextmanager
    def hung(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)


class Minio(Store):
    """Over TLS."""

    def __init__(self, folder):
        super().__init__(folder, tls=True)
        self.environment |= {"MINIO_ROOT_USER": self.access_key, "MINIO_ROOT_PASSWORD": self.secret_key}
        self.environment |= {"MINIO_UPDATE": "off", "MINIO_CALLHOME_ENABLE": "off", "MINIO_BROWSER": "off"}
        (folder / "certs").mkdir()
        shutil.copy(self.certificate.cert, folder / "certs/public.crt")
        shutil.copy(self.certificate.key, folder / "certs/private.key")

    def start(self):
        address = ["--address", f"127.0.0.1:{self.port}", "--certs-dir", self.folder / "certs"]
        self.spawn("minio", "server", "--quiet", *address, self.data)
        self.wait_until_writable()

    @contextlib.contextmanager
    def down(self):
        self.kill()
        try:
            yield
        finally:
            self.start()


class Seaweed(Store):
    def __init__(self, folder):
        super().__init__(folder, tls=False)
        listeners = [f"{part}.port{kind}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")]
        self.ports = dict(zip([*listeners, "s3.port.grpc"], _free_ports(7), strict=True)) | {"s3.port": self.port}

    def start(self):
        keys = {"accessKey": self.access_key, "secretKey": self.secret_key}
        identity = {"name": "gateway", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        flags = self.ports | {
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "dir": self.data,
            "master.telemetry": "false",
            # Spares a lone master its election.
            "master.peers": "none",
            "master.volumeSizeLimitMB": 256,
            "volume.max": 32,
            "s3": "true",
            "s3.config": self.folder / "s3.json",
            "s3.port.iceberg": 0,
        }
        self.spawn("weed", "server", *(f"-{name}={value}" for name, value in flags.items()))
        self.wait_until_writable()

    def kill(self):
        super().kill()
        # It makes a socket file for most of its ports, in a folder that cannot be changed.
        for name, port in self.ports.items():
            part = name.replace(".port", "").replace(".", "-")
            Path(f"/tmp/seaweedfs-{part}-{port}.sock").unlink(missing_ok=True)

"""One stowd process and its folder. It can be stopped and started again, each time on a new port."""

import functools
import json
import secrets
import shlex
import subprocess

from harness import postgres, programs, sdk, wire
from harness.waiting import DEADLINE_SECONDS, wait_until

EMBEDDED_ENGINES = ("fjall", "sled")
ENGINES = ("postgres",) if postgres.is_default_engine() else EMBEDDED_ENGINES


class Server:
    def __init__(
        self,
        folder,
        *,
        data=None,
        engine=None,
        config=None,
        tls=False,
        arguments=(),
        credentials=True,
        secret_key=None,
        environment=None,
    ):
        self.folder = folder
        self.data = data or folder / "data"
        self.home = folder / "home"
        self.tls = tls
        self.process = None
        self.own_database = None
        self.access_key = "tester" if credentials else None
        self.secret_key = (secret_key or secrets.token_hex(16)) if credentials else None

        self.command = [programs.stowd_binary(), "serve", "--data", self.data, "--address", "127.0.0.1:0", *arguments]
        self.own_environment = programs.bare_environment(self.home)
        if credentials:
            self.own_environment |= {"STOWD_ROOT_USER": self.access_key, "STOWD_ROOT_PASSWORD": self.secret_key}
        self.own_environment |= environment or {}
        if tls:
            self.command += ["--tls", "self-signed"]
        settings = dict(config or {})
        if engine and engine != "postgres":
            settings["metadata"] = {"engine": engine}
        elif "metadata" not in settings and (engine == "postgres" or postgres.is_default_engine()):
            settings["metadata"] = self.own_database = postgres.new_metadata()
        if settings:
            (folder / "stowd.json").write_text(json.dumps({"version": "34", **settings}))
            self.command += ["--config", folder / "stowd.json"]

    def spawn(self):
        with (self.folder / "stdout").open("w") as stdout, (self.folder / "stderr").open("a") as stderr:
            self.process = subprocess.Popen(
                self.command, env=self.own_environment, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr
            )

    def start(self):
        self.spawn()
        exports = wait_until(self._exports_once_ready, "stowd prints how to connect")
        self.url = exports["AWS_ENDPOINT_URL"]
        assert self.url.startswith("https://127.0.0.1:" if self.tls else "http://127.0.0.1:")
        self.port = int(self.url.rpartition(":")[2])
        self.ca_bundle = exports.get("AWS_CA_BUNDLE")
        self.access_key = self.access_key or exports["AWS_ACCESS_KEY_ID"]
        self.secret_key = self.secret_key or exports.get("AWS_SECRET_ACCESS_KEY") or self._stored_secret()
        vars(self).pop("s3", None)

    def _exports_once_ready(self):
        assert self.process.poll() is None, f"stowd ended with {self.process.returncode}:\n{self.log()[-4000:]}"
        assignments = (shlex.split(line)[1] for line in self.export_lines())
        exports = dict(each.split("=", 1) for each in assignments if "=" in each)
        awaited = {"AWS_ENDPOINT_URL"}
        if self.tls:
            awaited.add("AWS_CA_BUNDLE")
        if not self.access_key:
            awaited.add("AWS_ACCESS_KEY_ID")
        return exports if awaited <= exports.keys() else None

    def _stored_secret(self):
        """Another gateway has generated it."""
        return (self.data / "credentials.env").read_text().partition("AWS_SECRET_ACCESS_KEY=")[2].strip()

    def stop(self):
        self.process.terminate()
        assert self.process.wait(DEADLINE_SECONDS) == 0, self.log()[-4000:]

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def restart(self):
        self.stop()
        self.start()

    def printed(self):
        return (self.folder / "stdout").read_text()

    def export_lines(self):
        whole_lines = self.printed().split("\n")[:-1]
        return [line for line in whole_lines if line.lstrip().startswith("export ")]

    def log(self):
        return (self.folder / "stderr").read_text(errors="replace")

    def blob_files(self):
        return {path for path in (self.data / "blobs").rglob("*") if path.is_file()}

    def is_ready(self):
        return wire.send(self, "GET", "/_stowd/health/ready").status == 200

    @functools.cached_property
    def s3(self):
        return sdk.client(self)

    def run(self, *command, environment=None, succeeds=True):
        """Run a client program that finds this server through the AWS variables."""
        settings = programs.bare_environment(self.home) | {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": self.access_key,
            "AWS_SECRET_ACCESS_KEY": self.secret_key,
            "AWS_DEFAULT_REGION": "us-east-1",
        }
        if self.tls:
            settings["AWS_CA_BUNDLE"] = self.ca_bundle
        return programs.run(command, settings | (environment or {}), succeeds=succeeds)

    def offline(self, *words, succeeds=True):
        """Run a command for a stopped store on this one."""
        config = self.folder / "stowd.json"
        flags = ["--data", self.data, *(["--config", config] if config.exists() else [])]
        return programs.run([programs.stowd_binary(), *words, *flags], self.own_environment, succeeds=succeeds)

    def rewrite_config(self, **changes):
        """Replace top-level keys of the config file. `None` removes one."""
        file = self.folder / "stowd.json"
        keys = json.loads(file.read_text()) | changes
        file.write_text(json.dumps({key: value for key, value in keys.items() if value is not None}))

    def reload(self, *flags, **changes):
        self.rewrite_config(**changes)
        return json.loads(self.run(programs.stowd_binary(), "admin", "config", "reload", "--json", *flags).stdout)

    def refused_reload(self, **changes):
        self.rewrite_config(**changes)
        return self.run(programs.stowd_binary(), "admin", "config", "reload", succeeds=False).stderr

"""PostgreSQL as stowd's index: a primary, its synchronous standby, and a database for each store.

With `STOWD_TEST_ENGINE=postgres`, every test server that names no engine gets a database of its own. Run as a program,
this starts a server, and runs a command with that switch on and the server's URL in `STOWD_TEST_DATABASE`.
"""

import atexit
import contextlib
import functools
import os
import secrets
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

from harness.databases import UNPRIVILEGED, Database, running
from harness.waiting import DEADLINE_SECONDS, wait_until

PASSWORD = secrets.token_hex(8)
PROGRAMS = max(Path("/usr/lib/postgresql").glob("*/bin"), default="")


class Postgres(Database):
    """It offers TLS, and syncs nothing: the tests kill processes, not the machine."""

    settings = ("fsync=off", "max_connections=400")

    def prepare(self):
        self.environment["PATH"] = f"{PROGRAMS}:{self.environment['PATH']}"
        self.environment |= {"PGDATA": str(self.folder / "data"), "PGUSER": "stowd", "PGPASSWORD": PASSWORD}
        (self.folder / "password").write_text(PASSWORD)
        self.hand_over()

    def set_up(self):
        self.prepare()
        self.run(*UNPRIVILEGED, "initdb", "--username=stowd", "--pwfile=password", "--no-sync", "--auth=scram-sha-256")
        self.start()

    def start(self):
        files = self.certificate
        settings = ["unix_socket_directories=", "ssl=on", f"ssl_cert_file={files.cert}", f"ssl_key_file={files.key}"]
        flags = [f"--{setting}" for setting in (*settings, *self.settings)]
        self.spawn(*UNPRIVILEGED, "postgres", "-h", "127.0.0.1", "-p", str(self.port), *flags)
        is_ready = f"pg_isready -h 127.0.0.1 -p {self.port} || true"
        wait_until(lambda: "accepting" in self.run("sh", "-c", is_ready), "PostgreSQL has recovered")

    def kill(self):
        """A crash. SIGKILL would leave its children running."""
        if self.process:
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait(DEADLINE_SECONDS)

    def url(self, database="postgres", *, also=(), options="sslmode=disable"):
        """`also` has further servers, which are listed first."""
        hosts = ",".join(f"127.0.0.1:{server.port}" for server in (*also, self))
        return f"postgres://stowd:{PASSWORD}@{hosts}/{database}?{options}"

    def ask(self, statement, database="postgres"):
        return self.run("psql", "-XAtc", statement, self.url(database)).strip()

    def new_database(self):
        name = f"store_{secrets.token_hex(6)}"
        self.ask(f"CREATE DATABASE {name}")
        return name

    @contextlib.contextmanager
    def synchronous_standby(self):
        primary = self

        class Standby(Postgres):
            def set_up(self):
                self.prepare()
                copy = ["pg_basebackup", "--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--pgdata=data"]
                self.run(*UNPRIVILEGED, *copy, "--dbname", primary.url())
                self.start()

        with running(Standby) as standby:
            self.ask("ALTER SYSTEM SET synchronous_standby_names = '*'")
            self.ask("SELECT pg_reload_conf()")
            wait_until(lambda: self.ask("SELECT sync_state FROM pg_stat_replication") == "sync", "the standby is in")
            yield standby

    def promote(self):
        assert self.ask("SELECT pg_promote()") == "t"


@functools.cache
def _shared_url():
    if url := os.environ.get("STOWD_TEST_DATABASE"):
        return url
    stack = contextlib.ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(running(Postgres)).url()


def is_default_engine():
    return os.environ.get("STOWD_TEST_ENGINE") == "postgres"


def _ask_shared(statement):
    psql = shutil.which("psql", path=str(PROGRAMS))
    assert psql, "PostgreSQL is not installed; .ci/run shows how to get it"
    subprocess.run([psql, "-Xqc", statement, _shared_url()], check=True)


def new_metadata():
    """The `metadata` block for a new database, on a server that lasts as long as the tests."""
    name, url = f"store_{secrets.token_hex(6)}", _shared_url()
    _ask_shared(f"CREATE DATABASE {name}")
    return {"engine": "postgres", "url": urlsplit(url)._replace(path=f"/{name}").geturl(), "lease": "3s"}


def drop(metadata):
    """A database's hundreds of files are far quicker to remove before the system has written them out."""
    _ask_shared(f"DROP DATABASE {urlsplit(metadata['url']).path[1:]} WITH (FORCE)")


if __name__ == "__main__":
    switches = {"STOWD_TEST_ENGINE": "postgres", "STOWD_TEST_DATABASE": _shared_url()}
    sys.exit(subprocess.run(sys.argv[1:], env=os.environ | switches, check=False).returncode)

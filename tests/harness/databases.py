"""Redis, PostgreSQL, MariaDB and OpenSearch, each behind TLS and a login, and read with its own client.

`block(name)` is the config of a target that writes to the key, table or index `name`. `log(name)` gives its records in
the `access` format in their order of arrival, and `entries(name)` its documents in the `namespace` format, by key.
"""

import base64
import contextlib
import http.client
import json
import os
import shutil
import signal
import ssl
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import quote

from harness import programs
from harness.daemon import Daemon
from harness.waiting import DEADLINE_SECONDS, wait_until

PASSWORD = "p@ss/w:rd ?x"
# PostgreSQL and OpenSearch do not run as root.
UNPRIVILEGED = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"] if os.geteuid() == 0 else []


@contextlib.contextmanager
def running(kind):
    # Another user cannot enter pytest's folders.
    with tempfile.TemporaryDirectory() as folder:
        database = kind(Path(folder))
        try:
            database.set_up()
            yield database
        finally:
            database.kill()


class Database(Daemon):
    def run(self, *command):
        return programs.run(command, self.environment).stdout

    def hand_over(self):
        if UNPRIVILEGED:
            self.run("chown", "-R", "nobody", self.folder)

    def stop(self):
        self.kill()


class Redis(Database):
    def set_up(self):
        self.start()

    def start(self):
        files = self.certificate
        tls = ["--port", "0", "--tls-port", str(self.port), "--tls-ca-cert-file", files.ca]
        tls += ["--tls-cert-file", files.cert, "--tls-key-file", files.key]
        users = ["--user", "default", "off", "--user", "events", "on", f">{PASSWORD}", "~*", "+@all"]
        self.spawn("redis-server", "--bind", "127.0.0.1", "--dir", self.folder, "--save", "", *tls, *users)

    def block(self, name):
        files = self.certificate
        tls = {"secure": True, "caFile": files.ca, "clientCert": files.cert, "clientKey": files.key}
        return {"address": f"127.0.0.1:{self.port}", "user": "events", "password": PASSWORD, "key": name, **tls}

    def ask(self, *command):
        files = self.certificate
        tls = ["--tls", "--cacert", files.ca, "--cert", files.cert, "--key", files.key]
        login = ["-h", "127.0.0.1", "-p", self.port, "--user", "events", "--pass", PASSWORD]
        return json.loads(self.run("redis-cli", *login, *tls, "--json", *command))

    def log(self, name):
        entries = [entry for text in self.ask("LRANGE", name, 0, -1) for entry in json.loads(text)]
        assert all(entry["EventTime"] == entry["Event"][0]["eventTime"] for entry in entries)
        return [entry["Event"][0] for entry in entries]

    def entries(self, name):
        return {key: json.loads(text) for key, text in self.ask("HGETALL", name).items()}


class Postgresql(Database):
    def set_up(self):
        self.environment["PATH"] = f"{max(Path('/usr/lib/postgresql').glob('*/bin'))}:{self.environment['PATH']}"
        self.environment |= {"PGDATA": str(self.folder / "data"), "PGPASSWORD": PASSWORD, "PGUSER": "events"}
        self.environment |= {"PGHOST": "127.0.0.1", "PGPORT": str(self.port), "PGDATABASE": "postgres"}
        (self.folder / "password").write_text(PASSWORD)
        self.hand_over()
        self.run(*UNPRIVILEGED, "initdb", "--username=events", "--pwfile=password", "--no-sync", "--auth=scram-sha-256")
        (self.folder / "data" / "pg_hba.conf").write_text("hostssl all all 127.0.0.1/32 scram-sha-256\n")
        self.start()

    def start(self):
        tls = ["--ssl=on", f"--ssl_cert_file={self.certificate.cert}", f"--ssl_key_file={self.certificate.key}"]
        self.spawn(*UNPRIVILEGED, "postgres", "-h", "127.0.0.1", "--unix_socket_directories=", "--fsync=off", *tls)
        wait_until(lambda: "accepting" in self.run("sh", "-c", "pg_isready || true"), "PostgreSQL has recovered")

    def kill(self):
        """SIGKILL would leave its children running."""
        if self.process:
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait(DEADLINE_SECONDS)

    def block(self, name):
        text = f"host=127.0.0.1 port = {self.port} user=events password='{PASSWORD}' dbname=postgres"
        return {"connectionString": f"{text} sslmode=verify-full sslrootcert={self.certificate.ca}", "table": name}

    def url(self):
        return f"postgres://events:{quote(PASSWORD, safe='')}@127.0.0.1:{self.port}/postgres?sslmode=require"

    def ask(self, statement):
        return self.run("psql", "-XAtc", statement)

    def log(self, name):
        # Rows that one transaction wrote share its number.
        rows = self.ask(f"select json_agg(event_data order by xmin::text::bigint) from {name}")
        assert (
            self.ask(
                f"select bool_and(event_time = (event_data #>> '{{Records,0,eventTime}}')::timestamptz) from {name}"
            )
            == "t\n"
        )
        return [document["Records"][0] for document in json.loads(rows)]

    def entries(self, name):
        return json.loads(self.ask(f"select json_object_agg(key, value) from {name}"))


class Mariadb(Database):
    def set_up(self):
        self.options = ["--no-defaults", f"--datadir={self.folder}/data", "--innodb-log-file-size=8M"]
        self.options += ["--user=root"] if os.geteuid() == 0 else []
        (self.folder / "data").mkdir()
        self.run("mariadb-install-db", *self.options, "--skip-test-db", "--auth-root-authentication-method=normal")
        self.start()
        self.ask(f"create database s3; grant all on s3.* to events@'127.0.0.1' identified by '{PASSWORD}' require x509")

    def start(self):
        files = self.certificate
        tls = [f"--ssl-ca={files.ca}", f"--ssl-cert={files.cert}", f"--ssl-key={files.key}"]
        places = ["--bind-address=127.0.0.1", f"--port={self.port}", f"--socket={self.folder}/socket"]
        self.spawn("mariadbd", *self.options, *places, "--skip-name-resolve", *tls)

    def block(self, name):
        files = self.certificate
        dsn = f"events:{PASSWORD}@tcp(127.0.0.1:{self.port})/s3?tls=true"
        return {"dsnString": dsn, "table": name, "caFile": files.ca, "clientCert": files.cert, "clientKey": files.key}

    def ask(self, statement):
        login = ["--no-defaults", f"--socket={self.folder}/socket", "--user=root", "--default-character-set=utf8mb4"]
        return self.run("mariadb", *login, "--batch", "--raw", "--skip-column-names", "-e", statement).split("\n")[:-1]

    def log(self, name):
        rows = [row.split("\t") for row in self.ask(f"select event_time, event_data from s3.{name}")]
        records = [json.loads(text)["Records"][0] for _, text in rows]
        assert [time for time, _ in rows] == [record["eventTime"][:19].replace("T", " ") for record in records]
        return records

    def entries(self, name):
        rows = (row.split("\t") for row in self.ask(f"select hex(key_name), value from s3.{name}"))
        return {bytes.fromhex(key).decode(): json.loads(text) for key, text in rows}


class Gate(BaseHTTPRequestHandler):
    """Checks the login and passes the request on."""

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, answer = 401, b""
        if self.headers["Authorization"] == "Basic " + base64.b64encode(f"events:{PASSWORD}".encode()).decode():
            status, answer = self.server.call(self.command, self.path, body, self.headers["Content-Type"])
        self.send_response_only(status)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    do_HEAD = do_PUT = do_POST = relay


class Opensearch(Database):
    """This build has neither TLS nor logins, and is slow to start. So a gate adds both, and has the outages."""

    gate = None
    gate_port = 0

    def set_up(self):
        program = shutil.which("opensearch")
        assert program, "opensearch is not installed; .ci/run shows how to get it"
        home, config = Path(program).resolve().parents[1], self.folder / "config"
        # It wants a folder for plugins in its home, which may not be writable.
        (self.folder / "plugins").mkdir()
        for name in ("lib", "modules"):
            (self.folder / name).symlink_to(home / name)
        shutil.copytree(home / "bin", self.folder / "bin")
        config.mkdir()
        shutil.copy(home / "config" / "log4j2.properties", config)
        java = ["-Xms256m", "-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Djava.security.manager=allow"]
        (config / "jvm.options").write_text("\n".join([*java, f"-Djava.io.tmpdir={self.folder}"]))
        settings = {"network.host": "127.0.0.1", "http.port": self.port, "transport.port": 0}
        settings |= {"discovery.type": "single-node", "cluster.routing.allocation.disk.threshold_enabled": False}
        settings |= {"action.auto_create_index": False}
        (config / "opensearch.yml").write_text(json.dumps(settings))
        self.environment |= {"OPENSEARCH_JAVA_HOME": str(home.parents[1] / "lib" / "jvm")}
        self.environment |= {"OPENSEARCH_TMPDIR": str(self.folder)}
        self.hand_over()
        self.spawn(*UNPRIVILEGED, str(self.folder / "bin" / "opensearch"))
        self.ask("GET", "/_cluster/health?wait_for_status=yellow")
        self.start()

    def start(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.certificate.cert, self.certificate.key)
        self.gate = HTTPServer(("127.0.0.1", self.gate_port), Gate)
        self.gate.socket = context.wrap_socket(self.gate.socket, server_side=True)
        self.gate.call, self.gate_port = self.call, self.gate.server_port
        threading.Thread(target=self.gate.serve_forever, daemon=True).start()

    def stop(self):
        if self.gate:
            self.gate.shutdown()
            self.gate.server_close()

    def kill(self):
        self.stop()
        super().kill()

    def block(self, name):
        login = {"username": "events", "password": PASSWORD, "caFile": self.certificate.ca}
        return {"url": f"https://127.0.0.1:{self.gate_port}", "index": name, **login}

    def call(self, method, path, body, content_type):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=DEADLINE_SECONDS)) as link:
            link.request(method, path, body, {"Content-Type": content_type} if content_type else {})
            answer = link.getresponse()
            return answer.status, answer.read()

    def ask(self, method, path, body=None):
        status, answer = self.call(method, path, body and json.dumps(body), "application/json")
        assert status == 200, answer
        return json.loads(answer)

    def hits(self, name):
        self.ask("POST", f"/{name}/_refresh")
        found = self.ask("GET", f"/{name}/_search?size=10000&seq_no_primary_term=true")
        return sorted(found["hits"]["hits"], key=lambda hit: hit["_seq_no"])

    def log(self, name):
        return [hit["_source"]["Records"][0] for hit in self.hits(name)]

    def entries(self, name):
        return {hit["_id"]: hit["_source"] for hit in self.hits(name)}

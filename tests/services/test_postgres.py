"""One gateway and its database: logging in, the schema, lost replies, and the rule for local drives."""

import contextlib
import shutil
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import programs
from harness.bucket import Bucket
from harness.content import KIB, noise
from harness.databases import running
from harness.postgres import PASSWORD, Postgres
from harness.server import Server
from harness.waiting import DEADLINE_SECONDS, wait_until

# Never called: the gateways that name it write nothing.
REMOTE = {"url": "s3://pool", "endpoint": "http://127.0.0.1:1", "accessKey": "a", "secretKey": "b"}


@pytest.fixture(scope="module")
def database():
    with running(Postgres) as database:
        yield database


def on(url, **config):
    return {"metadata": {"engine": "postgres", "url": url, "lease": "1s"}, **config}


def refusal(folder, **settings):
    server = Server(folder, **settings)
    said = programs.run(server.command, server.own_environment, succeeds=False).stderr
    assert PASSWORD not in said
    return said


def test_tls_is_verified_when_it_is_required(database, launch, tmp_path):
    name, ca = database.new_database(), database.certificate.ca
    said = refusal(tmp_path / "untrusting", config=on(database.url(name, options="sslmode=require")))
    assert "invalid peer certificate" in said
    for options in (f"sslmode=verify-full&sslrootcert={ca}", ""):
        server = launch(config=on(database.url(name, options=options), pools={"default": REMOTE}))
        query = f"SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE datname = '{name}'"
        assert database.ask(query) == "t"
        server.stop()


def test_a_wrong_login_or_database_stops_the_start_and_says_so(database, tmp_path):
    assert "password authentication failed" in refusal(tmp_path, config=on(database.url().replace("@", "x@")))
    assert 'database "nowhere" does not exist' in refusal(tmp_path, config=on(database.url("nowhere")))


def test_the_owner_of_a_schema_needs_no_other_right(database, launch):
    name = database.new_database()
    database.ask(f"CREATE ROLE modest LOGIN PASSWORD '{PASSWORD}'; CREATE SCHEMA stowd AUTHORIZATION modest", name)
    bucket = Bucket.create(launch(config=on(database.url(name).replace("//stowd:", "//modest:"))))
    bucket.put("key", b"body")
    assert bucket.read("key") == b"body"


def test_settings_that_give_up_durability_are_warned_of(database, launch):
    name = database.new_database()
    server = launch(config=on(database.url(name)))
    wait_until(lambda: "fsync is off" in server.log(), "it warns")
    assert "synchronous_commit" not in server.log()
    database.ask(f"ALTER DATABASE {name} SET synchronous_commit = off")
    server.restart()
    wait_until(lambda: "synchronous_commit is off" in server.log(), "it warns")


def test_a_newer_schema_is_refused_untouched(database, launch, tmp_path):
    name = database.new_database()
    launch(config=on(database.url(name))).stop()
    database.ask("INSERT INTO stowd.migrations VALUES (999)", name)
    assert "its schema has version 999" in refusal(tmp_path, config=on(database.url(name)))
    assert database.ask("SELECT count(*) FROM stowd.gateways", name) == "0"


def test_a_data_folder_goes_with_one_store(database, launch, tmp_path):
    url, other = (database.url(database.new_database()) for _ in range(2))
    gateway, embedded = launch(config=on(url)), launch(engine="fjall")
    gateway.stop()
    embedded.stop()
    assert "it holds no store" in refusal(tmp_path, data=gateway.data, config=on(other))
    launch(config=on(other)).stop()
    assert "but the data folder belongs to store" in refusal(tmp_path, data=gateway.data, config=on(other))
    assert "was made with postgres" in refusal(tmp_path, data=gateway.data, engine="fjall")
    assert "stowd migrate" in refusal(tmp_path, data=embedded.data, config=on(url))


def test_local_drives_serve_one_gateway_only(database, launch, tmp_path):
    url = database.url(database.new_database())
    first = launch(config=on(url))
    bucket = Bucket.create(first)
    bucket.put("key", noise(100 * KIB))
    shutil.copytree(first.data, tmp_path / "copy")
    assert "is running, and local drives serve one gateway" in refusal(tmp_path, data=tmp_path / "copy", config=on(url))
    first.kill()
    # Without the first one's folder, it could not serve that object.
    for config in (on(url), on(url, pools={"default": REMOTE})):
        assert "objects in the data folder of another gateway" in refusal(tmp_path, config=config)
    assert Bucket(launch(data=tmp_path / "copy", config=on(url)), bucket.name).read("key") == noise(100 * KIB)


def test_a_gateway_with_drives_cannot_join_others(database, launch, tmp_path):
    url = database.url(database.new_database())
    launch(config=on(url, pools={"default": REMOTE}))
    drives = {"default": REMOTE, "fast": {"drives": [str(tmp_path / "drive")]}}
    for config in (on(url), on(url, pools=drives)):
        assert "local drives serve one gateway only" in refusal(tmp_path, config=config)


def test_a_start_waits_for_the_database(launch, tmp_path):
    with running(Postgres) as database, ThreadPoolExecutor(1) as pool:
        database.kill()
        starting = pool.submit(launch, config=on(database.url()))
        logs = lambda: "".join(path.read_text() for path in tmp_path.glob("server-*/stderr"))  # noqa: E731
        wait_until(lambda: "waiting for the database" in logs(), "it says what it waits for")
        database.start()
        assert starting.result().is_ready()


class Saboteur:
    """A relay to the database that breaks the connection at the first statement with `MARK` in it."""

    MARK = b"the statement with this is struck"

    def __init__(self, port, fault):
        self.upstream, self.fault = ("127.0.0.1", port), fault
        self.struck, self.may_arrive, self.arrived = threading.Event(), threading.Event(), threading.Event()
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=(self.listener.accept()[0],), daemon=True).start()

    def _serve(self, client):
        with contextlib.suppress(OSError), client, socket.create_connection(self.upstream) as server:
            is_cut = threading.Event()
            back = threading.Thread(target=self._answer, args=(server, client, is_cut), daemon=True)
            back.start()
            while (data := client.recv(1 << 20)) and (self.struck.is_set() or self.MARK not in data):
                server.sendall(data)
            if data:
                self.struck.set()
                is_cut.set()
                if self.fault == "late request":
                    client.shutdown(socket.SHUT_RDWR)
                    self.may_arrive.wait(DEADLINE_SECONDS)
                if self.fault != "lost request":
                    server.sendall(data)
                    back.join()
                self.arrived.set()
            server.shutdown(socket.SHUT_RDWR)

    def _answer(self, server, client, is_cut):
        with contextlib.suppress(OSError):
            while (data := server.recv(1 << 20)) and not is_cut.is_set():
                client.sendall(data)


@pytest.mark.parametrize("fault", ["lost reply", "lost request", "late request"])
def test_a_commit_whose_connection_breaks_is_applied_once_and_answered_truly(database, launch, fault):
    relay = Saboteur(database.port, fault)
    with relay.listener:
        url = database.url(database.new_database()).replace(f":{database.port}/", f":{relay.port}/")
        bucket = Bucket.create(launch(config=on(url)))
        bucket.put("key", relay.MARK, IfNoneMatch="*")
        assert relay.struck.is_set()
        assert bucket.read("key") == relay.MARK
        # Its checks would hold again now.
        bucket.delete_object(Key="key")
        relay.may_arrive.set()
        assert relay.arrived.wait(DEADLINE_SECONDS)
        bucket.assert_absent("key")


def test_a_gateway_starts_again_when_its_database_goes_back_in_time(launch):
    with running(Postgres) as database:
        bucket = Bucket.create(launch(config=on(database.url())))
        data, backup = database.folder / "data", database.folder / "backup"
        database.kill()
        subprocess.run(["cp", "-a", data, backup], check=True)
        database.start()
        wait_until(bucket.server.is_ready, "the gateway is back")
        bucket.put("after the backup")
        wait_until(lambda: database.ask("SELECT count(*) FROM stowd.pending") == "0", "the entry has its position")
        assert bucket.names() == ["after the backup"]
        database.kill()
        shutil.rmtree(data)
        backup.rename(data)
        database.start()
        wait_until(lambda: "has lost commits" in bucket.server.log(), "it notices")
        wait_until(lambda: bucket.server.printed().count("stowd is ready") == 2, "it has started again")


def test_a_gateway_on_a_dump_leaves_the_newer_objects_of_the_original(launch, pool_store):
    with running(Postgres) as original, running(Postgres) as copy:
        pools = {"default": pool_store.pool("dumped")}
        bucket = Bucket.create(launch(config=on(original.url(), pools=pools)))
        bucket.put("before", noise(100 * KIB))
        original.run("sh", "-c", f"pg_dump '{original.url()}' | psql -Xq '{copy.url()}'")
        bucket.put("after", noise(100 * KIB, "after"))
        launch(config=on(copy.url(), pools=pools))
        count = "SELECT count(*) FROM stowd.rows WHERE get_byte(key, 0) = ascii('{}')".format
        wait_until(lambda: copy.ask(count("r")) == "0", "the copy has revoked the names that the dump had reserved")
        assert copy.ask(count("t")) == "0"
        assert bucket.read("after") == noise(100 * KIB, "after")


def test_a_gateway_is_not_ready_while_no_commit_can_be_confirmed(launch):
    with running(Postgres) as database, database.synchronous_standby() as standby:
        server = launch(config=on(database.url()))
        standby.kill()
        wait_until(lambda: not server.is_ready(), "it gives the database up")
        waiting = "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND query LIKE '%stowd.beat%'"
        wait_until(lambda: database.ask(waiting) != "0", "it has connected again")
        assert not server.is_ready()
        standby.start()
        wait_until(server.is_ready, "it is back")

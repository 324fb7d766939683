"""Growing from one machine to several: `stowd migrate` moves the index, and a drain moves the data."""

import contextlib
import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import programs, wire
from harness.bucket import Bucket
from harness.content import KIB, MIB, MIN_PART, noise
from harness.databases import running
from harness.drives import assert_holds, fill, flip, pool_config, shard_files
from harness.events import delivered, key_of, notify, queue_rule, webhook
from harness.identities import Caller
from harness.postgres import PASSWORD, Postgres
from harness.server import Server
from harness.waiting import wait_until


@pytest.fixture(scope="module")
def database():
    with running(Postgres) as database:
        yield database


def on(database, name):
    return {"engine": "postgres", "url": database.url(name), "lease": "1s"}


def config_of(server):
    return json.loads((server.folder / "stowd.json").read_text())


def reconfigure(server, **blocks):
    (server.folder / "stowd.json").write_text(json.dumps(config_of(server) | blocks))


def command(server, metadata, *flags):
    new = server.folder / "new.json"
    new.write_text(json.dumps(config_of(server) | {"metadata": metadata}))
    store = ["--config", server.folder / "stowd.json", "--data", server.data]
    return [programs.stowd_binary(), "migrate", *store, "--to", new, *flags]


def migrate(server, metadata):
    said = programs.run(command(server, metadata, "--apply"), server.own_environment).stdout
    reconfigure(server, metadata=metadata)
    return said


def refusal(server, command=None):
    said = programs.run(command or server.command, server.own_environment, succeeds=False).stderr
    assert PASSWORD not in said
    return said


def usage(server):
    """Without the log, to which every start adds."""
    usage = Caller(server).admin("usage")
    return usage | {"held": [each for each in usage["held"] if each["kind"] != "log"]}


def versions(bucket):
    return [page.get(kind) for page in bucket.pages("list_object_versions") for kind in ("Versions", "DeleteMarkers")]


def sabotage(database, name, table):
    """Once some rows have been copied, an insert into the table hangs for a second, and fails."""
    database.ask(
        f"""CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF (SELECT count(*) FROM stowd.rows) > 0 THEN PERFORM pg_sleep(1); RAISE 'stalled'; END IF; RETURN NULL;
        END $$;
        CREATE FUNCTION arm() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
            IF to_regclass('stowd.{table}') IS NOT NULL THEN
                CREATE OR REPLACE TRIGGER stall BEFORE INSERT ON stowd.{table} EXECUTE FUNCTION public.stall();
            END IF;
        END $$;
        CREATE EVENT TRIGGER arm ON ddl_command_end WHEN TAG IN ('CREATE INDEX') EXECUTE FUNCTION arm()""",
        name,
    )


def mend(database, name):
    database.ask("DROP FUNCTION stall, arm CASCADE", name)


def test_a_store_goes_through_every_engine_and_back_with_all_that_it_has(database, launch):
    shared = on(database, database.new_database())
    with webhook() as hook:
        config = {"notify": {"webhook": {"1": {"enable": True, "endpoint": hook.url}}}}
        server = launch(engine="fjall", config=config, credentials=False)
        bucket, root = Bucket.create(server), Caller(server)
        bucket.set_versioning("Enabled")
        notify(bucket, queue_rule("1:webhook", "s3:ObjectCreated:Put", prefix="owed"))
        objects = fill(bucket) | {"secret": noise(100 * KIB)}
        bucket.put("secret", objects["secret"], ServerSideEncryption="AES256")
        root.admin("user", "add", "app")
        upload = bucket.begin("unfinished")
        hook.status = 503
        steps = [{"engine": "sled"}, shared, {"engine": "fjall"}, shared, {"engine": "sled"}, {"engine": "fjall"}]
        for step, metadata in enumerate(steps, 1):
            bucket.put(f"owed-{step}", b"an event")
            bucket.delete_object(Key=f"owed-{step}")
            before = (versions(bucket), usage(server), Caller(server).admin("user", "list"))
            server.stop()
            assert "and verified them" in migrate(server, metadata)
            for old in server.data.glob("old-index-*"):
                shutil.rmtree(old)
            server.start()
            assert (versions(bucket), usage(server), Caller(server).admin("user", "list")) == before
            assert_holds(bucket, objects)
        Caller(server).admin("usage", "--recount")
        assert "now includes" not in server.log()
        upload.send(1, b"sent six migrations later")
        upload.complete()
        hook.status = 200
        delivered(server)
        assert sorted({key_of(record) for record in hook.records()}) == [f"owed-{step}" for step in range(1, 7)]


def test_without_apply_it_only_counts(database, launch):
    name = database.new_database()
    server = launch(engine="fjall")
    bucket = Bucket.create(server)
    assert "is in use by another stowd process" in refusal(server, command(server, on(database, name)))
    server.stop()
    assert "would move to postgres" in programs.run(command(server, on(database, name)), server.own_environment).stdout
    assert database.ask("SELECT count(*) FROM pg_namespace WHERE nspname = 'stowd'", name) == "0"
    server.start()
    assert bucket.names() == []


def test_a_migration_that_is_killed_leaves_the_source_in_charge_and_goes_on(database, launch, tmp_path):
    name = database.new_database()
    server = launch(engine="fjall")
    bucket = Bucket.create(server)
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda n: wire.send_signed(server, "PUT", f"/{bucket.name}/k{n:04}", b"%d" % n), range(1500)))
    server.stop()
    sabotage(database, name, "rows")
    with subprocess.Popen(command(server, on(database, name), "--apply"), env=server.own_environment) as migration:
        sleepers = f"SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = '{name}'"
        wait_until(lambda: database.ask(sleepers) != "0", "the copy is under way")
        migration.kill()
    mend(database, name)
    copied = int(database.ask("SELECT count(*) FROM stowd.rows", name))
    assert 0 < copied < 1500

    assert "is being moved into it" in refusal(Server(tmp_path, config={"metadata": on(database, name)}))
    server.start()
    bucket.delete_object(Key="k0000")
    bucket.put("k0001", b"changed meanwhile")
    before = versions(bucket)
    server.stop()
    last = database.ask("SELECT max(revision) FROM stowd.rows", name)
    migrate(server, on(database, name))
    assert int(database.ask(f"SELECT count(*) FROM stowd.rows WHERE revision <= {last}", name)) > copied - 20
    server.start()
    assert versions(bucket) == before
    assert bucket.read("k0001") == b"changed meanwhile"


def test_only_one_side_of_a_migration_can_be_served(database, launch, pool_store, tmp_path):
    config = {"metadata": on(database, database.new_database()), "pools": {"default": pool_store.pool("sides")}}
    first, second = launch(config=config), launch(config=config)
    bucket = Bucket.create(first)
    objects = fill(bucket)
    first.stop()
    assert "stop all gateways first" in refusal(first, command(first, {"engine": "fjall"}, "--apply"))
    second.stop()
    migrate(first, {"engine": "fjall"})
    assert "its index was moved to a data folder" in refusal(second)
    assert "has claimed it" in refusal(second, command(second, {"engine": "fjall"}, "--apply"))
    first.start()
    assert_holds(bucket, objects)

    first.stop()
    taken = on(database, database.new_database())
    launch(config={"metadata": taken}).stop()
    assert "use an empty database" in refusal(first, command(first, taken, "--apply"))
    migrate(first, config["metadata"])
    reconfigure(first, metadata={"engine": "fjall"})
    assert "was made with postgres" in refusal(first)
    assert "The index is on postgres" in migrate(first, config["metadata"])
    second.start()
    assert_holds(Bucket(second, bucket.name), objects)


def test_a_copy_that_was_not_handed_over_is_never_opened(database, launch, tmp_path):
    abandoned = database.new_database()
    server = launch(engine="fjall")
    Bucket.create(server)
    server.stop()
    sabotage(database, abandoned, "rows")
    assert "stalled" in refusal(server, command(server, on(database, abandoned), "--apply"))
    mend(database, abandoned)
    migrate(server, on(database, database.new_database()))
    reconfigure(server, metadata={"engine": "fjall"})
    assert "has claimed it" in refusal(server, command(server, on(database, abandoned), "--apply"))
    assert "give --to the new config file" in refusal(server, [*command(server, {})[:-1], database.url()])


@pytest.mark.parametrize("has_label", [True, False])
def test_drives_are_not_served_once_their_index_is_handed_over(database, launch, tmp_path, has_label):
    name, config = database.new_database(), pool_config([tmp_path / f"d{number}" for number in range(4)])
    server = launch(engine="fjall", config=config)
    bucket = Bucket.create(server)
    objects = fill(bucket)
    server.stop()
    label = server.data / "label.json"
    pointer = json.loads(label.read_text())
    sabotage(database, name, "gateways")
    assert "stalled" in refusal(server, command(server, on(database, name), "--apply"))
    mend(database, name)
    if not has_label:
        label.write_text(json.dumps(pointer | {"successor": json.loads(label.read_text())["folder"]}))
    for old in (server, Server(tmp_path / "empty", engine="fjall", config=config)):
        assert "PostgreSQL" in refusal(old)
    migrate(server, on(database, name))
    server.start()
    assert_holds(bucket, objects)


def test_a_secret_that_was_replaced_does_not_come_back_with_the_database(database, launch):
    shared = on(database, database.new_database())
    server = launch(config={"metadata": shared}, credentials=False)
    server.stop()
    migrate(server, {"engine": "fjall"})
    (server.data / "credentials.env").unlink()
    server.access_key = server.secret_key = None
    server.start()
    server.stop()
    migrate(server, shared)
    server.start()
    assert server.s3.list_buckets()["Buckets"] == []


def test_an_upload_that_was_cut_short_before_a_migration_is_collected_after_it(database, launch, pool_store):
    server = launch(engine="fjall", config={"pools": {"default": pool_store.pool("cut")}})
    url = Bucket.create(server).presign("put_object", "key")
    with contextlib.closing(wire.begin_upload(server, url, 30 * MIB, noise(20 * MIB))):
        wait_until(lambda: pool_store.sizes("cut"), "some of it is in the pool")
        server.kill()
    migrate(server, on(database, database.new_database()))
    server.start()
    wait_until(lambda: not pool_store.sizes("cut"), "it is collected")


def drain(server, *arguments):
    return Caller(server).admin("pool", "drain", *arguments, "--apply", "--wait")


def test_one_machine_grows_into_two_gateways(database, launch, pool_store):
    server = launch(engine="fjall")
    bucket = Bucket.create(server)
    bucket.set_versioning("Enabled")
    older = bucket.put("key", noise(100 * KIB, "older"))["VersionId"]
    objects = fill(bucket) | {"key": noise(100 * KIB), "parts": noise(MIN_PART) + b"end"}
    bucket.put("key", objects["key"], ServerSideEncryption="AES256")
    bucket.put_in_parts("parts", [noise(MIN_PART), b"end"])
    bucket.copy("parts", "copy")
    upload = bucket.begin("unfinished")
    upload.send(1, noise(200 * KIB))
    before = versions(bucket)

    reconfigure(server, pools={"default": pool_store.pool("grown")})
    server.restart()
    with ThreadPoolExecutor(1) as pool:
        draining = pool.submit(drain, server, "--data-folder", "--to", "default")
        while not draining.done():
            assert_holds(bucket, objects)
    assert draining.result()["state"] == "done"
    assert server.blob_files() == set()
    server.stop()
    migrate(server, on(database, database.new_database()))
    server.start()

    other = Bucket(launch(config=config_of(server), secret_key=server.secret_key), bucket.name)
    assert versions(other) == before
    upload.complete()
    assert_holds(other, objects | {"copy": objects["parts"], "unfinished": noise(200 * KIB)})
    assert other.read("key", VersionId=older) == noise(100 * KIB, "older")
    for page in other.pages("list_object_versions"):
        other.delete_objects(Delete={"Objects": [{k: v[k] for k in ("Key", "VersionId")} for v in page["Versions"]]})
    wait_until(lambda: not pool_store.sizes("grown"), "what was moved is collected like the rest")


def test_a_pool_of_drives_grows_into_two_gateways(database, launch, pool_store, tmp_path):
    paths = [tmp_path / f"d{number}" for number in range(4)]
    server = launch(engine="fjall", config=pool_config(paths))
    bucket = Bucket.create(server)
    objects, mirrored = fill(bucket), config_of(server)
    server.stop()
    assert "can move to PostgreSQL only" in refusal(server, command(server, {"engine": "sled"}, "--apply"))
    assert migrate(server, on(database, database.new_database())).count("can be deleted") == 3

    classes = {name: {"pool": "shared"} for name in ("STANDARD", "REDUCED_REDUNDANCY")}
    pools = {"shared": pool_store.pool("drives")}
    reconfigure(server, pools=mirrored["pools"] | pools, storageclass={"standard": "EC:2", "classes": classes})
    server.start()
    assert drain(server, "default", "--to", "shared")["storedBytes"] == 0
    wait_until(lambda: not shard_files(*paths), "the drives are empty")
    reconfigure(server, pools=pools, storageclass={"classes": classes})
    server.restart()
    assert_holds(Bucket(launch(config=config_of(server), secret_key=server.secret_key), bucket.name), objects)


def test_a_drain_refuses_what_cannot_end_and_reports_what_it_cannot_move(launch, tmp_path):
    server = launch(engine="fjall")
    bucket = Bucket.create(server)
    bucket.put("damaged", noise(100 * KIB))
    (damaged,) = server.blob_files()
    objects = fill(bucket)
    reconfigure(server, pools={"default": {"drives": [str(tmp_path / "drive")]}})
    server.stop()
    assert "which pools.default would hide" in refusal(server)
    reconfigure(server, pools={"fast": {"drives": [str(tmp_path / "drive")]}})
    server.start()

    def refused(*arguments):
        return Caller(server).command("pool", "drain", *arguments, succeeds=False).stderr

    assert "no pool named nowhere" in refused("fast", "--to", "nowhere")
    assert "into itself" in refused("fast", "--to", "fast")
    assert "of the class STANDARD still go there" in refused("--data-folder", "--to", "fast")
    classes = {name: {"pool": "fast"} for name in ("STANDARD", "REDUCED_REDUNDANCY")}
    reconfigure(server, storageclass={"classes": classes})
    server.restart()
    assert Caller(server).admin("pool", "drain", "--data-folder", "--to", "fast")["applied"] is False
    assert Caller(server).admin("pool", "status")["state"] == "never run"

    flip(damaged, 1000)
    assert "1 blobs could not be moved" in refused("--data-folder", "--to", "fast", "--apply", "--wait")
    assert server.blob_files() == {damaged}
    flip(damaged, 1000)
    assert drain(server, "--data-folder", "--to", "fast")["moved"] == 1
    assert_holds(bucket, objects | {"damaged": noise(100 * KIB)})


def test_a_drain_is_not_done_while_a_gateway_writes_to_its_pool_and_stops_if_its_config_goes(
    database, launch, pool_store
):
    pools = {name: pool_store.pool(f"rolling-{name}") for name in ("default", "new")}
    old = {"metadata": on(database, database.new_database()), "pools": pools}
    classes = {name: {"pool": "new"} for name in ("STANDARD", "REDUCED_REDUNDANCY")}
    updated = launch(config=old | {"storageclass": {"classes": classes}})
    wait_until(lambda: Caller(updated).admin("gateways")[0]["leads"], "it leads")
    behind = launch(config=old, secret_key=updated.secret_key)
    drain(updated, "default", "--to", "new")
    Bucket.create(behind).put("late", noise(100 * KIB))
    assert "still writes to the pool" in Caller(updated).command("pool", "status", "--wait", succeeds=False).stderr

    updated.restart()
    said = Caller(updated).command("pool", "drain", "default", "--to", "new", "--apply", "--wait", succeeds=False)
    assert "the drain was stopped" in said.stderr

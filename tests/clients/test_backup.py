"""`stowd backup`, `stowd restore` and the schedule."""

import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import postgres, programs, showcase
from harness.bucket import Bucket
from harness.content import KIB, noise
from harness.drives import Pool, assert_holds, fill, flip, shard_files
from harness.events import delivered, key_of, notifying, webhook
from harness.identities import Caller, allow
from harness.sdk import refused
from harness.server import ENGINES
from harness.stand_in import stand_in
from harness.waiting import wait_until

BLOB = 100 * KIB


def back_up(server, to, *flags):
    return json.loads(server.run(programs.stowd_binary(), "backup", to, "--json", *flags).stdout)


def lose_index(server, *drives):
    server.kill()
    if server.own_database:
        postgres.drop(server.own_database)
        server.own_database = postgres.new_metadata()
        server.rewrite_config(metadata=server.own_database)
    for folder in (server.data, *drives):
        shutil.rmtree(folder / "index", ignore_errors=True)


@pytest.mark.parametrize("engine", ENGINES)
def test_everything_that_a_backup_covered_is_read_after_the_index_is_lost(launch, tmp_path, engine):
    with stand_in(lambda _: (503, b"")) as refuser:
        server = launch(engine=engine, config=showcase.full_config(refuser.url))
        user, bucket = showcase.fill(server, is_full=True), Bucket(server, "objects")
        seen, file = showcase.describe(server), Path(back_up(server, f"{tmp_path}/backups/")["file"])
        assert (file.parent.name, file.stat().st_mode & 0o777) == ("backups", 0o600)

        held = server.blob_files()
        bucket.delete_all()
        bucket.abort_multipart_upload(Key="unfinished", UploadId=bucket.uploads()[0]["UploadId"])
        server.restart()
        # Once a later deletion has been carried out, the collector has seen the earlier ones.
        bucket.put("passing", noise(BLOB), StorageClass="STANDARD")
        bucket.delete_object(Key="passing")
        if not server.own_database:
            wait_until(lambda: server.blob_files() == held, "only what the backup needs is left")
        bucket.put("later", noise(BLOB))
        lose_index(server)
        refusal = programs.run(server.command, server.own_environment, succeeds=False).stderr
        assert "stowd restore" in refusal or "holds no store" in refusal

        server.offline("restore", file.parent)
        assert "stray: the data folder" in server.offline("fsck", succeeds=False).stdout
        assert "as long as a backup may need them" in server.offline("fsck", "--apply").stdout
        server.offline("fsck")
        server.start()
        assert showcase.describe(server) == seen
        Caller(server).admin("backup", "release", Caller(server).admin("backup", "list")[0]["id"])
        wait_until(lambda: server.blob_files() == held, "the strays are deleted")
        assert bucket.through(Caller(server, user.access_key, user.secret_key).s3).read("kms") == b"kms"


def test_serving_an_older_backup_spoils_no_later_one(launch, tmp_path):
    server, folder = launch(), tmp_path / "backups"
    bucket, objects = Bucket.create(server), {key: noise(BLOB, key) for key in ("both", "later")}
    files = []
    for (key, body), keep in zip(objects.items(), ("3s", "1d"), strict=True):
        bucket.put(key, body)
        files.append(back_up(server, f"{folder}/", "--keep", keep))
    lose_index(server)
    server.offline("restore", files[0]["file"])
    server.offline("fsck", "--apply")
    server.start()
    assert [it["keptUntil"] for it in Caller(server).admin("backup", "list")] == [files[1]["keptUntil"]]
    bucket.delete_all()
    lose_index(server)
    server.offline("restore", folder)
    server.offline("fsck")
    server.start()
    assert_holds(bucket, objects)


def test_a_pool_gets_its_mirrors_back(launch, tmp_path):
    pool = Pool(launch, tmp_path, count=4)
    bucket, mirrors = Bucket.create(pool.server), len(pool.mirrors())
    objects = fill(bucket)
    back_up(pool.server, tmp_path / "copy")
    bucket.delete_all()
    lose_index(pool.server, *pool.paths)
    pool.server.offline("restore", tmp_path / "copy")
    pool.server.offline("fsck")
    pool.server.start()
    assert_holds(bucket, objects | fill(bucket, "later"))
    assert len(pool.mirrors()) == mirrors


def test_a_drained_drive_stays_while_a_backup_needs_its_shards(launch, tmp_path):
    pool = Pool(launch, tmp_path, count=4, parity=1)
    Bucket.create(pool.server).put("key", noise(BLOB))
    back_up(pool.server, tmp_path / "copy")
    held = shard_files(pool.paths[0])
    assert "backups need the old shards" in pool.refusal("drain", "1", "--apply", "--wait")
    assert shard_files(pool.paths[0]) == held != set()

    # Neither an outage lets it go, nor do a restart and a later backup keep it.
    back_up(pool.server, tmp_path / "later")
    pool.server.kill()
    pool.unmount(pool.paths[0])
    pool.server.start()
    wait_until(lambda: "backups need the old shards" in str(pool.admin("drives")), "the healer has looked at it")
    pool.server.kill()
    pool.mount(pool.paths[0])
    pool.server.start()
    pool.admin("backup", "release", pool.admin("backup", "list")[0]["id"])
    wait_until(lambda: not list(pool.paths[0].iterdir()), "the drive is blank")


def test_a_drain_after_a_restore_keeps_the_shards_of_later_backups(launch, tmp_path):
    pool, folder = Pool(launch, tmp_path, count=4, parity=1), tmp_path / "backups"
    bucket, older = Bucket.create(pool.server), back_up(pool.server, f"{folder}/")
    bucket.put("key", noise(BLOB))
    back_up(pool.server, f"{folder}/")
    held = shard_files(pool.paths[0])
    lose_index(pool.server, *pool.paths)
    pool.server.offline("restore", older["file"])
    pool.server.start()
    assert "backups need the old shards" in pool.refusal("drain", "1", "--apply", "--wait")
    assert shard_files(pool.paths[0]) == held != set()


@pytest.mark.parametrize("engine", ENGINES)
def test_a_backup_among_writes_is_one_moment(launch, tmp_path, engine):
    bucket, stop = Bucket.create(launch(engine=engine)), threading.Event()

    def write(writer):
        """Each key is deleted only after the next has been written."""
        for number in range(100_000):
            bucket.put(f"{writer}/{number:05}", noise(BLOB, number))
            if number:
                bucket.delete_object(Key=f"{writer}/{number - 1:05}")
            if stop.is_set():
                return

    with ThreadPoolExecutor(4) as threads:
        writers = threads.map(write, "abcd")
        try:
            wait_until(lambda: len({name[0] for name in bucket.names()}) == 4, "all have written")
            for number in range(3):
                back_up(bucket.server, tmp_path / str(number))
        finally:
            stop.set()
        list(writers)

    for number in range(3):
        lose_index(bucket.server)
        bucket.server.offline("restore", tmp_path / str(number))
        findings = bucket.server.offline("fsck", "--json", succeeds=None).stdout
        assert {json.loads(line)["kind"] for line in findings.splitlines()} <= {"stray"}
    bucket.server.start()
    names = bucket.names()
    assert {name[0] for name in names} == set("abcd")
    assert len(names) <= 8
    assert_holds(bucket, {name: noise(BLOB, int(name[2:])) for name in names})


def test_owed_events_are_sent_after_a_restore_and_old_cursors_are_refused(launch, tmp_path):
    with webhook() as hook:
        hook.status = 503
        bucket = notifying(launch, "webhook", {"endpoint": hook.url})
        server = bucket.server
        bucket.put("owed")
        cursor = json.loads(Caller(server).post("s3", *changes(bucket, "now")).body)["cursor"]
        back_up(server, tmp_path / "copy")
        lose_index(server)
        server.offline("restore", tmp_path / "copy")
        hook.status = 200
        server.start()
        bucket.put("new")
        delivered(server)
        assert sorted(map(key_of, hook.records())) == ["new", "owed"]
        assert b"from before a restore" in Caller(server).post("s3", *changes(bucket, cursor)).body


def changes(bucket, since):
    return "/_stowd/admin/v1/change/list", json.dumps({"bucket": bucket.name, "since": since})


def test_a_restore_that_could_do_harm_changes_nothing(launch, tmp_path):
    server, other = launch(engine="fjall"), launch(engine="fjall")
    bucket, file = Bucket.create(server), tmp_path / "copy"
    bucket.put("before", noise(KIB))
    back_up(server, file)
    back_up(other, tmp_path / "other")
    bucket.put("after")

    def refusal(path, *flags):
        return server.offline("restore", path, *flags, succeeds=False).stderr

    assert "in use by another stowd" in refusal(file, "--replace")
    server.stop()
    assert "Add --replace" in refusal(file)
    assert "the backup is of store" in refusal(tmp_path / "other", "--replace")
    assert "not a backup" in refusal(server.data / "label.json", "--replace")
    assert "holds no backup" in refusal(server.home, "--replace")
    whole, spoiled = file.read_bytes(), tmp_path / "spoiled"
    for length in (20, len(whole) // 2, len(whole) - 1):
        spoiled.write_bytes(whole[:length])
        assert "damaged or cut short" in refusal(spoiled, "--replace")
        spoiled.write_bytes(whole)
        flip(spoiled, length)
        assert "damaged or cut short" in refusal(spoiled, "--replace")
    server.start()
    assert bucket.names() == ["after", "before"]

    server.stop()
    assert "old-index-1" in server.offline("restore", file, "--replace").stdout
    server.start()
    assert bucket.names() == ["before"]


def test_a_backup_replaces_no_other_file_and_needs_its_own_right(launch, tmp_path):
    server, file = launch(), tmp_path / "notes"
    file.write_text("mine")
    assert "not a backup" in server.run(programs.stowd_binary(), "backup", file, succeeds=False).stderr
    assert file.read_text() == "mine"
    user = Caller(server).new_user(allow("admin:Backup"))
    session = user.assume()
    assert session.post("s3", "/_stowd/admin/v1/backup/take", "{}").status == 403
    file.write_bytes(user.post("s3", "/_stowd/admin/v1/backup/take", "{}").body)

    # The key that seals sessions is not in it.
    lose_index(server)
    server.offline("restore", file)
    server.start()
    assert Caller(server, user.access_key, user.secret_key).arn
    with refused(403, "InvalidClientTokenId"):
        Caller(server, session.access_key, session.secret_key, session.token).sts.get_caller_identity()


def test_the_space_comes_back_when_a_backup_runs_out_or_is_released(launch, tmp_path):
    server = launch()
    bucket, root = Bucket.create(server), Caller(server)
    for keep in ("4s", "1d"):
        bucket.put("key", noise(BLOB))
        back_up(server, tmp_path / "copy", "--keep", keep)
        bucket.delete_all()
        if keep == "1d":
            [listed] = root.admin("backup", "list")
            root.admin("backup", "release", listed["id"])
        wait_until(lambda: not server.blob_files(), "the blob is deleted")
    assert root.admin("backup", "list") == []


def test_the_schedule_keeps_recent_backups_and_says_when_it_cannot(launch, tmp_path):
    folder = tmp_path / "backups"
    folder.write_text("in the way")
    server = launch(config={"backup": {"folder": str(folder), "every": "1s", "keep": "4s"}})
    bucket, root = Bucket.create(server), Caller(server)
    bucket.put("key", noise(BLOB))

    def topics():
        return [
            item["topic"]
            for item in json.loads(root.post("s3", "/_stowd/admin/v1/server/status", "{}").body)["attention"]
        ]

    wait_until(lambda: "backup" in topics(), "the failure is shown")
    folder.unlink()
    first = min(wait_until(lambda: list(folder.glob("*.backup")), "a backup is taken"))
    wait_until(lambda: not first.exists(), "it is deleted")
    wait_until(lambda: "backup" not in topics(), "all is well")
    lose_index(server)
    server.offline("restore", folder)
    server.start()
    assert bucket.read("key") == noise(BLOB)

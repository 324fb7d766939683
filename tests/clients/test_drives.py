"""Adding, draining and replacing the drives of a pool, and what is refused."""

import shutil

import pytest

from harness.bucket import Bucket
from harness.content import MIB, noise
from harness.drives import Pool, assert_holds, fill, flip, pool_config, shard_files
from harness.identities import Caller
from harness.indexes import index_of
from harness.sdk import refused
from harness.waiting import wait_until

# Only an embedded index has mirrors.
with_mirrors = pytest.mark.parametrize("pool", ["fjall"], indirect=True)


@pytest.fixture
def pool(request, launch, tmp_path):
    return Pool(launch, tmp_path, count=5, engine=getattr(request, "param", None))


@pytest.fixture
def bucket(pool):
    return Bucket.create(pool.server)


def test_drives_are_known_by_their_labels_and_not_by_order_or_path(pool, bucket):
    objects = fill(bucket)
    pool.server.stop()
    pool.configure([path.rename(path.with_name(f"moved-{path.name}")) for path in reversed(pool.paths)])
    pool.server.start()
    assert list(pool.states().values()) == ["online"] * 5
    assert_holds(bucket, objects)


def test_an_added_drive_takes_new_shards_and_old_ones_after_a_restripe(pool, bucket, tmp_path):
    objects, new = fill(bucket), tmp_path / "new"
    blobs = len(shard_files(pool.paths[0]))
    assert pool.admin("drives", "add", new) == {"pool": "default", "drive": 6, "isInConfig": False}
    objects |= fill(bucket, "later")
    assert len(shard_files(new)) == blobs
    pool.server.restart()
    assert pool.admin("heal", "--restripe", "--wait")["repaired"] == blobs
    wait_until(lambda: len(shard_files(new, *pool.paths)) == 2 * 6 * blobs, "the old shards are gone")
    pool.server.kill()
    pool.lose(*pool.paths[:2])
    pool.server.start()
    assert_holds(bucket, objects)


def test_a_blank_drive_in_the_config_is_left_alone_until_it_is_added(pool, bucket, tmp_path):
    (new := tmp_path / "new").mkdir()
    pool.configure([*pool.paths, new])
    pool.server.restart()
    fill(bucket)
    assert (pool.states()[str(new)], list(new.iterdir())) == ("blank", [])
    assert pool.admin("drives", "add", new)["isInConfig"]
    assert pool.states()[str(new)] == "online"


def test_a_drained_drive_leaves_blank_and_the_rest_keep_their_parity(pool, bucket):
    objects, leaving = fill(bucket), pool.mirrors_first()[0]
    upload = bucket.begin("unfinished")
    upload.send(1, noise(MIB))
    plan = pool.admin("drain", leaving)
    assert (plan["applied"], plan["storedBytes"]) == (False, sum(file.stat().st_size for file in shard_files(leaving)))
    assert pool.states()[str(leaving)] == "online"

    pool.admin("drain", leaving, "--apply", "--wait")
    wait_until(lambda: not list(leaving.iterdir()), "the drive is blank")
    rest = [path for path in pool.paths if path != leaving]
    assert "add a drive first" in pool.refusal("drain", rest[0], "--apply")
    upload.complete()
    pool.server.kill()
    pool.lose(*rest[:2])
    pool.configure(rest)
    pool.server.start()
    assert_holds(bucket, objects | {"unfinished": noise(MIB)})


def test_a_drain_with_a_spare_drive_moves_only_that_drives_shards_under_a_download(pool, bucket, tmp_path):
    body = noise(24 * MIB)
    bucket.put("k", body)
    kept, download = shard_files(*pool.paths[1:]), bucket.get_object(Key="k")["Body"]
    start = download.read(1000)
    pool.admin("drives", "add", tmp_path / "new")
    pool.admin("drain", "1", "--apply", "--wait")
    assert (shard_files(*pool.paths[1:]), len(shard_files(tmp_path / "new"))) == (kept, 1)
    assert start + download.read() == body


def test_a_drain_that_cannot_read_an_object_keeps_the_drive_and_can_be_cancelled(pool, bucket):
    bucket.put("k", noise(MIB))
    for file in pool.shards():
        flip(file, 5)
    assert "1 blobs cannot be moved now" in pool.refusal("drain", "1", "--apply", "--wait")
    assert (pool.states()[str(pool.paths[0])], len(pool.shards())) == ("stuck", 5)
    pool.admin("drain", "1", "--cancel")
    assert pool.states()[str(pool.paths[0])] == "online"


def test_what_is_deleted_while_a_drive_is_out_goes_when_it_is_back(pool, bucket):
    fill(bucket)
    away = pool.unmount(pool.paths[0])
    bucket.delete_all()
    wait_until(lambda: not pool.shards(), "the other drives are empty")
    assert shard_files(away)
    pool.server.restart()
    pool.mount(pool.paths[0])
    wait_until(lambda: not pool.shards(), "that drive is empty too")


@with_mirrors
def test_a_mirror_that_was_away_does_not_bring_back_the_past(pool, bucket):
    bucket.put("k", b"old")
    stale = pool.mirrors()[0]
    pool.unmount(stale)
    bucket.put("k", b"new")
    wait_until(lambda: stale not in pool.mirrors() and len(pool.mirrors()) == 3, "another drive has its mirror")
    mirrors = pool.mirrors()
    pool.server.kill()
    pool.mount(stale)
    pool.lose(*mirrors[:2])
    pool.server.start()
    assert bucket.read("k") == b"new"


@with_mirrors
def test_a_damaged_mirror_or_label_costs_nothing(pool, bucket):
    objects, (first, second, _) = fill(bucket), pool.mirrors()
    pool.server.stop()
    for file in (first / "index").rglob("*"):
        if file.is_file() and file.parent.name in ("tables", "blobs"):
            flip(file, file.stat().st_size // 3)
    label = second / "label.json"
    label.write_text(label.read_text().replace('"promised": 1', '"promised": 9'))
    pool.server.start()
    assert_holds(bucket, objects)
    assert pool.admin("scrub", "--wait")["failed"] == 0
    assert "a mirror of the index" in pool.server.log()
    wait_until(lambda: len(pool.mirrors()) == 3, "the index has three mirrors again")
    assert [drive["problem"] for drive in pool.admin("drives") if drive["problem"]] == ["its label is damaged"]


def test_only_a_blank_drive_replaces_only_one_that_is_out(pool, launch, tmp_path):
    other = Pool(launch, tmp_path / "other", count=2, parity=1)
    other.server.stop()
    first, second, new = *pool.paths[:2], tmp_path / "new"
    assert "is working" in pool.refusal("drives", "replace", first)
    assert "no drive of the pool is out" in pool.refusal("drives", "replace", new)
    assert "is not blank" in pool.refusal("drives", "add", other.paths[0])
    assert "inside another drive" in pool.refusal("drives", "add", first / "within")
    assert "data folder" in pool.refusal("drives", "add", pool.server.data)
    (tmp_path / "used" / "secrets").mkdir(parents=True)
    assert "it holds data" in pool.refusal("drives", "add", tmp_path / "used")
    assert "absolute" in pool.refusal("drives", "add", "relative")
    assert "no drive 9" in pool.refusal("drain", "9")
    pool.lose(first, second)
    assert "replace it" in pool.refusal("drives", "add", first)
    pool.await_state(second, "offline")
    assert "several drives are out" in pool.refusal("drives", "replace", new)
    assert pool.admin("drives", "replace", new, "--old", second, "--wait")["replaces"] == 2

    shutil.rmtree(first)
    other.paths[0].rename(first)
    problems = lambda: [drive["problem"] or "" for drive in pool.admin("drives")]  # noqa: E731
    wait_until(lambda: "it belongs to store" in problems()[0], "the foreign drive is refused")


def test_a_pool_does_not_hide_the_store_in_the_data_folder(launch, tmp_path):
    single = launch(engine="fjall")
    single.stop()
    with pytest.raises(AssertionError, match="holds a store of its own"):
        launch(engine="fjall", data=single.data, config=pool_config([tmp_path / "a", tmp_path / "b"], 1))


def test_a_further_pool_is_not_made_anew_and_its_objects_wait_while_it_is_left_out(launch, tmp_path):
    paths = [tmp_path / name for name in "abc"]
    config = {"pools": {"bulk": {"drives": list(map(str, paths))}}}
    server = launch(config=config | {"storageclass": {"classes": {"STANDARD_IA": {"pool": "bulk"}}}})
    bucket = Bucket.create(server)
    bucket.put("far", b"small", StorageClass="STANDARD_IA")
    bucket.put("near", noise(MIB))
    assert len(shard_files(*paths)) == 3
    server.stop()

    without = Bucket(launch(data=server.data, config=index_of(server)), bucket.name)
    assert without.read("near") == noise(MIB)
    with refused(503, "ServiceUnavailable"):
        without.read("far")
    assert Caller(without.server).admin("usage")["pools"][0]["state"] == "not in the config"
    without.server.stop()

    for path in paths:
        path.rename(path.with_suffix(".away"))
    with pytest.raises(AssertionError, match="none of the drives of the pool bulk"):
        server.start()
    for path in paths[1:]:
        path.with_suffix(".away").rename(path)
    server.start()
    assert bucket.read("far") == b"small"


def test_a_start_on_the_stale_half_of_a_pool_gives_way_to_the_other(launch, tmp_path):
    pool = Pool(launch, tmp_path, count=4)
    bucket, fresh, stale = Bucket.create(pool.server), [*pool.paths[:2], tmp_path / "new"], pool.paths[2:]
    for path in stale:
        pool.unmount(path)
    pool.admin("drives", "replace", fresh[2], "--old", stale[0], "--wait")
    bucket.put("k", b"acknowledged")
    pool.server.stop()
    for path in fresh:
        pool.unmount(path)
    for path in stale:
        pool.mount(path)
    pool.server.start()
    for path in reversed(fresh):
        pool.mount(path)
    wait_until(lambda: "starting again" in pool.server.log(), "the server gives way")
    pool.server.kill()
    pool.server.start()
    assert bucket.read("k") == b"acknowledged"


@with_mirrors
def test_less_parity_in_the_config_leaves_the_index_as_safe_as_the_old_objects(pool, bucket):
    objects, mirrors = fill(bucket), pool.mirrors()
    config = pool.server.folder / "stowd.json"
    config.write_text(config.read_text().replace("EC:2", "EC:1"))
    pool.server.restart()
    fill(bucket, "later")
    pool.server.kill()
    pool.lose(*mirrors[:2])
    pool.server.start()
    assert_holds(bucket, objects)


def test_what_is_left_of_a_pool_can_be_saved_on_request(pool, bucket):
    bucket.put("small", b"in the index")
    bucket.put("large", noise(MIB))
    lost = [path for path in pool.paths if path != pool.mirrors_first()[0]][:3]
    pool.server.kill()
    pool.lose(*lost)
    pool.server.command.append("--accept-lost-drives")
    pool.server.start()
    assert bucket.read("small") == b"in the index"
    with refused(503, "ServiceUnavailable"):
        bucket.read("large")
    assert "cannot be moved" in pool.refusal("drives", "replace", lost[0], "--wait")
    bucket.delete_object(Key="large")


def test_a_drive_that_comes_back_without_its_shards_is_healed(pool, bucket):
    fill(bucket)
    shutil.rmtree(pool.paths[4] / "blobs")
    bucket.put("k", noise(MIB))
    wait_until(lambda: len(shard_files(pool.paths[4])) == len(shard_files(pool.paths[0])), "it has every shard again")

"""Objects and the index on a pool of drives, with drives lost and shards damaged."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import postgres, programs, wire
from harness.bucket import Bucket
from harness.content import MIB, TWO_PARTS, noise
from harness.drives import Pool, assert_holds, fill, flip, shard_files
from harness.identities import Caller
from harness.sdk import refused
from harness.variants import each_engine
from harness.waiting import wait_until


@pytest.fixture
def pool(launch, tmp_path):
    return Pool(launch, tmp_path)


@pytest.fixture
def bucket(pool):
    return Bucket.create(pool.server)


@each_engine
def test_everything_outlives_two_drives_and_the_data_folder_twice(launch, tmp_path, engine):
    pool = Pool(launch, tmp_path, engine=engine, credentials=False)
    server, bucket = pool.server, Bucket.create(pool.server)
    objects = fill(bucket) | {"parts": b"".join(TWO_PARTS), "secret": noise(MIB)}
    bucket.put_in_parts("parts", TWO_PARTS)
    bucket.put("secret", objects["secret"], ServerSideEncryption="AES256")
    key = pool.admin("user", "add", "reader")
    pool.admin("policy", "attach", "readonly", "--user", "reader")

    rebuilt = []
    for turn in range(2):
        lost = [path for path in pool.mirrors_first() if path not in rebuilt][:2]
        server.kill()
        pool.lose(*lost)
        shutil.rmtree(server.data)
        server.start()
        assert_holds(bucket, objects)
        assert bucket.through(Caller(server, key["accessKey"], key["secretKey"]).s3).read("o-1") == objects["o-1"]
        objects |= fill(bucket, f"degraded-{turn}")
        assert [list(path.iterdir()) for path in lost] == [[], []]
        for path in lost:
            pool.admin("drives", "replace", path, "--wait")
        assert list(pool.states().values()) == ["online"] * 6
        rebuilt = lost

    pool.await_repairs()
    wait_until(lambda: len({len(shard_files(path)) for path in pool.paths}) == 1, "every blob is on every drive")
    assert_holds(bucket, objects)
    bucket.delete_all()
    wait_until(lambda: not pool.shards(), "no shard is left")


def test_three_drives_gone_stop_the_start_and_change_nothing(pool, bucket):
    objects = fill(bucket)
    pool.server.stop()
    for path in pool.paths[3:]:
        pool.unmount(path)
    for _ in ("with the data folder", "and without it"):
        refusal = pool.refused_start()
        assert "needs 4 of its 6 drives" in refusal
        assert f"{pool.paths[5]}: it is blank, or not mounted" in refusal
        shutil.rmtree(pool.server.data)
    pool.mount(pool.paths[4])
    pool.server.start()
    assert_holds(bucket, objects)


def test_no_start_makes_an_empty_store_in_place_of_the_pool(pool, bucket):
    pool.server.stop()
    for path in pool.paths:
        pool.unmount(path)
    assert "none of the drives of the pool default is here" in pool.refused_start()
    assert not any(list(path.iterdir()) for path in pool.paths)
    for data, cause in [
        (pool.server.data, "set metadata.engine" if postgres.is_default_engine() else "start with the config"),
        (pool.paths[0].with_suffix(".away"), "is a drive"),
    ]:
        command = [programs.stowd_binary(), "serve", "--data", data, "--address", "127.0.0.1:0"]
        assert cause in programs.run(command, pool.server.own_environment, succeeds=False).stderr


def test_drives_lost_under_load_fail_no_request_until_a_third_goes(pool, bucket):
    objects = fill(bucket)
    (first, second, *_), mirrors = pool.mirrors_first(), len(pool.mirrors())
    assert mirrors == (0 if postgres.is_default_engine() else 3)
    with ThreadPoolExecutor(1) as background:
        writing = background.submit(lambda: [fill(bucket, f"busy-{number}") for number in range(6)])
        pool.unmount(first)
        pool.await_state(first, "offline")
        pool.unmount(second)
    for more in writing.result():
        objects |= more
    pool.await_state(second, "offline")
    wait_until(lambda: len(pool.mirrors()) == mirrors, "the index has all its mirrors again")
    assert_holds(bucket, objects)

    third = next(path for path in pool.paths if path not in (first, second))
    pool.unmount(third)
    pool.await_state(third, "offline")
    with refused(503, "ServiceUnavailable") as response:
        bucket.read(f"o-{3 * MIB}")
    assert response["Error"]["Message"] == "Too many drives of the pool default are out."

    for path in (first, second, third):
        pool.mount(path)
        pool.await_state(path, "online")
    objects |= fill(bucket, "after")
    pool.await_repairs()
    assert_holds(bucket, objects)
    assert pool.admin("scrub", "--wait")["repaired"] == 0


def test_a_hung_drive_is_taken_out_while_requests_go_on(pool, bucket):
    body = noise(MIB)
    bucket.put("k", body)
    # Opening a pipe that has no writer never ends.
    hung = next(path for path in pool.paths if body[:64] in shard_files(path).pop().read_bytes())
    (shard,) = shard_files(hung)
    shard.unlink()
    os.mkfifo(shard)
    with ThreadPoolExecutor(1) as background:
        reading = background.submit(bucket.read, "k")
        assert_holds(bucket, fill(bucket))
    assert reading.result() == body
    assert pool.states()[str(hung)] == "offline"
    assert "has not answered" in pool.server.log()

    os.close(os.open(shard, os.O_WRONLY))
    shard.unlink()
    pool.await_state(hung, "online")
    assert pool.admin("heal", "--wait")["repaired"] == 1


def test_a_read_that_meets_rot_gets_the_right_bytes_and_repairs_it(pool, bucket):
    body = noise(MIB)
    bucket.put("k", body)
    (rotten,) = (file for file in pool.shards() if body[:64] in file.read_bytes())
    flip(rotten, 100)
    assert bucket.read("k", Range="bytes=50-150") == body[50:151]
    wait_until(lambda: not rotten.exists(), "the rotten shard is replaced")
    assert len(pool.shards()) == 6
    assert pool.admin("scrub", "--wait")["repaired"] == 0


def test_a_range_needs_only_the_shards_that_hold_it(pool, bucket):
    body = noise(MIB)
    bucket.put("k", body)
    needed = {file for file in pool.shards() if any(body[at : at + 16] in file.read_bytes() for at in (0, 65530))}
    needed |= {file for file in pool.shards() if body[65536:65600] in file.read_bytes()}
    for file in pool.shards() - needed:
        file.unlink()
    assert bucket.read("k", Range="bytes=0-999") == body[:1000]
    with refused(500, "InternalError"):
        bucket.read("k")


def test_the_scrub_repairs_what_parity_can_and_names_the_rest(pool, bucket):
    bucket.set_versioning("Enabled")
    shards = {}
    for key in ("scattered", "lost", "sound"):
        before = pool.shards()
        version = bucket.put(key, noise(MIB, key))["VersionId"]
        shards[key] = version, sorted(pool.shards() - before)
    bucket.put("lost", b"a newer version")
    # Every shard is hit, parity too, but no stripe more than twice.
    for number, file in enumerate(shards["scattered"][1]):
        flip(file, number // 2 * 66_000 + 5)
    for file in shards["lost"][1][:3]:
        flip(file, 5)
    for file in shards["lost"][1][3:5]:
        file.unlink()

    assert "1 objects are damaged" in pool.refusal("scrub", "--wait")
    report = pool.admin("scrub", "--status")
    assert [report[field] for field in ("state", "checked", "repaired", "failed")] == ["done", 4, 1, 1]
    assert [(each["bucket"], each["key"], each["version"]) for each in report["damaged"]] == [
        (bucket.name, "lost", shards["lost"][0])
    ]
    bucket.delete_object(Key="lost", VersionId=shards["lost"][0])
    report = pool.admin("scrub", "--wait")
    assert (report["repaired"], report["damaged"]) == (0, [])
    assert bucket.read("scattered") == noise(MIB, "scattered")


def test_the_scrub_names_damage_on_a_single_drive(launch):
    server = launch()
    bucket = Bucket.create(server)
    bucket.put("k", noise(MIB))
    flip(server.blob_files().pop(), 900_000)
    assert "frame 13 fails its checksum" in Caller(server).command("scrub", "--wait", succeeds=False).stdout


def test_a_slow_scrub_goes_on_after_a_restart_and_can_be_stopped(launch, tmp_path):
    pool = Pool(launch, tmp_path, config={"scrub": {"mibPerSecond": 1}})
    bucket = Bucket.create(pool.server)
    for number in range(40):
        bucket.put(str(number), noise(MIB))
    started = pool.admin("scrub")["started"]
    checked = wait_until(lambda: pool.admin("scrub", "--status")["checked"], "the scrub has saved progress")
    pool.server.kill()
    pool.server.start()
    assert pool.admin("scrub", "--status")["checked"] >= checked
    wait_until(lambda: pool.admin("scrub", "--status")["checked"] > checked, "the scrub goes on")
    report = pool.admin("scrub", "--stop")
    assert (report["state"], report["started"]) == ("stopped", started)


def test_scrubs_come_by_themselves(launch):
    root = Caller(launch(config={"scrub": {"every": "100ms"}}))
    wait_until(lambda: root.admin("scrub", "--status")["state"] == "done", "a scrub has run")


@pytest.mark.parametrize(("name", "factor"), [("STANDARD", 6 / 4), ("REDUCED_REDUNDANCY", 6 / 5)])
@pytest.mark.parametrize("size", [MIB, MIB + 1, 9 * MIB + 12345])
def test_a_class_sets_the_parity_and_little_room_is_wasted(pool, bucket, name, factor, size):
    bucket.put("k", noise(size), StorageClass=name)
    assert factor * size < sum(file.stat().st_blocks * 512 for file in pool.shards()) < 1.05 * factor * size
    usage = pool.admin("usage")
    assert {"class": name, "pool": "default", "objects": 1, "bytes": size} in usage["classes"]
    assert usage["pools"][0]["storedBytes"] == sum(file.stat().st_size for file in pool.shards())


def test_half_of_four_drives_serve_reads_and_take_writes_again_once_one_is_replaced(launch, tmp_path):
    pool = Pool(launch, tmp_path, count=4)
    bucket = Bucket.create(pool.server)
    objects = fill(bucket)
    pool.server.kill()
    pool.lose(*pool.paths[:2])
    pool.server.start()
    assert_holds(bucket, objects)
    with refused(503, "ServiceUnavailable"):
        # PostgreSQL takes a small body without any drive.
        bucket.put("k", noise(MIB) if postgres.is_default_engine() else b"x")
    pool.admin("drives", "replace", pool.paths[0], "--wait")
    assert_holds(bucket, objects | fill(bucket, "later"))


def test_a_write_that_loses_a_drive_is_acknowledged_and_repaired_when_it_is_back(pool, bucket):
    body = noise(2 * MIB)
    upload = wire.begin_upload(pool.server, bucket.presign("put_object", "k"), len(body), body[:MIB])
    wait_until(lambda: len(pool.shards()) == 6, "the shards are begun")
    pool.unmount(pool.paths[0])
    upload.send(body[MIB:])
    assert upload.getresponse().status == 200
    upload.close()
    assert pool.admin("usage")["pools"][0]["queuedRepairs"] == 1
    pool.server.restart()
    pool.mount(pool.paths[0])
    pool.await_repairs()
    pool.lose(*pool.paths[1:3])
    assert bucket.read("k") == body

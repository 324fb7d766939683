import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.bucket import Bucket
from harness.content import GIB, KIB, MIB, noise
from harness.drives import pool_config, shard_files
from harness.identities import Caller
from harness.waiting import wait_until
from loop_disk import opened
from writer import Writer

CUTS = int(os.environ.get("STOWD_TEST_CUTS", "20"))
WRITERS = 8
SEED = os.environ.get("STOWD_TEST_SEED", "1")


@pytest.fixture
def disk(disk):
    disk.format(2 * GIB)
    disk.mount()
    return disk


def cut_power_under_load(disk, server, writers, moments):
    def acknowledged():
        return sum(writer.acknowledged for writer in writers)

    target = acknowledged() + moments.randint(10, 250)
    with ThreadPoolExecutor(len(writers)) as pool:
        try:
            running = [pool.submit(writer.write_until_cut_off) for writer in writers]
            wait_until(lambda: acknowledged() >= target or any(each.done() for each in running), "enough is written")
            # Not a wait: this moves the cut to any point within the requests in flight.
            time.sleep(moments.uniform(0, 0.05))
            disk.cut_power()
        finally:
            server.kill()
    for each in running:
        each.result()


def test_cut_drops_what_was_not_synced(disk):
    body = noise(MIB)
    for name in ("synced", "overwritten"):
        (disk.path / name).write_bytes(body)
    for path in (disk.path / "synced", disk.path / "overwritten", disk.path):
        with opened(path) as descriptor:
            os.fsync(descriptor)
    with (disk.path / "overwritten").open("r+b") as file:
        file.write(bytes(4 * KIB))
    (disk.path / "unsynced").write_bytes(body)

    disk.cut_power()
    disk.remount()

    assert not (disk.path / "unsynced").exists()
    assert (disk.path / "synced").read_bytes() == (disk.path / "overwritten").read_bytes() == body


def pool_on(disk):
    return [disk.path / f"d{number}" for number in range(1, 7)]


def blobs_on(disk):
    return shard_files(disk.path / "data", *pool_on(disk))


each_store = pytest.mark.parametrize(
    ("engine", "is_pooled"), [("fjall", False), ("sled", False), ("fjall", True)], ids=["fjall", "sled", "erasure"]
)


@each_store
def test_nothing_acknowledged_is_lost_torn_or_leaked_in_power_cuts(disk, launch, engine, is_pooled):
    server = launch(engine=engine, config=pool_config(pool_on(disk)) if is_pooled else None)
    bucket, moments = Bucket.create(server), random.Random(SEED)
    writers = [Writer(disk, bucket, f"{SEED}-{number}") for number in range(WRITERS)]

    for cut in range(1, CUTS + 1):
        print(f"cut {cut} with STOWD_TEST_SEED={SEED}")
        cut_power_under_load(disk, server, writers, moments)
        disk.remount()
        if cut % 10 == 0:
            server.offline("fsck")
        server.start()
        for writer in writers:
            writer.check_promises()
        promised = {key: held[:2] for writer in writers for key, held in writer.promised.items() if held}
        assert {entry["Key"]: (entry["ETag"], entry["Size"]) for entry in bucket.listing()} == promised

    if is_pooled:
        # What was acknowledged must be durable in every shard and mirror, and not only in enough to be read.
        scrubbed = Caller(server).admin("scrub", "--wait")
        assert (scrubbed["checked"], scrubbed["repaired"]) == (len(promised), 0)
        assert "mirror of the index is lost" not in server.log()
    assert blobs_on(disk)
    bucket.delete_all()
    for upload in bucket.uploads():
        bucket.abort_multipart_upload(Key=upload["Key"], UploadId=upload["UploadId"])
    wait_until(lambda: not blobs_on(disk), "no blob is left")


@each_store
def test_store_survives_a_cut_right_after_its_first_start(disk, launch, engine, is_pooled):
    config = pool_config(pool_on(disk)) if is_pooled else None
    server = launch(engine=engine, config=config, credentials=False, arguments=["--bucket", "first"])
    disk.cut_power()
    server.kill()
    disk.remount()
    assert server.secret_key in (server.data / "credentials.env").read_text()
    server.start()
    assert Bucket(server, "first").names() == []

import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.bucket import Bucket
from harness.content import GIB, KIB, MIB, noise
from harness.variants import each_engine
from harness.waiting import wait_until
from loop_disk import opened
from writer import Writer

CUTS = 20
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


@each_engine
def test_nothing_acknowledged_is_lost_torn_or_leaked_in_20_cuts(disk, launch, engine):
    server = launch(engine=engine)
    bucket, moments = Bucket.create(server), random.Random(SEED)
    writers = [Writer(disk, bucket, f"{SEED}-{number}") for number in range(WRITERS)]

    for cut in range(1, CUTS + 1):
        print(f"cut {cut} with STOWD_TEST_SEED={SEED}")
        cut_power_under_load(disk, server, writers, moments)
        disk.remount()
        server.start()
        for writer in writers:
            writer.check_promises()
        promised = {key: held[:2] for writer in writers for key, held in writer.promised.items() if held}
        assert {entry["Key"]: (entry["ETag"], entry["Size"]) for entry in bucket.listing()} == promised

    assert server.blob_files()
    bucket.delete_all()
    for upload in bucket.uploads():
        bucket.abort_multipart_upload(Key=upload["Key"], UploadId=upload["UploadId"])
    wait_until(lambda: not server.blob_files(), "no blob is left")


@each_engine
def test_store_survives_a_cut_right_after_its_first_start(disk, launch, engine):
    server = launch(engine=engine, credentials=False, arguments=["--bucket", "first"])
    disk.cut_power()
    server.kill()
    disk.remount()
    assert server.secret_key in (server.data / "credentials.env").read_text()
    server.start()
    assert Bucket(server, "first").names() == []

"""A pool in which one drive is a file system of its own, which really hangs, dies, fills up or is unmounted."""

import shutil
import subprocess

import pytest

from harness.bucket import Bucket
from harness.content import GIB, MIB, noise
from harness.drives import Pool, assert_holds, fill, shard_files
from harness.waiting import wait_until


@pytest.fixture
def start(disk, launch, tmp_path):
    def start(size):
        disk.format(size)
        disk.mount()
        pool = Pool(launch, tmp_path, count=3, parity=1, first=disk.path, data=tmp_path / "data")
        return pool, Bucket.create(pool.server)

    return start


def with_a_mirror(start, disk):
    """The index goes to the roomiest drives. The image is sparse, and larger than the room around it."""
    pool, bucket = start(shutil.disk_usage(disk.image.parent).free * 5 // 4 + 4 * GIB)
    assert disk.path in pool.mirrors()
    return pool, bucket, fill(bucket)


def test_a_frozen_mirror_is_taken_out_and_comes_back(start, disk):
    pool, bucket, objects = with_a_mirror(start, disk)
    subprocess.run(["fsfreeze", "--freeze", disk.path], check=True)
    try:
        objects |= fill(bucket, "frozen")
        assert pool.states()[str(disk.path)] == "offline"
        assert_holds(bucket, objects)
    finally:
        subprocess.run(["fsfreeze", "--unfreeze", disk.path], check=True)
    pool.await_state(disk.path, "online")
    pool.await_repairs()
    pool.lose(pool.paths[1])
    assert_holds(bucket, objects)


def test_a_dead_drive_is_taken_out_and_its_mount_point_stays_empty(start, disk):
    pool, bucket, objects = with_a_mirror(start, disk)
    disk.cut_power()
    objects |= fill(bucket, "dead")
    pool.await_state(disk.path, "offline")
    wait_until(disk.try_to_unmount, "the server has let go of the drive")
    objects |= fill(bucket, "unmounted")
    assert_holds(bucket, objects)
    assert list(disk.path.iterdir()) == []
    disk.mount()
    pool.await_state(disk.path, "online")


def test_a_small_drive_that_is_full_leaves_the_rest_to_the_large_ones(start, disk):
    pool, bucket = start(GIB // 16)
    objects = {str(number): noise(16 * MIB, number) for number in range(8)}
    for key, body in objects.items():
        bucket.put(key, body)
    assert 0 < len(shard_files(disk.path)) < len(objects)
    pool.lose(pool.paths[1])
    assert_holds(bucket, objects)

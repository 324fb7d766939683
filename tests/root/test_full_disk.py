import errno
import itertools
import re
import signal

import pytest
from botocore.exceptions import ClientError

from harness.bucket import Bucket
from harness.content import KIB, MIB, noise
from harness.sdk import status
from harness.variants import each_engine
from harness.waiting import wait_until

DISK = 256 * MIB
LARGE, SMALL = 8 * MIB, 48 * KIB


class Store:
    """A bucket, and what it has acknowledged."""

    def __init__(self, server):
        self.bucket = Bucket.create(server)
        self.sizes = {}
        self.keys = (f"{number:06}" for number in itertools.count())

    def accepts(self, size):
        """The only refusal allowed is the one that says why."""
        key = next(self.keys)
        try:
            self.bucket.put(key, noise(size, key))
        except ClientError as error:
            refusal = error.response
        else:
            self.sizes[key] = size
            return True
        assert (status(refusal), refusal["Error"]["Code"]) == (507, "InsufficientStorage")
        assert re.search("full|space|room", refusal["Error"]["Message"])
        return False

    def fill(self, *sizes):
        for size in sizes:
            assert not all(self.accepts(size) for _ in range(DISK // size + 1)), "more was stored than fits"

    def assert_serves_reads(self):
        assert self.bucket.server.is_ready()
        assert self.bucket.names() == list(self.sizes)
        # Spread over all objects, with the last that got in.
        for key in list(self.sizes)[:: -(len(self.sizes) // 100 + 1)]:
            assert self.bucket.read(key) == noise(self.sizes[key], key)

    def assert_recovers(self, *sizes):
        self.fill(*sizes)
        self.assert_serves_reads()

        self.bucket.server.restart()
        self.fill(*sizes)
        self.assert_serves_reads()

        self.bucket.delete_object(Key=next(iter(self.sizes)))
        self.bucket.delete_all()
        self.sizes.clear()
        # More than any slack could hold, so the deleted objects' space must have come back.
        for size in [LARGE] * 6 + [SMALL]:
            wait_until(lambda size=size: self.accepts(size), "writes work again")
        self.assert_serves_reads()


@pytest.fixture
def store(disk, launch, engine):
    disk.format(DISK)
    disk.mount()
    return Store(launch(engine=engine))


def take_all_free_space(path):
    with path.open("wb", buffering=0) as file:
        for size in (MIB, 4 * KIB):
            with pytest.raises(OSError, check=lambda error: error.errno == errno.ENOSPC):  # noqa: PT012
                while True:
                    file.write(bytes(size))


@each_engine
def test_disk_filled_by_large_objects_recovers(store):
    store.assert_recovers(LARGE, MIB, 100 * KIB)


@each_engine
def test_disk_filled_by_small_objects_recovers(store):
    store.assert_recovers(SMALL)


@each_engine
@pytest.mark.parametrize("while_stopped", [False, True], ids=["running", "stopped"])
def test_disk_filled_by_another_program_recovers(disk, store, while_stopped):
    assert all(store.accepts(size) for size in [LARGE] * 14 + [SMALL] * 20)
    server = store.bucket.server
    if while_stopped:
        server.stop()
        take_all_free_space(disk.path / "other")
        server.start()
    else:
        # A server that looked meanwhile would free its ballast, and the other program would take that too.
        server.process.send_signal(signal.SIGSTOP)
        take_all_free_space(disk.path / "other")
        server.process.send_signal(signal.SIGCONT)
    assert not store.accepts(LARGE)
    store.assert_recovers(SMALL, 100)

import os

import pytest

from loop_disk import LoopDisk


@pytest.fixture
def disk(tmp_path):
    assert os.geteuid() == 0, "these tests mount file systems: run them as root"
    disk = LoopDisk(tmp_path)
    yield disk
    disk.unmount()
    disk.image.unlink(missing_ok=True)


@pytest.fixture
def launch(disk, launch):
    """Puts the data on the disk. Asking for the disk first has the servers ended before it is unmounted."""
    return lambda **settings: launch(**{"data": disk.path / "data"} | settings)

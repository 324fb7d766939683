"""Real servers that several of these tests share."""

import pytest

from harness.stores import Minio
from harness.vault import Vault


@pytest.fixture(scope="module")
def vault(tmp_path_factory):
    vault = Vault(tmp_path_factory.mktemp("vault"))
    try:
        vault.start()
        yield vault
    finally:
        vault.kill()


@pytest.fixture(scope="module")
def pool_store(tmp_path_factory):
    """For the pools of fleets."""
    yield from Minio(tmp_path_factory.mktemp("pool")).while_running()

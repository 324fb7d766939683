"""Real servers that several of these tests share."""

import pytest

from harness.vault import Vault


@pytest.fixture(scope="module")
def vault(tmp_path_factory):
    vault = Vault(tmp_path_factory.mktemp("vault"))
    try:
        vault.start()
        yield vault
    finally:
        vault.kill()

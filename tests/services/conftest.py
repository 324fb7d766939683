"""Real servers that several of these tests share."""

import pytest

from harness import browser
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


@pytest.fixture(scope="module")
def chromium():
    with browser.chromium() as chromium:
        yield chromium


@pytest.fixture
def tab(chromium):
    """Opens a server's console in a browser profile of its own. An error in any page fails the test."""
    tabs = []

    def open_tab(server, **settings):
        tabs.append(browser.Tab(chromium, server, **settings))
        return tabs[-1]

    yield open_tab
    for each in tabs:
        each.page.context.close()
    assert [error for each in tabs for error in each.errors] == []

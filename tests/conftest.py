"""Fixtures for every Python suite. No server outlives its fixture, and a panic in one fails the test."""

import contextlib
import functools
import itertools
import os

import pytest

pytest.register_assert_rewrite("harness")

from harness import postgres  # noqa: E402
from harness.bucket import Bucket  # noqa: E402
from harness.identities import Caller  # noqa: E402
from harness.server import Server  # noqa: E402
from harness.variants import VARIANTS  # noqa: E402


@pytest.fixture(scope="session", autouse=True)
def _hide_the_users_aws_settings(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "BOTO_"))]:
            patch.delenv(name)
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield


@contextlib.contextmanager
def _launcher(folder):
    numbers = itertools.count()

    def end(server):
        server.kill()
        if server.own_database:
            postgres.drop(server.own_database)
        print(server.log()[-4000:])
        assert "panicked" not in server.log()

    def launch(**settings):
        server = Server(folder / f"server-{next(numbers)}", **settings)
        stack.callback(end, server)
        server.start()
        return server

    with contextlib.ExitStack() as stack:
        yield launch


@pytest.fixture
def launch(tmp_path):
    """Starts a server for this test alone. Takes the arguments of `Server`."""
    with _launcher(tmp_path) as launch:
        yield launch


@pytest.fixture(scope="module")
def launch_for_module(tmp_path_factory):
    with _launcher(tmp_path_factory.mktemp("module")) as launch:
        yield launch


@pytest.fixture(scope="session")
def _shared_servers(tmp_path_factory):
    with _launcher(tmp_path_factory.mktemp("shared")) as launch:
        yield functools.cache(lambda variant: launch(**VARIANTS[variant]))


@pytest.fixture
def server(request, _shared_servers):
    """A server that other tests use too."""
    return _shared_servers(getattr(request, "param", "http"))


@pytest.fixture
def bucket(server):
    return Bucket.create(server)


@pytest.fixture
def versioned(bucket):
    bucket.set_versioning("Enabled")
    return bucket


@pytest.fixture
def root(server):
    return Caller(server)

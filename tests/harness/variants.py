"""The kinds of shared server, and marks that repeat a test on several. Without a mark, a test gets `http`."""

import pytest

from harness import team
from harness.server import ENGINES

CLASSES = {name: {"pool": "default"} for name in ("STANDARD_IA", "GLACIER", "DEEP_ARCHIVE")}
VARIANTS = {
    "http": {},
    "tls": {"tls": True},
    "sled": {"engine": "sled"},
    "team": {"config": team.config()},
    "classes": {"config": {"storageclass": {"classes": CLASSES}}},
}


def on(*variants):
    """A run on PostgreSQL leaves out the server on sled, which is the same as in any other run."""
    kept = [name for name in variants if name != "sled" or name in ENGINES]
    return pytest.mark.parametrize("server", kept, indirect=True)


also_on_tls = on("http", "tls")
also_on_sled = on("http", "sled")
everywhere = on("http", "tls", "sled")

# For tests that launch a server of their own.
each_engine = pytest.mark.parametrize("engine", ENGINES)
each_transport = pytest.mark.parametrize("tls", [False, True], ids=["http", "tls"])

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
    return pytest.mark.parametrize("server", variants, indirect=True)


also_on_tls = on("http", "tls")
also_on_sled = on("http", "sled")
everywhere = on("http", "tls", "sled")

# For tests that launch a server of their own.
each_engine = pytest.mark.parametrize("engine", ENGINES)
each_transport = pytest.mark.parametrize("tls", [False, True], ids=["http", "tls"])

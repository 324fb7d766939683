"""Stores that earlier releases wrote open whole, and keep their format until `stowd migrate` raises it."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest

from harness import programs, showcase
from harness.bucket import Bucket
from harness.content import tree_digests
from harness.identities import Caller
from harness.server import Server
from harness.stand_in import stand_in

FIXTURES = Path(__file__).parents[1] / "upgrades"
NEWEST = 2


@pytest.fixture
def unpack(tmp_path):
    """Gives a server that is not started yet on a fixture, and what was seen of that when it was made."""
    with stand_in(lambda _: (503, b"")) as refuser:
        servers = []

        def unpack(number, *, is_full=None):
            with tarfile.open(FIXTURES / f"format-{number}.tar.xz") as archive:
                archive.extractall(tmp_path, filter="data")
            config = showcase.full_config(refuser.url) if is_full or number > 1 else showcase.PLAIN
            servers.append(Server(tmp_path, engine="fjall", config=config, secret_key=showcase.SECRET_KEY))
            return servers[-1], json.loads((tmp_path / "expected.json").read_text())

        yield unpack
        for server in servers:
            server.kill()


def format_of(server):
    return json.loads((server.data / "label.json").read_text())["format"]


def as_far_as(seen, expected):
    """A later release may say more."""
    if isinstance(seen, dict) and isinstance(expected, dict):
        return {name: as_far_as(seen.get(name), value) for name, value in expected.items()}
    if isinstance(seen, list) and isinstance(expected, list) and len(seen) == len(expected):
        return list(map(as_far_as, seen, expected))
    return seen


def assert_whole(server, expected):
    server.offline("fsck")
    server.start()
    assert as_far_as(showcase.describe(server), expected["seen"]) == expected["seen"]
    objects = Bucket(server, "objects")
    assert "copy" in objects.through(Caller(server, *expected["user"]).s3).names()
    objects.delete_all()
    objects.put("new", b"new")
    server.stop()
    server.offline("fsck")


@pytest.mark.parametrize("number", range(1, NEWEST + 1))
def test_a_store_of_each_format_opens_whole_and_keeps_that_format(unpack, number):
    server, expected = unpack(number)
    assert_whole(server, expected)
    assert format_of(server) == number


def test_a_backup_from_an_earlier_release_is_restored(unpack):
    server, expected = unpack(2)
    shutil.rmtree(server.data / "index")
    server.offline("restore", server.folder / "index.backup")
    assert_whole(server, expected)


def test_only_migrate_raises_the_format(unpack):
    server, expected = unpack(1, is_full=True)
    server.start()
    server.stop()
    assert "run stowd migrate" in server.log()
    assert "Add --apply" in server.offline("migrate").stdout
    assert format_of(server) == 1

    server.offline("migrate", "--apply")
    assert_whole(server, expected | {"seen": expected["seen"] | {"owed events": [0]}})
    assert (format_of(server), server.log().count("run stowd migrate")) == (NEWEST, 1)
    assert "has the newest format" in server.offline("migrate").stdout


def test_a_newer_format_is_refused_untouched(unpack):
    server, _ = unpack(2)
    label = server.data / "label.json"
    label.write_text(json.dumps(json.loads(label.read_text()) | {"format": NEWEST + 1}))
    before = tree_digests(server.data)
    refusals = [programs.run(server.command, server.own_environment, succeeds=False)]
    for words in ["fsck", "--apply"], ["migrate", "--apply"], ["restore", server.folder / "index.backup", "--replace"]:
        refusals.append(server.offline(*words, succeeds=False))
    assert all("use a newer stowd" in refusal.stderr for refusal in refusals)
    assert tree_digests(server.data) == before

"""A server on a pool of drives, and what a test can do to those drives."""

import json
import shutil

from harness import programs
from harness.content import KIB, MIB, noise
from harness.identities import Caller
from harness.waiting import wait_until

# Around the borders of the inline body, the frame and the stripe.
SIZES = (0, 1, 64 * KIB, 64 * KIB + 1, 256 * KIB - 32, 256 * KIB, 700_001, 3 * MIB)


def pool_config(paths, parity=2, **more):
    return {
        "pools": {"default": {"drives": list(map(str, paths))}},
        "storageclass": {"standard": f"EC:{parity}"},
    } | more


def shard_files(*paths):
    return {file for path in paths for file in (path / "blobs").glob("*/*")}


def flip(file, offset):
    with file.open("r+b") as stream:
        stream.seek(offset)
        byte = stream.read(1)[0]
        stream.seek(offset)
        stream.write(bytes([byte ^ 1]))


def fill(bucket, prefix="o"):
    objects = {f"{prefix}-{size}": noise(size, prefix) for size in SIZES}
    for key, body in objects.items():
        bucket.put(key, body)
    return objects


def assert_holds(bucket, objects):
    assert [key for key, body in objects.items() if bucket.read(key) != body] == []


class Pool:
    def __init__(self, launch, folder, count=6, parity=2, config=None, first=None, **settings):
        self.paths = [folder / f"d{number}" for number in range(1, count + 1)]
        self.paths[0] = first or self.paths[0]
        self.server = launch(config=pool_config(self.paths, parity, **config or {}), **settings)

    def admin(self, *arguments):
        return Caller(self.server).admin(*arguments)

    def refusal(self, *arguments):
        return Caller(self.server).command(*arguments, succeeds=False).stderr

    def states(self):
        return {drive["path"]: drive["state"] for drive in self.admin("drives")}

    def await_state(self, path, state):
        wait_until(lambda: self.states()[str(path)] == state, f"{path} is {state}")

    def mirrors(self):
        marked = {drive["path"] for drive in self.admin("drives") if drive["index"]}
        return [path for path in self.paths if str(path) in marked]

    def mirrors_first(self):
        """All drives, from those whose loss costs most. With the index in PostgreSQL, none has a mirror."""
        return list(dict.fromkeys(self.mirrors() + self.paths))

    def await_repairs(self):
        wait_until(lambda: not any(pool["queuedRepairs"] for pool in self.admin("usage")["pools"]), "all is repaired")

    def shards(self):
        return shard_files(*self.paths)

    def lose(self, *paths):
        """Leaves an empty folder, as a drive that is unmounted or swapped for a new one does."""
        for path in paths:
            shutil.rmtree(self.unmount(path))

    def unmount(self, path):
        away = path.rename(path.with_suffix(".away"))
        path.mkdir()
        return away

    def mount(self, path):
        path.with_suffix(".away").rename(path)

    def configure(self, paths):
        file = self.server.folder / "stowd.json"
        config = json.loads(file.read_text())
        config["pools"]["default"]["drives"] = list(map(str, paths))
        file.write_text(json.dumps(config))

    def refused_start(self):
        return programs.run(self.server.command, self.server.own_environment, succeeds=False).stderr

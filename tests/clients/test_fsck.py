"""`stowd fsck` on stores that a test has damaged."""

import json

from harness import programs
from harness.bucket import Bucket
from harness.content import KIB, noise, tree_digests
from harness.drives import Pool, assert_holds, fill, flip, shard_files

BLOB = 100 * KIB


def findings(server, *flags, succeeds=False):
    lines = server.offline("fsck", "--json", *flags, succeeds=succeeds).stdout.splitlines()
    return sorted((it["kind"], it["subject"].partition(" (")[0], it["mended"]) for it in map(json.loads, lines))


def plant_stray(root):
    stray = root / "blobs" / "00" / "0000000000000000-1"
    stray.parent.mkdir(exist_ok=True)
    stray.write_bytes(b"stray")
    return stray


def test_it_names_each_damaged_object_and_deletes_only_strays_and_only_when_asked(launch):
    server = launch()
    bucket, files = Bucket.create(server, "checked"), {}
    for key in ("flipped", "cut", "missing", "sound"):
        before = server.blob_files()
        bucket.put(key, noise(BLOB, key))
        [files[key]] = server.blob_files() - before
    bucket.copy("flipped", "copy")
    assert "in use by another stowd" in server.offline("fsck", succeeds=False).stderr
    server.kill()
    assert "Checked 5 versions" in server.offline("fsck").stdout

    flip(files["flipped"], BLOB - 1)
    files["cut"].write_bytes(files["cut"].read_bytes()[:-1])
    files["missing"].unlink()
    stray = plant_stray(server.data)
    stray.with_name("notes.txt").write_text("not a blob")
    before = tree_digests(server.data / "blobs")
    damaged = [("damaged", f"checked/{key}", False) for key in ("copy", "cut", "flipped", "missing")]
    assert findings(server) == [*damaged, ("stray", "the data folder", False)]
    assert tree_digests(server.data / "blobs") == before
    assert findings(server, "--apply") == [*damaged, ("stray", "the data folder", True)]
    assert before.keys() - tree_digests(server.data / "blobs").keys() == {f"00/{stray.name}"}

    server.start()
    assert bucket.read("sound") == noise(BLOB, "sound")
    bucket.delete_all()
    server.stop()
    assert findings(server, succeeds=True) == []


def test_it_rebuilds_shards_and_says_which_drive_it_could_not_search(launch, tmp_path):
    pool = Pool(launch, tmp_path, count=4)
    server, bucket = pool.server, Bucket.create(pool.server, "striped")
    bucket.put("key", noise(BLOB))
    [shard] = shard_files(pool.paths[0])
    objects = fill(bucket) | {"key": noise(BLOB)}
    server.stop()
    flip(shard, 10)
    plant_stray(pool.paths[1])
    found = [("degraded", "striped/key"), ("stray", "drive 2 of the pool default")]
    assert findings(server) == [(*each, False) for each in found]
    assert findings(server, "--apply", succeeds=True) == [(*each, True) for each in found]
    assert findings(server, succeeds=True) == []

    pool.unmount(pool.paths[3])
    assert findings(server) == [("unchecked", "drive 4 of the pool default", False)]
    server.start()
    assert_holds(bucket, objects)


def test_strays_in_a_remote_pool_may_be_another_stores(launch):
    remote = Bucket.create(launch())
    keys = {"accessKey": remote.server.access_key, "secretKey": remote.server.secret_key}
    config = {"pools": {"default": {"url": f"s3://{remote.name}/p", "endpoint": remote.server.url, **keys}}}
    own, other = (Bucket.create(launch(config=config)) for _ in range(2))
    for bucket in own, other:
        bucket.put("key", noise(BLOB))
    own.server.stop()
    assert findings(own.server, "--local", succeeds=True) == []
    assert findings(own.server, "--apply") == [("stray", "the pool default", False)]
    assert other.read("key") == noise(BLOB)
    assert findings(own.server, "--apply", "--exclusive", succeeds=True) == [("stray", "the pool default", True)]
    assert len(remote.names()) == 1
    assert findings(own.server, succeeds=True) == []


def test_it_makes_no_store(tmp_path):
    command = [programs.stowd_binary(), "fsck", "--data", tmp_path / "mistyped"]
    assert "holds no store" in programs.run(command, programs.bare_environment(tmp_path), succeeds=False).stderr
    assert not (tmp_path / "mistyped").exists()

"""What happens to a store when its pools change, or when it is copied. Another stowd is the remote store."""

import shutil

import pytest

from harness.bucket import Bucket
from harness.content import MIB, noise
from harness.indexes import copy_of_index, index_of
from harness.waiting import wait_until


@pytest.fixture
def remote(launch):
    return Bucket.create(launch())


def config(remote, glacier, **prefixes):
    keys = {"endpoint": remote.server.url, "accessKey": remote.server.access_key, "secretKey": remote.server.secret_key}
    pools = {name: {"url": f"s3://{remote.name}/{prefix}", **keys} for name, prefix in prefixes.items()}
    return {"pools": pools, "storageclass": {"classes": {"GLACIER": {"pool": glacier}}}}


def successor(launch, server, settings):
    return launch(data=server.data, config=settings | index_of(server))


def test_a_new_address_must_have_the_pools_objects(launch, remote):
    first = launch(config=config(remote, "cold", cold="right"))
    name = Bucket.create(first).name
    Bucket(first, name).put("k", b"far", StorageClass="GLACIER")
    first.stop()
    with pytest.raises(AssertionError, match=r"its objects cannot be found in s3://.*/typo"):
        successor(launch, first, config(remote, "cold", cold="typo"))
    (key,) = remote.names()
    remote.copy(key, key.replace("right", "moved"))
    assert Bucket(successor(launch, first, config(remote, "cold", cold="moved")), name).read("k") == b"far"


def test_a_copy_goes_to_the_pool_that_its_class_has_now(launch, remote):
    first = launch(config=config(remote, "old", old="old"))
    name = Bucket.create(first).name
    Bucket(first, name).put("k", noise(MIB), StorageClass="GLACIER")
    first.stop()
    bucket = Bucket(successor(launch, first, config(remote, "new", old="old", new="new")), name)
    bucket.copy("k", "k", StorageClass="GLACIER")
    wait_until(lambda: [key[:3] for key in remote.names()] == ["new"], "the object is in the new pool alone")
    assert bucket.read("k") == noise(MIB)


def test_starting_a_snapshot_deletes_nothing_that_the_original_wrote_later(launch, remote, tmp_path):
    settings = config(remote, "cold", cold="cold")
    bucket = Bucket.create(launch(config=settings))
    bucket.put("before", b"1", StorageClass="GLACIER")
    shutil.copytree(bucket.server.data, tmp_path / "snapshot", ignore=shutil.ignore_patterns("ballast", "*.new"))
    settings |= copy_of_index(bucket.server)
    bucket.put("after", b"2", StorageClass="GLACIER")
    # Once this deletion is through, so is whatever the start has found to delete.
    copy = Bucket(launch(data=tmp_path / "snapshot", config=settings), bucket.name)
    copy.put("own", b"3", StorageClass="GLACIER")
    copy.delete_object(Key="own")
    wait_until(lambda: len(remote.names()) <= 2, "the copy has deleted its own object")
    assert (bucket.read("before"), bucket.read("after")) == (b"1", b"2")

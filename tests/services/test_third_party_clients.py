"""Round trips with other people's clients. Each is told where the server is and what to trust, and little else."""

import functools

import pytest

from harness.bucket import Bucket, fresh_name
from harness.content import MIB, tree_digests, write_tree
from harness.programs import mc_environment
from harness.variants import also_on_tls

pytestmark = also_on_tls


@pytest.fixture
def tree(tmp_path):
    # The largest file is past the size at which each client turns to multipart uploads.
    return write_tree(tmp_path / "tree", 70 * MIB)


@pytest.fixture
def back(tmp_path):
    (tmp_path / "back").mkdir()
    return tmp_path / "back"


@pytest.fixture
def name(server):
    """A name for the client to make a bucket with, and to remove it again."""
    name = fresh_name()
    yield name
    assert server.s3.list_buckets(Prefix=name)["Buckets"] == []


def trust(server, flag):
    return [flag, server.ca_bundle] if server.tls else []


def assert_mirrored(tree, bucket, back):
    digests = tree_digests(tree)
    assert sorted(bucket.names()) == sorted(digests)
    assert tree_digests(back) == digests


def test_rclone_syncs_checks_and_moves(server, name, tree, back):
    settings = {
        "TYPE": "s3",
        "PROVIDER": "Other",
        "ENDPOINT": server.url,
        "ACCESS_KEY_ID": server.access_key,
        "SECRET_ACCESS_KEY": server.secret_key,
        "UPLOAD_CUTOFF": "16M",
    }
    # rclone brings its own HTTP client, which its SDK cannot add a bundle to.
    environment = {f"RCLONE_CONFIG_STOWD_{key}": value for key, value in settings.items()} | {"AWS_CA_BUNDLE": ""}
    flags = ["--retries", "1", "--low-level-retries", "1", *trust(server, "--ca-cert")]
    rclone, remote = functools.partial(server.run, "rclone", *flags, environment=environment), f"stowd:{name}"

    rclone("mkdir", remote)
    rclone("sync", tree, remote)
    rclone("check", tree, remote)
    rclone("moveto", f"{remote}/deep/er/large", f"{remote}/moved")
    (tree / "deep/er/large").rename(tree / "moved")
    rclone("sync", remote, back)
    assert_mirrored(tree, Bucket(server, name), back)
    rclone("purge", remote)


def test_s5cmd_syncs_both_ways(server, name, tree, back):
    s5cmd = functools.partial(server.run, "s5cmd", "--endpoint-url", server.url, "--retry-count", "0")
    remote = f"s3://{name}"

    s5cmd("mb", remote)
    s5cmd("sync", f"{tree}/", f"{remote}/")
    s5cmd("cp", f"{remote}/*", f"{back}/")
    assert_mirrored(tree, Bucket(server, name), back)
    s5cmd("rm", f"{remote}/*")
    s5cmd("rb", remote)


@pytest.mark.parametrize("signature", [[], ["--signature-v2"]], ids=["sigv4", "sigv2"])
def test_s3cmd_syncs_describes_and_copies(server, name, tree, back, signature):
    host = f"127.0.0.1:{server.port}"
    flags = ["--host", host, "--host-bucket", host, "--ssl" if server.tls else "--no-ssl", "--no-mime-magic"]
    s3cmd = functools.partial(server.run, "s3cmd", *flags, *signature, *trust(server, "--ca-certs"))
    remote = f"s3://{name}"

    s3cmd("mb", remote)
    assert "Retrying" not in s3cmd("sync", f"{tree}/", f"{remote}/").stderr
    assert "FULL_CONTROL" in s3cmd("info", f"{remote}/empty").stdout
    s3cmd("mv", f"{remote}/many/1/1", f"{remote}/moved")
    (tree / "many/1/1").rename(tree / "moved")
    s3cmd("sync", f"{remote}/", f"{back}/")
    assert_mirrored(tree, Bucket(server, name), back)
    s3cmd("rb", "--recursive", "--force", remote)


def test_mc_mirrors_both_ways(server, name, tree, back):
    mc, remote = functools.partial(server.run, "mc", environment=mc_environment(server)), f"stowd/{name}"

    mc("mb", remote)
    mc("mirror", tree, remote)
    assert mc("diff", tree, remote).stdout == ""
    mc("mirror", remote, back)
    assert_mirrored(tree, Bucket(server, name), back)
    mc("rb", "--force", remote)


def test_restic_backs_up_prunes_checks_and_restores(server, tree, back):
    environment = {"RESTIC_REPOSITORY": f"s3:{server.url}/{fresh_name()}", "RESTIC_PASSWORD": "for this test"}
    restic = functools.partial(server.run, "restic", "--no-cache", *trust(server, "--cacert"), environment=environment)

    restic("init")
    restic("backup", tree)
    (tree / "données/日本語 ~(1).bin").write_bytes(b"changed")
    restic("backup", tree)
    restic("forget", "--keep-last", "1", "--prune", "--max-unused", "0")
    restic("check", "--read-data")
    restic("restore", f"latest:{tree}", "--target", back)
    assert tree_digests(back) == tree_digests(tree)

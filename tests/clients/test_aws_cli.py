import json

from harness import wire
from harness.content import MIB, noise, tree_digests, write_tree
from harness.variants import also_on_tls


@also_on_tls
def test_sync_mirrors_a_tree_both_ways(server, bucket, tmp_path):
    tree, remote = write_tree(tmp_path / "tree", 17 * MIB), f"s3://{bucket.name}/tree"
    server.run("aws", "s3", "sync", tree, remote)
    assert server.run("aws", "s3", "sync", tree, remote).stdout == ""

    (tree / "empty").unlink()
    (tree / "many/1/1").write_bytes(b"changed")
    server.run("aws", "s3", "sync", "--delete", tree, remote)
    server.run("aws", "s3", "sync", remote, tmp_path / "back")
    assert tree_digests(tmp_path / "back") == tree_digests(tree)


@also_on_tls
def test_large_file_survives_cp_and_mv(server, bucket, tmp_path):
    body, remote = noise(20 * MIB + 1), f"s3://{bucket.name}"
    (tmp_path / "up").write_bytes(body)
    server.run("aws", "s3", "cp", tmp_path / "up", f"{remote}/first")
    server.run("aws", "s3", "mv", f"{remote}/first", f"{remote}/second")
    server.run("aws", "s3", "cp", f"{remote}/second", tmp_path / "down")
    assert bucket.names() == ["second"]
    assert (tmp_path / "down").read_bytes() == body


def test_presign_prints_a_url_that_works(server, bucket):
    bucket.put("a b", b"body")
    url = server.run("aws", "s3", "presign", f"s3://{bucket.name}/a b").stdout.strip()
    assert wire.send(server, "GET", url).body == b"body"


def test_forced_rb_removes_a_bucket_with_objects(server, bucket):
    bucket.put("d/k")
    server.run("aws", "s3", "rb", "--force", f"s3://{bucket.name}")
    assert json.loads(server.run("aws", "s3api", "list-buckets", "--prefix", bucket.name).stdout)["Buckets"] == []

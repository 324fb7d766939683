"""aws-cli with its default settings, at sizes that take too long for `make test`."""

import itertools
import shutil
import sysconfig
from pathlib import Path

from harness.bucket import Bucket
from harness.content import GIB, file_digest, tree_digests, write_large_file
from harness.variants import each_transport

FILES = 10_000


def copy_real_tree(root):
    """Takes the files from this Python's packages and standard library, which together have more than enough."""
    folders = {name: Path(sysconfig.get_path(name)) for name in ("purelib", "stdlib")}
    files = (
        (path, root / name / path.relative_to(folder))
        for name, folder in folders.items()
        for path in folder.rglob("*")
        if path.is_file()
    )
    for source, target in itertools.islice(files, FILES):
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)
    return root


@each_transport
def test_sync_of_10000_files_returns_identical_bytes(launch, tmp_path, tls):
    server, tree = launch(tls=tls), copy_real_tree(tmp_path / "tree")
    remote, digests = f"s3://{Bucket.create(server).name}", tree_digests(tree)
    assert len(digests) == FILES
    server.run("aws", "s3", "sync", "--only-show-errors", tree, remote)
    server.run("aws", "s3", "sync", "--only-show-errors", remote, tmp_path / "back")
    assert tree_digests(tmp_path / "back") == digests


@each_transport
def test_cp_of_5_gib_returns_identical_bytes(launch, tmp_path, tls):
    server, source = launch(tls=tls), write_large_file(tmp_path / "up", 5 * GIB)
    remote = f"s3://{Bucket.create(server).name}/large"
    server.run("aws", "s3", "cp", "--only-show-errors", source, remote)
    digest = file_digest(source)
    # So that the disk holds two copies at most.
    source.unlink()
    server.run("aws", "s3", "cp", "--only-show-errors", remote, tmp_path / "down")
    assert file_digest(tmp_path / "down") == digest

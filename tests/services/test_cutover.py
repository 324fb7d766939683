"""A real MinIO replicates into stowd."""

import itertools
import threading
from datetime import datetime, timedelta, timezone

import pytest

from harness.bucket import Bucket
from harness.content import MIB, noise
from harness.identities import Caller, allow
from harness.leaving import Importer, OldMinio, contents, versions
from harness.waiting import wait_until


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    yield from OldMinio(tmp_path_factory.mktemp("minio")).while_running()


def replicate_into(old, ours):
    """With the rights that the manual lists."""
    actions = ["s3:Get*", "s3:List*", "s3:PutObject*", "s3:Replicate*", "s3:AbortMultipartUpload"]
    user = Caller(ours.server).new_user(allow([*actions, "s3:BypassGovernanceRetention"], "arn:aws:s3:::*"))
    url = ours.server.url.replace("://", f"://{user.access_key}:{user.secret_key}@")
    old.mc("replicate", "add", f"old/{ours.name}", "--remote-bucket", f"{url}/{ours.name}")


def test_every_kind_of_change_arrives_with_its_version_id(launch, old):
    theirs, ours = Bucket(old, "changes"), Bucket(launch(), "changes")
    for bucket in theirs, ours:
        bucket.create_bucket(ObjectLockEnabledForBucket=True)
    replicate_into(old, ours)

    def arrives():
        wait_until(lambda: versions(ours) == versions(theirs) and contents(ours) == contents(theirs), "it arrives")

    first = {"Key": "a b+é", "VersionId": theirs.put("a b+é", b"1", Tagging="a=1", Metadata={"x": "y"})["VersionId"]}
    second = theirs.put("a b+é", noise(MIB), ServerSideEncryption="AES256")["VersionId"]
    theirs.put("empty")
    theirs.put_in_parts("parts", [noise(5 * MIB), b"end"])
    theirs.put_in_parts("parts", [noise(6 * MIB), b"end"], ServerSideEncryption="AES256")
    arrives()
    assert ours.head_object(**first)["ReplicationStatus"] == "REPLICA"
    marker = theirs.delete_object(Key="a b+é")["VersionId"]
    theirs.put_object_tagging(**first, Tagging={"TagSet": [{"Key": "b", "Value": "2"}]})
    arrives()
    until = datetime.now(timezone.utc).replace(microsecond=0) + timedelta(days=1)
    theirs.put_object_retention(**first, Retention={"Mode": "GOVERNANCE", "RetainUntilDate": until})
    theirs.put_object_legal_hold(**first, LegalHold={"Status": "ON"})
    arrives()
    theirs.put_object_legal_hold(**first, LegalHold={"Status": "OFF"})
    theirs.delete_object_tagging(**first)
    for version in marker, second:
        theirs.delete_object(Key="a b+é", VersionId=version)
    arrives()
    assert ours.read("a b+é") == b"1"


def test_a_client_writes_throughout_a_cutover_and_loses_nothing(launch, old):
    """The steps are those of docs/migration.md."""
    theirs, server = Bucket.create(old), launch()
    ours, importer = Bucket(server, theirs.name), Importer(old, server)
    endpoint, acknowledged, stop = [theirs], [], threading.Event()

    def write():
        for number in itertools.takewhile(lambda _: not stop.wait(0.02), itertools.count()):
            key, body = f"key-{number % 7}" if number % 2 else f"new-{number}", str(number).encode()
            acknowledged.append((key, endpoint[0].put(key, body).get("VersionId"), body))

    def let_it_write():
        count = len(acknowledged)
        wait_until(lambda: len(acknowledged) > count + 20, "the client has written more")

    writer = threading.Thread(target=write)
    writer.start()
    try:
        let_it_write()
        theirs.set_versioning("Enabled")
        importer.of(theirs, "--apply")
        let_it_write()
        replicate_into(old, ours)
        importer.of(theirs, "--apply")
        let_it_write()
        endpoint[0] = ours
        let_it_write()
        wait_until(lambda: importer.of(theirs)["plan"][0]["toCopy"] == 0, "MinIO has sent the rest")
        importer.of(theirs, "--verify", "--compare-bytes")
        old.mc("replicate", "rm", "--all", "--force", f"old/{theirs.name}")
        let_it_write()
    finally:
        stop.set()
        writer.join()
    stored = {name: it["bytes"] for name, it in contents(ours).items()}
    assert stored == {(key, version or "null"): body for key, version, body in acknowledged}
    assert {key: ours.read(key) for key in ours.names()} == {key: body for key, _, body in acknowledged}

import contextlib

import pytest

from harness import programs, wire
from harness.bucket import Bucket
from harness.content import MIB, TWO_PARTS, noise
from harness.variants import each_engine
from harness.waiting import DEADLINE_SECONDS, wait_until


def snapshot(bucket):
    page = bucket.list_object_versions()
    bodies = [bucket.read(entry["Key"], VersionId=entry["VersionId"]) for entry in page["Versions"]]
    tags = bucket.get_object_tagging(Key="small")["TagSet"]
    return page["Versions"], page["DeleteMarkers"], bodies, tags, bucket.head_object(Key="small")["Metadata"]


@each_engine
@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_everything_acknowledged_survives(launch, engine, ending):
    server = launch(engine=engine)
    bucket = Bucket.create(server)
    bucket.set_versioning("Enabled")
    bucket.put("small", b"small", Metadata={"a": "1"}, Tagging="t=1")
    bucket.put("large", noise(MIB))
    bucket.copy("large", "copy")
    bucket.delete_object(Key="large")
    upload = bucket.begin("parts")
    upload.send(1, TWO_PARTS[0])
    before = snapshot(bucket)

    getattr(server, ending)()
    server.start()

    assert snapshot(bucket) == before
    upload.send(2, TWO_PARTS[1])
    assert "VersionId" in upload.complete()
    assert bucket.read("parts") == b"".join(TWO_PARTS)


def test_upload_in_progress_may_finish_after_sigterm(launch):
    server = launch()
    bucket, body = Bucket.create(server), noise(4 * MIB)
    url = bucket.presign("put_object", "k")
    with contextlib.closing(wire.begin_upload(server, url, len(body), body[:-1])) as connection:
        wait_until(server.blob_files, "the upload reaches the drive")
        logged = server.log()
        server.process.terminate()
        wait_until(lambda: server.log() != logged, "the server logs that it is stopping")
        connection.send(body[-1:])
        assert connection.getresponse().status == 200
    assert server.process.wait(DEADLINE_SECONDS) == 0
    server.start()
    assert bucket.read("k") == body


@each_engine
def test_second_process_on_the_same_data_is_refused(launch, engine):
    server = launch(engine=engine)
    bucket = Bucket.create(server)
    second = programs.run(server.command, server.own_environment, succeeds=False)
    assert str(server.data) in second.stderr
    assert "export" not in second.stdout
    bucket.put("k", b"still served")
    assert bucket.read("k") == b"still served"

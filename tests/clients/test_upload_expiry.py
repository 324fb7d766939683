from harness.bucket import Bucket
from harness.content import MIB, noise
from harness.indexes import index_of
from harness.sdk import refused
from harness.variants import each_engine
from harness.waiting import wait_until


@each_engine
def test_unfinished_upload_expires_and_a_finished_one_stays(launch, engine):
    # The uploads are made under the default lifetime, so that a slow machine cannot lose them half way.
    patient = launch(engine=engine)
    bucket = Bucket.create(patient)
    bucket.put_in_parts("finished", [noise(MIB)])
    upload = bucket.begin("unfinished")
    upload.send(1, noise(MIB))
    patient.stop()

    hasty = {"uploads": {"expireAfter": "1s"}} | index_of(patient)
    server = bucket.server = launch(engine=engine, data=patient.data, config=hasty)
    bucket.begin("begun after the start")
    wait_until(lambda: not bucket.uploads(), "the uploads expire")
    wait_until(lambda: len(server.blob_files()) == 1, "the part is freed")
    with refused(404, "NoSuchUpload"):
        upload.complete()
    assert bucket.read("finished") == noise(MIB)

"""What holds space, as `stowd admin usage` shows it."""

import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import postgres
from harness.bucket import Bucket
from harness.content import MIB, noise
from harness.identities import Caller, allow
from harness.indexes import forget_counts
from harness.sites import Sites, replicate
from harness.variants import each_engine
from harness.waiting import wait_until


def held(server, route="show"):
    usage = json.loads(Caller(server).post("s3", f"/_stowd/admin/v1/usage/{route}", b"{}").body)
    return {each["kind"]: (each["count"], each["bytes"]) for each in usage["held"]}


def without_log(server):
    return {kind: numbers for kind, numbers in held(server).items() if kind != "log"}


def listed(bucket):
    """The same, from S3's listings."""
    pages = bucket.pages("list_object_versions")
    versions = [version for page in pages for version in page.get("Versions", [])]
    current, older = ([each["Size"] for each in versions if each["IsLatest"] is latest] for latest in (True, False))
    uploads = [bucket.list_parts(Key=each["Key"], UploadId=each["UploadId"]) for each in bucket.uploads()]
    return {
        "objects": (len(current), sum(current)),
        "versions": (len(older), sum(older)),
        "markers": (sum(len(page.get("DeleteMarkers", [])) for page in pages), 0),
        "uploads": (len(uploads), sum(part["Size"] for upload in uploads for part in upload.get("Parts", []))),
    }


def change_something(bucket, chance, prefix=""):
    key, body = f"{prefix}{chance.randrange(4)}", bytes(chance.choice([0, 10, 70_000]))
    match chance.randrange(8):
        case 0 | 1 | 2:
            bucket.put(key, body)
        case 3:
            bucket.delete_object(Key=key)
        case 4 | 5:
            page = bucket.list_object_versions(Prefix=key)
            if versions := page.get("Versions", []) + page.get("DeleteMarkers", []):
                bucket.delete_object(Key=key, VersionId=chance.choice(versions)["VersionId"])
        case _:
            upload = bucket.begin(key)
            for number in (1, 2, 1):
                upload.send(number, bytes(chance.randrange(100)))
            chance.choice([upload.abort, lambda: upload.complete([upload.parts[2]]), lambda: None])()


def assert_agrees(bucket):
    """The parts of an upload that has ended count until they are collected."""
    expected = listed(bucket)
    wait_until(lambda: held(bucket.server)["uploads"] == expected["uploads"], "parts are collected")
    assert without_log(bucket.server) == expected


@each_engine
def test_it_agrees_with_the_listings_after_every_change_and_a_crash(launch, engine):
    bucket, chance = Bucket.create(launch(engine=engine)), random.Random(1)
    for status in (None, "Enabled", "Suspended", "Enabled"):
        if status:
            bucket.set_versioning(status)
        for _ in range(30):
            change_something(bucket, chance)
            assert_agrees(bucket)
    before = without_log(bucket.server)
    assert all(count for count, _ in before.values())
    bucket.server.kill()
    bucket.server.start()
    assert without_log(bucket.server) == before
    assert "versions" in Caller(bucket.server).command("usage").stdout


def test_the_uploads_of_a_deleted_bucket_stop_counting(launch):
    bucket = Bucket.create(launch())
    bucket.begin("k").send(1, noise(MIB))
    assert held(bucket.server)["uploads"] == (1, MIB)
    bucket.delete_bucket()
    wait_until(lambda: held(bucket.server)["uploads"] == (0, 0), "the upload is collected")


def test_replicas_count_at_their_target(launch):
    with Sites(launch, "here", "there") as sites:
        sites.start("here"), sites.start("there")
        source, copy = sites.buckets()
        replicate(source, "there")
        source.put("k", b"old")
        source.put_in_parts("k", [noise(5 * MIB), noise(5 * MIB), noise(9 * MIB)])
        expected = listed(source)
        wait_until(lambda: listed(copy) == expected, "both versions are there")
        assert_agrees(copy)


@each_engine
def test_the_log_grows_with_writes_and_shrinks_when_it_is_trimmed(launch, engine):
    bucket = Bucket.create(launch(engine=engine, config={"events": {"backlogLimit": 100}}))
    entries, size = held(bucket.server)["log"]
    bucket.put("k" * 1000)
    assert held(bucket.server)["log"][0] == entries + 1
    assert 1000 < held(bucket.server)["log"][1] - size < 1300

    bucket.set_versioning("Enabled")
    for _ in range(3):
        bucket.delete_objects(Delete={"Objects": [{"Key": str(number)} for number in range(700)]})
    # The collector saves its place when it has something to delete.
    bucket.delete_object(Key="blob", VersionId=bucket.put("blob", noise(MIB))["VersionId"])
    wait_until(lambda: held(bucket.server)["log"][0] < 1200, "the log is trimmed")
    wait_until(lambda: held(bucket.server) == held(bucket.server, "recount"), "a recount finds the same")
    assert "now includes" not in bucket.server.log()


@each_engine
def test_a_recount_amid_writes_finds_nothing_to_correct(launch, engine):
    bucket, done = Bucket.create(launch(engine=engine)), threading.Event()
    bucket.set_versioning("Enabled")

    def write(seed):
        chance = random.Random(seed)
        while not done.is_set():
            change_something(bucket, chance, prefix=f"{seed}/")

    with ThreadPoolExecutor() as pool:
        writers = pool.map(write, range(3))
        try:
            for _ in range(4):
                assert Caller(bucket.server).admin("usage", "--recount")["held"][0]["count"] is not None
        finally:
            done.set()
        list(writers)
    assert_agrees(bucket)
    assert "now includes" not in bucket.server.log()


@pytest.mark.skipif(not postgres.is_default_engine(), reason="tests/integration has this for the embedded engines")
def test_a_database_with_no_counters_is_counted_at_the_start(launch):
    bucket, chance = Bucket.create(launch()), random.Random(2)
    bucket.set_versioning("Enabled")
    for _ in range(60):
        change_something(bucket, chance)
    assert_agrees(bucket)
    bucket.server.stop()
    forget_counts(bucket.server.own_database)
    bucket.server.start()
    for _ in range(10):
        change_something(bucket, chance)
    assert_agrees(bucket)
    assert "now includes" in bucket.server.log()


def test_a_recount_needs_more_than_reading_does(root):
    reader = root.new_user(allow("admin:DataUsageInfo"))
    assert [each["kind"] for each in reader.admin("usage")["held"]] == [
        "objects",
        "versions",
        "markers",
        "uploads",
        "log",
    ]
    assert "admin:Heal" in reader.command("usage", "--recount", succeeds=False).stderr

"""`stowd admin speedtest`."""

import contextlib
import json

import pytest

from harness import team, wire
from harness.bucket import Bucket
from harness.content import KIB
from harness.drives import Pool
from harness.events import listening, notifying, webhook
from harness.identities import Caller, allow
from harness.variants import each_engine
from harness.waiting import wait_until

ROUTE = "/_stowd/admin/v1/server/speedtest"
BRIEF = ("speedtest", "--seconds", "1", "--concurrency", "2")


@contextlib.contextmanager
def under_way(server):
    """Enters once a test has written some objects, and hangs up at the end."""
    body = json.dumps({"size": 100 * KIB, "concurrency": 2, "seconds": 3}).encode()
    with contextlib.closing(wire.connect(server)) as connection:
        connection.request("POST", ROUTE, body, Caller(server).sign("s3", ROUTE, body))
        wait_until(lambda: len(server.blob_files()) > 10, "the test writes")
        yield


@each_engine
@pytest.mark.parametrize("size", [0, KIB, 300 * KIB])
def test_it_measures_three_operations_with_root_access_off(launch, engine, size):
    server = launch(engine=engine, config=team.config(team.statement("admin:OBDInfo"), rootAccess=False))
    user = Caller(server, team.USER["accessKey"], team.USER["secretKey"])
    put, get, delete = items = user.admin(*BRIEF, "--size", size)["items"]
    assert [item["operation"] for item in items] == ["put", "get", "delete"]
    for item, moved in [(put, size), (get, size), (delete, 0)]:
        assert item["bytesPerSecond"] == pytest.approx(item["requestsPerSecond"] * moved, rel=0.01)
        assert 0 < item["medianMs"] <= item["p99Ms"]
        # Half of the operations take the median or longer, and two run at once.
        assert 0 < item["requestsPerSecond"] * item["medianMs"] / 1000 < 2 * 2.1
    wait_until(lambda: not server.blob_files(), "its blobs are gone")


def test_it_uses_the_default_pool_and_empties_it_again(launch, tmp_path):
    pool = Pool(launch, tmp_path, count=4)
    assert "BYTES PER SECOND" in Caller(pool.server).command(*BRIEF).stdout
    assert any(any((path / "blobs").iterdir()) for path in pool.paths)
    wait_until(lambda: not pool.shards(), "its shards are gone")
    assert pool.admin("usage")["pools"][0]["storedBytes"] == 0


def test_no_bucket_listener_or_counter_sees_it(launch):
    with webhook() as hook:
        bucket = notifying(launch, "webhook", {"endpoint": hook.url})
        root = Caller(bucket.server)
        with listening(bucket.server, "/?events=s3%3AObjectCreated%3A%2A&events=s3%3AObjectRemoved%3A%2A") as heard:
            with under_way(bucket.server):
                assert [each["Name"] for each in bucket.s3.list_buckets()["Buckets"]] == [bucket.name]
                assert [each["count"] for each in root.admin("usage")["held"][:4]] == [0] * 4
            wait_until(lambda: not bucket.server.blob_files(), "its blobs are gone after the hang-up")
            bucket.put("real")
            assert next(records for records in heard if records)[0]["s3"]["object"]["key"] == "real"
        assert [record["s3"]["object"]["key"] for record in wait_until(hook.records, "it is delivered")] == ["real"]


@each_engine
def test_a_crash_leaves_nothing_and_takes_nothing_else(launch, engine):
    server = launch(engine=engine)
    bucket = Bucket.create(server)
    bucket.put("kept", bytes(100 * KIB))
    kept = server.blob_files()
    with under_way(server):
        assert "running already" in Caller(server).command(*BRIEF, succeeds=False).stderr
        server.kill()
    assert len(server.blob_files()) > 10
    server.start()
    wait_until(lambda: server.blob_files() == kept, "its blobs are gone")
    assert bucket.read("kept") == bytes(100 * KIB)


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"seconds": 16}, "seconds must be a whole number from 1 to 15"),
        ({"seconds": 0.5}, "seconds must be"),
        ({"concurrency": 0}, "concurrency must be a whole number from 1 to 256"),
        ({"size": -1}, "size must be"),
        ({"size": 2**28 + 1}, "size must be a whole number from 0 to 268435456"),
        ({"size": 2**28, "concurrency": 17}, "size times concurrency"),
        ({"bucket": "photos"}, "bucket is not implemented"),
    ],
)
def test_what_is_past_a_limit_is_refused_by_name(root, fields, said):
    assert said in json.loads(root.post("s3", ROUTE, json.dumps(fields).encode()).body)["message"]


def test_it_needs_its_action(root):
    assert "admin:OBDInfo" in root.new_user(allow(["s3:*", "admin:ServerInfo"])).command(*BRIEF, succeeds=False).stderr

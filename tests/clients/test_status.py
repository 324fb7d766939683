"""`stowd admin status` and `traffic`."""

import shutil
import time

import pytest

from harness.bucket import Bucket
from harness.certificates import certified
from harness.content import MIB, noise
from harness.drives import Pool, flip
from harness.events import notifying, webhook
from harness.group import formed
from harness.identities import Caller, allow
from harness.sdk import refused
from harness.sites import Sites, replicate
from harness.stand_in import stand_in
from harness.waiting import wait_until


def attention(server, topic):
    items = Caller(server).admin("status")["attention"]
    return [f"{item['level']}: {item['message']}" for item in items if item["topic"] == topic]


def await_attention(server, topic, start):
    wait_until(lambda: any(item.startswith(start) for item in attention(server, topic)), f"the status says {start}")


def await_calm(server, topic):
    wait_until(lambda: not attention(server, topic), f"the status says nothing of {topic}")


def test_a_healthy_server_tells_its_name_and_capacity(server, root):
    status = root.new_user(allow("admin:ServerInfo")).admin("status")
    assert list(status) == ["name", "version", "started", "capacity", "certificateExpires", "attention"]
    assert status["name"].endswith(f":{server.port}")
    assert status["started"] <= time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 1))
    assert (
        0 < status["capacity"]["freeBytes"] < status["capacity"]["totalBytes"] == shutil.disk_usage(server.data).total
    )
    assert status["certificateExpires"] is None
    # The disk under the tests may well be short of space.
    assert {item["topic"] for item in status["attention"]} <= {"space"}
    assert status["name"] in root.command("status").stdout


@pytest.mark.parametrize("command", ["status", "traffic"])
def test_they_need_their_action(root, command):
    assert "admin:ServerInfo" in root.new_user(allow("s3:*")).command(command, succeeds=False).stderr


def test_drives_that_are_out_need_attention_until_they_are_back(launch, tmp_path):
    pool = Pool(launch, tmp_path)
    assert pool.admin("status")["capacity"]["totalBytes"] == shutil.disk_usage(tmp_path).total
    assert attention(pool.server, "drives") == []
    first, second = pool.mirrors_first()[-2:]
    pool.unmount(first)
    pool.await_state(first, "offline")
    (item,) = attention(pool.server, "drives")
    assert item.startswith(f"warning: The drive {first} of the pool default is offline")
    pool.unmount(second)
    pool.await_state(second, "offline")
    assert attention(pool.server, "drives")[0].startswith("critical: The pool default is without 2 drives")
    assert "cannot lose another" in Caller(pool.server).command("status").stdout
    pool.mount(first)
    pool.mount(second)
    await_calm(pool.server, "drives")


def test_a_remote_pool_has_no_capacity_and_its_outage_is_critical(launch):
    with stand_in(lambda _: (503, b"")) as store:
        pool = {"url": "s3://bucket", "endpoint": store.url, "region": "here", "accessKey": "a", "secretKey": "b"}
        server = launch(config={"pools": {"default": pool}})
        assert Caller(server).admin("status")["capacity"] == {"totalBytes": None, "freeBytes": None}
    Caller(server).admin("usage")
    await_attention(server, "drives", "critical: The remote store of the pool default is out of reach")


def test_damage_needs_attention_until_a_scrub_finds_none(launch):
    server = launch()
    bucket = Bucket.create(server)
    bucket.put("k", noise(MIB))
    flip(server.blob_files().pop(), 1000)
    Caller(server).command("scrub", "--wait", succeeds=False)
    await_attention(server, "damage", "critical: The last scrub found 1 damaged object;")
    bucket.delete_object(Key="k")
    Caller(server).admin("scrub", "--wait")
    assert attention(server, "damage") == []


def test_an_event_target_that_is_down_or_rejects_needs_attention(launch):
    with webhook() as hook:
        bucket = notifying(launch, "webhook", {"endpoint": hook.url})
        hook.status = 503
        bucket.put("k")
        await_attention(bucket.server, "events", "warning: The event target 1:webhook is down, with 1 event waiting")
        hook.status = 400
        await_attention(bucket.server, "events", "warning: The event target 1:webhook has 1 dead letter")
        hook.status = 200
        Caller(bucket.server).admin("events", "retry", "1:webhook")
        await_calm(bucket.server, "events")


def test_links_to_a_target_that_is_down_make_one_item(launch):
    with Sites(launch, "here", "there") as sites:
        here, _ = sites.start("here"), sites.start("there")
        buckets = [sites.buckets()[0] for _ in range(2)]
        for bucket in buckets:
            replicate(bucket, "there")
        sites.isolate("there")
        for bucket in buckets:
            bucket.put("k")
        await_attention(here, "replication", "warning: Replication of 2 buckets to there is down")
        sites.heal()
        await_calm(here, "replication")


def test_a_site_that_is_cut_off_needs_attention(launch):
    with formed(launch, "paris", "lyon") as group:
        assert attention(group["paris"], "sites") == []
        group.isolate("lyon")
        await_attention(group["paris"], "sites", "warning: lyon cannot be reached")


def test_an_audit_log_that_is_down_warns_and_a_lost_entry_is_critical(launch):
    with stand_in(lambda _: (503, b"")) as hook:
        server = launch(config={"logger": {"audit": {"main": {"enabled": True, "endpoint": hook.url}}}})
        server.s3.list_buckets()
        await_attention(server, "logs", "warning: logger.audit.main is out of reach")
        hook.answer = lambda _: (400, b"")
        await_attention(server, "logs", "critical: logger.audit.main has lost")


def test_the_served_certificate_warns_as_it_nears_its_end(tmp_path):
    with certified(tmp_path / "server") as server:
        for days_old, days_left, levels in [(80, 10, ["warning"]), (88, 2, ["critical"]), (2, 4, []), (1, 89, [])]:
            end = f"{server.renew(days_old, days_left):%Y-%m-%dT%H:%M:%SZ}"
            wait_until(lambda end=end: Caller(server).admin("status")["certificateExpires"] == end, "it is served")
            assert [item.partition(":")[0] for item in attention(server, "certificate")] == levels


def test_traffic_counts_s3_requests_alone_in_steps_of_five_seconds(launch):
    server = launch()
    root = Caller(server)
    assert "no S3 request" in root.command("traffic").stderr
    bucket = Bucket.create(server)
    bucket.put("k", noise(MIB))
    bucket.read("k", Range="bytes=0-99")
    bucket.assert_absent("absent")
    server.blob_files().pop().unlink()
    with refused(500, "InternalError"):
        bucket.read("k")
    root.iam.list_users()

    steps = root.admin("traffic")["seconds"]
    assert [step["time"] for step in steps] == list(range(steps[0]["time"], steps[0]["time"] + 300, 5))
    assert steps[0]["time"] < time.time() - 290 < time.time() < steps[-1]["time"] + 120
    fields = ("requests", "refused", "failed", "receivedBytes", "sentBytes")
    assert [sum(step[field] for step in steps) for field in fields] == [5, 1, 1, MIB, 100]
    for step in steps:
        assert 0 < step["medianMs"] <= step["p99Ms"] if step["requests"] else step["medianMs"] is step["p99Ms"] is None
    assert "MEDIAN MS" in root.command("traffic").stdout

"""Events, listeners and the feed on several gateways of one index."""

import json

import pytest

from harness import wire
from harness.events import delivered, key_of, listening, notify, queue_rule, target_status, webhook
from harness.fleet import Fleet
from harness.identities import Caller
from harness.waiting import wait_until


@pytest.fixture
def hook():
    with webhook() as hook:
        yield hook


def with_target(hook):
    return {"notify": {"webhook": {"1": {"enable": True, "endpoint": hook.url}}}}


def by_role(fleet):
    """A new bucket at the leader, and at the other gateway."""
    leader = fleet.leader()
    return sorted(fleet.bucket(), key=lambda bucket: bucket.server is not leader)


def heard(hook):
    return [(record["eventName"].removeprefix("s3:"), key_of(record)) for record in hook.records()]


def test_no_event_is_lost_when_the_leader_is_frozen_and_then_the_next_is_killed(launch, pool_store, hook):
    fleet, written = Fleet(launch, pool_store, config=with_target(hook)), set()
    first, second = by_role(fleet)
    notify(second, queue_rule("1:webhook"))

    def write(bucket):
        for _ in range(20):
            written.add(key := f"key-{len(written)}")
            bucket.put(key)

    write(first)
    delivered(second.server)
    hook.status = 503
    write(second)
    wait_until(lambda: target_status(second.server)["state"] == "down", "the other gateway sees the outage")
    with fleet.frozen(first.server):
        write(second)
        hook.status = 200
        assert delivered(second.server)["state"] == "up"
    assert {key for _, key in heard(hook)} == written

    # The first leads again, and must not go on from what it remembers.
    hook.status = 503
    write(second)
    assert fleet.leader() is second.server
    second.server.kill()
    write(first)
    assert target_status(first.server)["backlog"] == 40
    hook.status = 200
    delivered(first.server)
    assert {key for _, key in heard(hook)} == written


def test_status_commands_listeners_and_the_feed_work_at_a_gateway_that_does_not_lead(launch, pool_store, hook):
    leading, other = by_role(Fleet(launch, pool_store, config=with_target(hook)))
    root = Caller(other.server)
    notify(leading, queue_rule("1:webhook", "s3:ObjectCreated:*", "s3:ObjectAccessed:Get"))

    hook.status = 503
    leading.put("unwanted")
    status = wait_until(lambda: (it := target_status(other.server))["lastError"] and it, "the failure is published")
    assert (status["state"], status["backlog"], "503" in status["lastError"]) == ("down", 1, True)
    assert 'target_up{target="1:webhook"} 0' in wire.send_signed(other.server, "GET", "/_stowd/metrics").body.decode()
    root.admin("events", "discard", "1:webhook", "--backlog", "--apply")
    delivered(other.server)

    hook.status = 400
    leading.put("rejected")
    assert delivered(other.server)["deadLetters"] == 1
    hook.status = 200
    assert root.admin("events", "retry", "1:webhook")["delivered"] == 1
    other.put("read")
    other.read("read")
    wait_until(lambda: len(hook.taken) == 3, "the read reaches the leader's courier")
    assert heard(hook) == [
        ("ObjectCreated:Put", "rejected"),
        ("ObjectCreated:Put", "read"),
        ("ObjectAccessed:Get", "read"),
    ]

    notify(other)
    with listening(other.server, "/?events=s3%3AObjectCreated%3APut&events=s3%3AObjectAccessed%3AGet") as lines:
        leading.put("watched", ContentType="text/plain")
        assert next(lines)[0]["s3"]["object"]["contentType"] == "text/plain"
        leading.read("watched")
        assert next(lines)[0]["eventName"] == "s3:ObjectAccessed:Get"

    def changes(bucket, since):
        body = json.dumps({"bucket": bucket.name, "since": since}).encode()
        return json.loads(wire.send_signed(bucket.server, "POST", "/_stowd/admin/v1/change/list", body).body)

    for number in range(10):
        leading.put("before")
        cursor = changes(other, "now")["cursor"]
        other.put(f"after-{number}")
        page = changes(leading, cursor)
        assert [item["key"] for item in page["items"]] == [f"after-{number}"]
        assert changes(other, page["cursor"])["items"] == []


def test_a_new_target_keeps_its_events_until_a_gateway_that_has_it_leads(launch, pool_store, hook):
    fleet = Fleet(launch, pool_store, 1)
    old, new = fleet.leader(), fleet.add(with_target(hook))
    through_old, through_new = fleet.bucket()
    notify(through_new, queue_rule("1:webhook"))
    through_old.put("kept")
    status = wait_until(lambda: (it := target_status(new))["state"] == "down" and it, "the leader reports")
    assert "not in the config" in status["lastError"]
    assert target_status(old)["backlog"] == 1
    old.stop()
    delivered(new)
    assert heard(hook) == [("ObjectCreated:Put", "kept")]

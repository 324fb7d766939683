"""A bucket with a notification rule, and the outage that every kind of target must get through."""

import collections
import contextlib
import json
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import unquote_plus

from harness import wire
from harness.bucket import Bucket
from harness.identities import Caller
from harness.stand_in import stand_in
from harness.waiting import wait_until

WRITES = ("s3:ObjectCreated:*", "s3:ObjectRemoved:*")
AWKWARD_KEYS = ("a b+c.txt", 'it\'s "quoted" \\ %41', "nul\0byte", "données/日本語 😀", "k" * 1024)


@contextlib.contextmanager
def webhook():
    """`taken` holds the requests that were acknowledged, and `status` can be a function of the record."""

    def answer(request):
        status = hook.status(request.json["Records"][0]) if callable(hook.status) else hook.status
        if status == 200:
            hook.taken.append(request)
        return status, b""

    with stand_in(answer) as hook:
        hook.status, hook.taken = 200, []
        hook.records = lambda: [request.json["Records"][0] for request in hook.taken]
        yield hook


@contextlib.contextmanager
def listening(server, path):
    with contextlib.closing(wire.connect(server)) as connection:
        connection.request("GET", path, headers=wire.sign(server, "GET", path))
        response = connection.getresponse()
        assert (response.status, response.headers["Content-Type"]) == (200, "text/event-stream")
        yield (json.loads(line)["Records"] for line in response)


def queue_rule(target, *events, **filters):
    rules = [{"Name": name, "Value": value} for name, value in filters.items()]
    rule = {"QueueArn": f"arn:minio:sqs::{target}", "Events": list(events or WRITES)}
    return rule | ({"Filter": {"Key": {"FilterRules": rules}}} if rules else {})


def notify(bucket, *rules):
    bucket.put_bucket_notification_configuration(NotificationConfiguration={"QueueConfigurations": list(rules)})


def notifying(launch, kind, block, **config):
    """A bucket on a new server, all of whose writes go to the target `1:KIND`."""
    bucket = Bucket.create(launch(config={"notify": {kind: {"1": {"enable": True, **block}}}, **config}))
    notify(bucket, queue_rule(f"1:{kind}"))
    return bucket


def target_status(server):
    return Caller(server).admin("events")[0]


def delivered(server):
    """Waits until nothing is owed, and returns the target's status."""
    return wait_until(lambda: (status := target_status(server))["backlog"] == 0 and status, "all is delivered")


def key_of(record):
    return unquote_plus(record["s3"]["object"]["key"])


def assert_outlasts_outage(bucket, stop, start, records):
    """`records()` gives all that the target has been sent, in its order of arrival for each key."""
    server = bucket.server
    bucket.put("before", b"1")
    delivered(server)
    stop()

    def write(key):
        for size in range(1, 5):
            assert wire.send_signed(server, "PUT", f"/{bucket.name}/{key}", bytes(size)).status == 200

    keys = [f"key-{number}" for number in range(250)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, keys))
    for key in AWKWARD_KEYS:
        bucket.put(key, b"1")
    server.kill()
    server.start()
    owed = wait_until(lambda: (status := target_status(server))["state"] == "down" and status, "the target is missed")
    assert owed["backlog"] == 1000 + len(AWKWARD_KEYS)

    start()
    back = time.monotonic()
    wait_until(lambda: target_status(server)["backlog"] < owed["backlog"], "delivery resumes")
    print(f"delivery resumed {time.monotonic() - back:.1f} s after the target's return")
    assert delivered(server)["deadLetters"] == 0

    # An event may come twice, but never before an earlier one of its key.
    sizes = collections.defaultdict(dict)
    for record in records():
        sizes[key_of(record)].setdefault(record["s3"]["object"]["sequencer"], record["s3"]["object"]["size"])
    assert all(list(seen) == sorted(seen) for seen in sizes.values())
    expected = {key: [1, 2, 3, 4] for key in keys} | {key: [1] for key in AWKWARD_KEYS}
    assert {key: list(seen.values()) for key, seen in sizes.items() if key != "before"} == expected

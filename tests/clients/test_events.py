"""Notification rules, and their events as a webhook gets them."""

import datetime
import hashlib
import hmac
import json
import threading

import pytest

from harness import wire
from harness.bucket import Bucket
from harness.content import MIB, etag, noise
from harness.events import (
    assert_outlasts_outage,
    delivered,
    key_of,
    notify,
    notifying,
    queue_rule,
    target_status,
    webhook,
)
from harness.identities import Caller
from harness.indexes import index_of
from harness.sdk import headers, refused
from harness.stand_in import stand_in
from harness.waiting import wait_until


@pytest.fixture
def hook():
    with webhook() as hook:
        yield hook


@pytest.fixture
def bucket(launch, hook):
    return notifying(
        launch, "webhook", {"endpoint": hook.url}, storageclass={"classes": {"GLACIER": {"pool": "default"}}}
    )


def heard(bucket, hook):
    delivered(bucket.server)
    return [(record["eventName"].removeprefix("s3:"), key_of(record)) for record in hook.records()]


def test_events_outlast_an_outage_and_a_crash(bucket, hook):
    assert_outlasts_outage(
        bucket, lambda: setattr(hook, "status", 503), lambda: setattr(hook, "status", 200), hook.records
    )


def test_the_record_is_minios_and_is_signed(launch, hook):
    block = {"endpoint": hook.url + "/in?a=b", "authToken": "token", "hmacSecret": "secret", "queueLimit": 99999}
    bucket = notifying(launch, "webhook", block)
    answer = bucket.put("dir/a b+c.txt", b"hello", ContentType="text/plain", Metadata={"main-color": "red"})
    delivered(bucket.server)
    (request,) = hook.taken
    assert (request.path, request.headers["Authorization"]) == ("/in?a=b", "Bearer token")
    assert (
        request.headers["X-Stowd-Signature"]
        == "sha256=" + hmac.new(b"secret", request.body, hashlib.sha256).hexdigest()
    )
    (record,) = request.json.pop("Records")
    assert request.json == {"EventName": "s3:ObjectCreated:Put", "Key": f"{bucket.name}/dir/a b+c.txt"}
    assert len(record["s3"]["object"].pop("sequencer")) == 16
    assert record["s3"] == {
        "s3SchemaVersion": "1.0",
        "configurationId": "Config",
        "bucket": {
            "name": bucket.name,
            "ownerIdentity": {"principalId": "tester"},
            "arn": f"arn:aws:s3:::{bucket.name}",
        },
        "object": {
            "key": "dir%2Fa+b%2Bc.txt",
            "size": 5,
            "eTag": etag(b"hello").strip('"'),
            "contentType": "text/plain",
            "userMetadata": {"X-Amz-Meta-Main-Color": "red", "content-type": "text/plain"},
        },
    }
    assert (record["eventSource"], record["source"]["host"]) == ("minio:s3", "127.0.0.1")
    assert record["source"]["userAgent"].startswith("Boto3/")
    assert record["responseElements"]["x-amz-request-id"] == headers(answer)["x-amz-request-id"]
    assert record["responseElements"]["x-minio-origin-endpoint"] == bucket.server.url


def test_a_target_can_take_the_records_and_the_wildcards_of_aws(launch, hook):
    bucket = notifying(launch, "webhook", {"endpoint": hook.url, "record": "aws"})
    notify(bucket, queue_rule("1:webhook") | {"Id": "mine"})
    bucket.set_versioning("Enabled")
    version = bucket.put("dir/a b")["VersionId"]
    bucket.put_object_tagging(Key="dir/a b", Tagging={"TagSet": [{"Key": "a", "Value": "b"}]})
    delivered(bucket.server)
    (record,) = hook.records()
    assert list(hook.taken[0].json) == ["Records"]
    assert (record["eventSource"], record["eventName"], record["s3"]["configurationId"]) == (
        "aws:s3",
        "ObjectCreated:Put",
        "mine",
    )
    assert record["s3"]["object"].items() >= {"key": "dir/a+b", "size": 0, "versionId": version}.items()


def test_each_kind_of_write_raises_its_event_in_order(bucket, hook):
    events = ("s3:ObjectCreated:*", "s3:ObjectRemoved:*", "s3:ObjectRestore:*", "s3:ObjectAcl:Put")
    notify(bucket, queue_rule("1:webhook", *events))
    bucket.set_versioning("Enabled")
    bucket.put_object_lock_configuration(ObjectLockConfiguration={"ObjectLockEnabled": "Enabled"})
    first = bucket.put("k")["VersionId"]
    bucket.put_in_parts("k", [b"part"])
    bucket.copy("k", "k", StorageClass="GLACIER")
    bucket.put_object_tagging(Key="k", Tagging={"TagSet": [{"Key": "a", "Value": "b"}]})
    bucket.delete_object_tagging(Key="k")
    bucket.put_object_acl(Key="k", ACL="public-read")
    bucket.put_object_legal_hold(Key="k", LegalHold={"Status": "ON"})
    until = datetime.datetime(2100, 1, 1)
    bucket.put_object_retention(Key="k", Retention={"Mode": "GOVERNANCE", "RetainUntilDate": until})
    bucket.restore_object(Key="k", RestoreRequest={"Days": 1})
    bucket.delete_object(Key="k")
    bucket.delete_objects(Delete={"Objects": [{"Key": "k", "VersionId": first}]})
    assert " ".join(name.removeprefix("Object") for name, _ in heard(bucket, hook)) == (
        "Created:Put Created:CompleteMultipartUpload Created:Copy Created:PutTagging Created:DeleteTagging Acl:Put "
        "Created:PutLegalHold Created:PutRetention Restore:Post Restore:Completed Removed:DeleteMarkerCreated "
        "Removed:Delete"
    )
    sequencers = [record["s3"]["object"]["sequencer"] for record in hook.records()]
    assert sequencers == sorted(sequencers)
    assert len(set(sequencers)) == 11


def test_lifecycle_rules_raise_events(bucket, hook):
    notify(bucket, queue_rule("1:webhook", "s3:LifecycleExpiration:*", "s3:ObjectTransition:*"))
    bucket.put("expires")
    bucket.put("moves", noise(MIB))
    past = datetime.datetime(2020, 1, 1)
    rules = [
        {"Status": "Enabled", "Filter": {"Prefix": "e"}, "Expiration": {"Date": past}},
        {"Status": "Enabled", "Filter": {"Prefix": "m"}, "Transitions": [{"Date": past, "StorageClass": "GLACIER"}]},
    ]
    bucket.put_bucket_lifecycle_configuration(LifecycleConfiguration={"Rules": rules})
    wait_until(lambda: len(hook.taken) == 2, "both rules have acted")
    assert sorted(heard(bucket, hook)) == [
        ("LifecycleExpiration:Delete", "expires"),
        ("ObjectTransition:Complete", "moves"),
    ]


def test_filters_choose_and_a_write_that_fails_raises_nothing(bucket, hook):
    notify(bucket, queue_rule("1:webhook", Prefix="in/", suffix=".jpg"))
    for key in ("in/a.jpg", "in/a.png", "out/a.jpg"):
        bucket.put(key)
    with refused(412):
        bucket.put("in/a.jpg", IfNoneMatch="*")
    with refused(400, "BadDigest"):
        bucket.put("in/b.jpg", b"body", ContentMD5="1B2M2Y8AsgTpgAmY7PhCfg==")
    assert wire.send(bucket.server, "PUT", f"/{bucket.name}/in/c.jpg", b"").status == 403
    bucket.begin("in/d.jpg").abort()
    bucket.delete_object(Key="in/never.jpg")
    notify(bucket)
    bucket.put("in/e.jpg")
    assert heard(bucket, hook) == [("ObjectCreated:Put", "in/a.jpg")]


def test_reads_are_announced_when_a_rule_asks(bucket, hook):
    notify(bucket, queue_rule("1:webhook", "s3:ObjectAccessed:*"))
    bucket.put("k", b"body")
    bucket.assert_absent("other")
    bucket.read("k")
    bucket.head_object(Key="k")
    wait_until(lambda: len(hook.taken) == 2, "both reads are announced")
    assert heard(bucket, hook) == [("ObjectAccessed:Get", "k"), ("ObjectAccessed:Head", "k")]


def test_rules_read_back_and_wrong_ones_are_refused(bucket):
    rules = [
        queue_rule("1:webhook", prefix="a", suffix=".x") | {"Id": "a"},
        queue_rule("1:webhook", prefix="a", suffix=".y") | {"Id": "b"},
    ]
    notify(bucket, *rules)
    for wrong, cause in [
        ([queue_rule("2:webhook")], "not an enabled target"),
        ([queue_rule("1:webhook", "s3:*")], "not supported"),
        ([queue_rule("1:webhook", "s3:Scanner:BigPrefix")], "not supported"),
        ([queue_rule("1:webhook", infix="a")], "prefix or suffix"),
        ([queue_rule("1:webhook", prefix="a", Prefix="b")], "at most one"),
        ([rules[0], queue_rule("1:webhook", "s3:ObjectCreated:Put", prefix="ab")], "ambiguously"),
        ([rules[0], rules[1] | {"Id": "a"}], "the id a"),
    ]:
        with refused(400, "InvalidArgument") as response:
            notify(bucket, *wrong)
        assert cause in response["Error"]["Message"]
    topic = {"TopicArn": "arn:aws:sns:us-east-1:1:t", "Events": ["s3:ObjectCreated:*"]}
    with refused(501, "NotImplemented"):
        bucket.put_bucket_notification_configuration(NotificationConfiguration={"TopicConfigurations": [topic]})
    assert bucket.get_bucket_notification_configuration()["QueueConfigurations"] == rules


def test_a_rejected_event_blocks_nothing_and_can_be_sent_again(bucket, hook):
    root, hook.status = Caller(bucket.server), lambda record: 422 if key_of(record).startswith("bad") else 200
    for key in ("bad", "good", "bad", "bad-too"):
        bucket.put(key)
    assert heard(bucket, hook) == [("ObjectCreated:Put", "good")]
    bucket.server.restart()
    assert [(letter["key"], letter["reason"][:15]) for letter in root.admin("events", "dead", "1:webhook")] == [
        (key, "it answered 422") for key in ("bad", "bad", "bad-too")
    ]
    hook.status = lambda record: 400 if key_of(record) == "bad-too" else 200
    assert "1 events were rejected again" in root.command("events", "retry", "1:webhook", succeeds=False).stderr
    assert [key for _, key in heard(bucket, hook)] == ["good", "bad", "bad"]
    assert root.admin("events", "discard", "1:webhook") == {"events": 1, "applied": False}
    root.admin("events", "discard", target_status(bucket.server)["arn"], "--apply")
    assert (target_status(bucket.server)["deadLetters"], root.admin("events", "dead", "1:webhook")) == (0, [])


def test_a_test_event_shows_whether_the_target_works(bucket, hook):
    root = Caller(bucket.server)
    root.admin("events", "test", "1:webhook")
    assert hook.taken[0].json["EventName"] == "s3:TestEvent"
    hook.status = 302
    assert "it answered 302" in root.command("events", "test", "1:webhook", succeeds=False).stderr
    assert "no notification target" in root.command("events", "test", "2:webhook", succeeds=False).stderr


def test_a_dead_target_holds_up_no_other_and_keeps_its_events_outside_the_config(launch, hook):
    good = {"enable": True, "endpoint": hook.url}
    with stand_in(lambda _: (500, b"")) as failing:
        dead = {"enable": True, "endpoint": failing.url.replace("//", "//me:marker-secret@")}
        bucket = Bucket.create(launch(config={"notify": {"webhook": {"dead": dead, "good": good}}}))
        notify(bucket, queue_rule("dead:webhook"), queue_rule("good:webhook"))
        bucket.put("k")
        wait_until(lambda: hook.taken and target_status(bucket.server)["state"] == "down", "both have been tried")
        assert "marker-secret" not in bucket.server.log() + json.dumps(target_status(bucket.server))
    bucket.server.stop()

    without = launch(data=bucket.server.data, config=index_of(bucket.server))
    assert [target_status(without)[field] for field in ("state", "backlog")] == ["not in the config", 1]
    without.stop()
    back = {"notify": {"webhook": {"dead": good | {"endpoint": hook.url + "/late"}}}}
    delivered(launch(data=without.data, config=back | index_of(without)))
    assert hook.taken[-1].path == "/late"


def test_the_bound_of_the_backlog_is_announced_and_loses_nothing(launch, hook):
    bucket, hook.status = notifying(launch, "webhook", {"endpoint": hook.url}, events={"backlogLimit": 100}), 503
    server, root = bucket.server, Caller(bucket.server)
    for number in range(130):
        assert wire.send_signed(server, "PUT", f"/{bucket.name}/{number}").status == 200
    wait_until(lambda: target_status(server)["deadLetters"] == 30, "the oldest are set aside")
    assert server.log().index("is growing toward events.backlogLimit") < server.log().index(
        "has reached events.backlogLimit"
    )
    assert wire.send(server, "GET", "/_stowd/metrics").status == 403
    metrics = wire.send_signed(server, "GET", "/_stowd/metrics").body.decode().splitlines()
    assert {'stowd_events_backlog{target="1:webhook"} 100', 'stowd_events_backlog_ratio{target="1:webhook"} 1'} <= set(
        metrics
    )
    hook.status = 200
    delivered(server)
    root.admin("events", "retry", "1:webhook")
    assert sorted(int(key) for _, key in heard(bucket, hook)) == list(range(130))

    hook.status = 503
    bucket.put("unwanted")
    root.admin("events", "discard", "1:webhook", "--backlog", "--apply")
    assert len(heard(bucket, hook)) == 130


def test_an_event_that_keeps_failing_holds_up_only_its_own_key(bucket, hook):
    hook.status = lambda record: 500 if key_of(record) == "stuck" else 200
    for key in ("stuck", "stuck", "free"):
        bucket.put(key)
    wait_until(lambda: hook.taken, "the other key gets past")
    hook.status = 200
    assert [key for _, key in heard(bucket, hook)] == ["free", "stuck", "stuck"]


def test_a_read_keeps_its_place_among_the_writes_of_its_key(bucket, hook):
    notify(bucket, queue_rule("1:webhook", "s3:ObjectCreated:*", "s3:ObjectRemoved:*", "s3:ObjectAccessed:*"))
    gate = threading.Event()
    hook.status = lambda _: gate.wait() and 200
    bucket.put("first")
    wait_until(lambda: hook.requests, "the courier is kept waiting")
    bucket.put("k")
    bucket.head_object(Key="k")
    bucket.delete_object(Key="k")
    gate.set()
    assert [name for name, _ in heard(bucket, hook)[1:]] == [
        "ObjectCreated:Put",
        "ObjectAccessed:Head",
        "ObjectRemoved:Delete",
    ]

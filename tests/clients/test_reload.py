"""`stowd admin config`, and SIGHUP."""

import base64
import json
import signal

import pytest

from harness import wire
from harness.bucket import Bucket
from harness.events import queue_rule
from harness.identities import Caller, allow
from harness.sdk import refused
from harness.waiting import wait_until

MARKER = "marker-secret-5521"
APP = {"accessKey": "app-key", "secretKey": "app-secret-key", "policies": ["readwrite"]}
HOOK = {"webhook": {"1": {"enable": True, "endpoint": "http://127.0.0.1:1/events"}}}


@pytest.fixture
def server(launch):
    return launch(config={"provision": {"buckets": {"first": {}}}})


def shown(server):
    return Caller(server).admin("config", "show")


def names(server):
    return [bucket["Name"] for bucket in server.s3.list_buckets()["Buckets"]]


def outcome(report):
    return report["applied"], report["needsRestart"]


def test_show_has_the_overrides_and_no_secret(launch):
    master = base64.b64encode(MARKER.encode().ljust(32)).decode()
    config = {
        "address": "127.0.0.1:1",
        "kms": {"keys": {"main": master}, "defaultKey": "main"},
        "provision": {"users": {"app": APP | {"secretKey": {"env": "APP_SECRET"}}}},
        "remoteTargets": {"far": {"endpoint": "http://127.0.0.1:1", "accessKey": "far", "SECRETKEY": MARKER}},
        "notify": {
            "amqp": {"1": {"url": f"amqp://user:{MARKER}@127.0.0.1:1"}},
            "kafka": {"1": {"sasl": {"password": MARKER}, "brokers": [f"user:{MARKER}@127.0.0.1:1"]}},
            "mysql": {"1": {"dsnString": f"user:{MARKER}@tcp(127.0.0.1:1)/events"}},
            "nats": {"1": {"address": f"nats://{MARKER}@127.0.0.1:1"}},
            "postgresql": {"1": {"connectionString": f"host=127.0.0.1 password={MARKER}"}},
            "webhook": {"1": {"endpoint": f"http://127.0.0.1:1/?token={MARKER}"}},
        },
    }
    environment = {"APP_SECRET": MARKER, "STOWD_REGION": "us-east-1"}
    server = launch(config=config, environment=environment, arguments=["--bucket", "flagged"])
    answer = shown(server)
    printed = Caller(server).command("config", "show")
    for secret in (MARKER, master, server.secret_key):
        assert secret not in json.dumps(answer) + printed.stdout + printed.stderr
    running = answer["config"]
    assert json.loads(printed.stdout) == running
    assert (answer["file"], answer["needsRestart"]) == (str(server.folder / "stowd.json"), [])
    assert "STOWD_REGION" in answer["variables"]
    assert (running["address"], running["region"]) == ("127.0.0.1:0", "us-east-1")
    assert running["provision"]["buckets"] == {"flagged": {}}
    assert running["credential"]["secretKey"] == running["remoteTargets"]["far"]["secretKey"] == "<hidden>"
    assert running["notify"]["nats"]["1"]["address"] == "nats://<hidden>@127.0.0.1:1"


def test_reload_applies_what_it_can_and_names_the_rest_until_that_is_undone(server):
    assert outcome(server.reload()) == ([], [])
    changes = {
        "provision": {"buckets": {"first": {"versioning": True}, "second": {}}, "users": {"app": APP}},
        "cors": {"allowOrigins": ["https://example.net"]},
        "logger": {"console": {"level": "debug", "format": "json"}},
        "worm": "on",
        # The flag overrides it.
        "address": "127.0.0.1:1",
    }
    applied = ["cors.allowOrigins", "logger.console.level", "provision.users.app"]
    applied += ["provision.buckets.first.versioning", "provision.buckets.second"]
    waiting, before = ["logger.console.format", "worm"], shown(server)
    assert outcome(server.reload("--check", **changes)) == (applied, waiting)
    assert (names(server), shown(server), Caller(server).admin("user", "list")) == (["first"], before, [])
    assert "served" not in server.log()
    table = Caller(server).command("config", "reload", "--check").stdout
    assert ["worm", "needs", "a", "restart"] in [line.split() for line in table.splitlines()]

    assert outcome(server.reload()) == (applied, waiting)
    bucket = Bucket(server, "second", Caller(server, APP["accessKey"], APP["secretKey"]).s3)
    bucket.put("key", b"one")
    bucket.put("key", b"two")
    assert "served" in server.log()
    preflight = {"Origin": "https://example.net", "Access-Control-Request-Method": "GET"}
    assert wire.send(server, "OPTIONS", "/second/key", b"", preflight).status == 200
    after = shown(server)
    assert (after["needsRestart"], after["config"]["logger"]) == (waiting, {"console": {"level": "debug"}})
    assert "worm" not in after["config"]

    assert outcome(server.reload()) == ([], waiting)
    assert outcome(server.reload(worm=None, logger=None)) == (["logger.console.level"], [])
    assert shown(server)["needsRestart"] == []


def test_reload_lets_customer_keys_in_over_http(server):
    bucket, key = Bucket(server, "first"), {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": "k" * 32}
    with refused(400, "InvalidArgument"):
        bucket.put("key", b"body", **key)
    assert server.reload(sse={"customerKeysOverHttp": True})["applied"] == ["sse.customerKeysOverHttp"]
    bucket.put("key", b"body", **key)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"buckets": {"zzz": {"versionin": True}}}, "provision.buckets.zzz.versionin: unknown key"),
        ({"buckets": {"zzz": {"cors": {"CORSRules": [{}]}}}}, "provision.buckets.zzz.cors: a CORSRule needs"),
        ({"buckets": {"zlocked": {"versioning": False}}}, "provision.buckets.zlocked.versioning"),
        ({"buckets": {"zlocked": {"objectLock": False}}}, "cannot be turned off"),
        ({"buckets": {"zlocked": {"region": "eu-west-1"}}}, "zlocked.region: the bucket is in us-east-1"),
        ({"users": {"zed": APP | {"accessKey": "zed", "policies": ["absent"]}}}, "provision.users.zed"),
    ],
)
def test_a_config_with_a_fault_changes_nothing(server, fault, words):
    server.s3.create_bucket(Bucket="zlocked", ObjectLockEnabledForBucket=True)
    before = shown(server)
    provision = {"buckets": {"new": {}} | fault.get("buckets", {}), "users": {"app": APP} | fault.get("users", {})}
    error = server.refused_reload(provision=provision, rateLimits={"default": {"perSecond": 1}})
    assert words in error
    assert "The running config is unchanged" in error
    assert [names(server) for _ in range(3)] == [["first", "zlocked"]] * 3
    assert (shown(server), Caller(server).admin("user", "list")) == (before, [])


def test_sighup_reloads_and_survives_a_broken_file(server):
    file = server.folder / "stowd.json"
    server.rewrite_config(provision={"buckets": {"second": {}}}, worm="on")
    whole = file.read_text()
    file.write_text(whole[:-1])
    server.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "cannot reload the config" in server.log(), "the reload fails")
    assert names(server) == ["first"]

    file.write_text(whole)
    server.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "reloaded the config" in server.log(), "the reload ends")
    assert names(server) == ["first", "second"]
    assert 'these changes need a restart keys="worm"' in server.log()
    assert "provision.buckets.first: no longer in the config" in server.log()
    server.stop()


def test_a_secret_that_changed_in_its_file_is_applied_or_named(launch, tmp_path):
    secret = tmp_path / "secret"
    secret.write_text("the first secret")
    far = {"endpoint": "http://127.0.0.1:1", "accessKey": "far", "secretKey": {"file": str(secret)}}
    users = {"app": APP | {"secretKey": {"file": str(secret)}}}
    server = launch(config={"remoteTargets": {"far": far}, "provision": {"users": users}})
    secret.write_text("the second secret")
    assert outcome(server.reload()) == (["provision.users.app"], ["remoteTargets.far.secretKey"])
    Caller(server, "app-key", "the second secret").s3.list_buckets()
    with refused(403, "SignatureDoesNotMatch"):
        Caller(server, "app-key", "the first secret").s3.list_buckets()


def test_a_bucket_that_needs_a_new_target_waits_for_the_restart(server):
    buckets = {"heard": {"notifications": {"QueueConfigurations": [queue_rule("1:webhook")]}}, "plain": {}}
    assert outcome(server.reload(notify=HOOK, provision={"buckets": buckets})) == (
        ["provision.buckets.plain"],
        ["notify.webhook.1.enable", "notify.webhook.1.endpoint", "provision.buckets.heard"],
    )
    assert names(server) == ["first", "plain"]
    assert shown(server)["config"]["provision"]["buckets"] == {"plain": {}}
    server.restart()
    assert len(Bucket(server, "heard").get_bucket_notification_configuration()["QueueConfigurations"]) == 1


def test_both_commands_need_their_action(server):
    root = Caller(server)
    stranger, operator = root.new_user(allow(["s3:*", "admin:ServerInfo"])), root.new_user(allow("admin:ConfigUpdate"))
    for command in ("show", "reload"):
        assert "admin:ConfigUpdate" in stranger.command("config", command, succeeds=False).stderr
        operator.command("config", command)


def test_a_server_with_no_file_says_so(launch):
    server = launch()
    if server.own_database:
        pytest.skip("its database is named in a file")
    assert shown(server)["file"] is None
    assert "without --config" in Caller(server).command("config", "reload", succeeds=False).stderr

"""The config's `provision` block and `rootAccess`, and what survives a restart."""

import json

import pytest

from harness import programs
from harness.identities import Caller, allow, policy
from harness.indexes import index_of
from harness.sdk import refused

LISTING = json.loads(policy(allow("s3:ListAllMyBuckets")))
APP = {"accessKey": "app-key", "secretKey": "app-secret-marker", "policies": ["listing"]}
LAB = {"email": "lab@example.com", "accessKey": "lab-key", "secretKey": "lab-secret-marker"}
PROVISION = {"accounts": {"lab": LAB}, "policies": {"listing": LISTING}, "users": {"app": APP}}


def caller(server, seed):
    return Caller(server, seed["accessKey"], seed["secretKey"])


def restart_with(server, **config):
    (server.folder / "stowd.json").write_text(json.dumps({"version": "34", **config} | index_of(server)))
    server.restart()


def test_a_restart_keeps_identities_and_sessions_and_provisions_nothing_twice(launch):
    server = launch(config={"provision": PROVISION})

    def state():
        root = Caller(server)
        return [root.admin(family, "list") for family in ("account", "user", "policy", "key")]

    user, session = Caller(server).new_user(allow("s3:*")), caller(server, APP).assume()
    before = state()
    server.restart()
    assert state() == before
    assert caller(server, LAB).s3.list_buckets()["Owner"]["DisplayName"] == "lab"
    for each in (user, session):
        assert Caller(server, each.access_key, each.secret_key, each.token).s3.list_buckets()["Buckets"] == []
    assert "secret-marker" not in server.log() + server.printed()


def test_a_new_secret_in_the_config_ends_the_old_one_and_its_sessions(launch):
    server = launch(config={"provision": PROVISION})
    session, rotated = caller(server, APP).assume(), APP | {"secretKey": "another-secret"}
    restart_with(server, provision=PROVISION | {"users": {"app": rotated}})
    caller(server, rotated).s3.list_buckets()
    with refused(403, "SignatureDoesNotMatch"):
        caller(server, APP).s3.list_buckets()
    with refused(400, "InvalidToken"):
        Caller(server, session.access_key, session.secret_key, session.token).s3.list_buckets()


def test_a_key_follows_the_config_to_another_user_and_a_disabled_one_stays_off(launch):
    server = launch(config={"provision": PROVISION})
    Caller(server).admin("key", "disable", LAB["accessKey"])
    restart_with(server, provision=PROVISION | {"users": {"renamed": APP}})
    assert caller(server, APP).arn.endswith(":user/renamed")
    with refused(403, "InvalidAccessKeyId"):
        caller(server, LAB).s3.list_buckets()


def test_without_root_access_no_key_or_session_of_root_works_and_none_is_printed(launch):
    server = launch(config={"provision": PROVISION})
    session, extra = Caller(server).assume(), Caller(server).admin("key", "add", "--root")
    restart_with(server, provision=PROVISION, rootAccess=False)
    caller(server, APP).s3.list_buckets()
    for each in (Caller(server), caller(server, extra)):
        with refused(403, "InvalidAccessKeyId"):
            each.s3.list_buckets()
    with refused(400, "InvalidToken"):
        Caller(server, session.access_key, session.secret_key, session.token).s3.list_buckets()
    assert not any("ACCESS_KEY" in line for line in server.export_lines())


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"policies": {}}, "provision.users.app: The policy listing cannot be found"),
        ({"policies": {"listing": {"Statement": [{}]}}}, "provision.policies.listing: Statement 1: Effect"),
        ({"users": {"a b": APP}}, "provision.users.a b: The user name"),
        ({"users": {"one": APP, "two": APP}}, "provision.users.two: The access key app-key already exists"),
        ({"accounts": {"root": LAB}}, "provision.accounts.root: The first account"),
    ],
)
def test_config_check_applies_the_rules_of_single_calls(tmp_path, change, complaint):
    file = tmp_path / "stowd.json"
    file.write_text(json.dumps({"version": "34", "provision": PROVISION | change}))
    command = [programs.stowd_binary(), "config", "check", file]
    assert complaint in programs.run(command, programs.bare_environment(tmp_path), succeeds=False).stderr

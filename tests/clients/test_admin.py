"""`stowd admin` against a running server."""

import base64
import json

from harness.bucket import Bucket
from harness.identities import FIRST_ACCOUNT, Caller, allow, policy, trusting, unique
from harness.sdk import refused
from harness.waiting import wait_until


def test_a_user_gets_rights_through_a_group_and_loses_them_with_it(server, root, tmp_path):
    name, file = unique("team"), tmp_path / "policy.json"
    file.write_text(policy(allow("s3:ListAllMyBuckets")))
    key = root.admin("user", "add", name)
    user = Caller(server, key["accessKey"], key["secretKey"])
    root.admin("policy", "put", name, file)
    root.admin("group", "add", name)
    root.admin("group", "add-member", name, name)
    root.admin("policy", "attach", name, "--group", name)
    user.s3.list_buckets()
    assert root.admin("group", "show", name)["members"] == [name]
    assert json.loads(root.command("policy", "show", name).stdout) == json.loads(file.read_text())
    assert "DeleteConflict" in root.command("policy", "remove", name, succeeds=False).stderr
    root.admin("group", "remove", name)
    with refused(403, "AccessDenied"):
        user.s3.list_buckets()


def test_a_policy_can_be_put_more_often_than_it_keeps_versions(root, tmp_path):
    name, file = unique("policy"), tmp_path / "policy.json"
    for number in range(7):
        file.write_text(policy(allow("s3:*", Sid=f"S{number}")))
        root.admin("policy", "put", name, file)
    assert root.admin("policy", "show", name)["Statement"][0]["Sid"] == "S6"
    assert "built in" in root.command("policy", "put", "readonly", file, succeeds=False).stderr


def test_a_role_is_made_from_a_trust_file(root, tmp_path):
    (tmp_path / "trust.json").write_text(trusting(FIRST_ACCOUNT))
    role = root.admin("role", "add", unique("role"), "--trust", tmp_path / "trust.json")
    assert f"assumed-role/{role['name']}/" in root.assume(role["arn"]).arn


def test_tables_have_headings_and_no_secret(root):
    user = root.new_user()
    heading, row = root.command("key", "list", user.name).stdout.splitlines()
    assert heading.split() == ["ACCOUNT", "USER", "STATUS", "CREATED", "EXPIRES", "ACCESS", "KEY"]
    assert row.split()[1:3] == [user.name, "active"]
    assert user.secret_key not in row


def test_an_expired_key_and_its_sessions_stop_working(server, root):
    name = root.new_user(allow("s3:*")).name
    key = root.admin("key", "add", name, "--expires-in", "4s")
    user = Caller(server, key["accessKey"], key["secretKey"])
    session = user.assume()
    wait_until(lambda: any(each["status"] == "expired" for each in root.admin("key", "list", name)), "it expires")
    with refused(403, "InvalidAccessKeyId"):
        user.s3.list_buckets()
    with refused(400, "ExpiredToken"):
        session.s3.list_buckets()


def test_an_account_is_removed_only_once_it_is_empty(root):
    account, bucket = root.new_account(), unique("bucket")
    account.s3.create_bucket(Bucket=bucket)
    root.admin("user", "add", "ann", "--account", account.name)
    assert bucket in root.command("account", "remove", account.name, succeeds=False).stderr
    account.s3.delete_bucket(Bucket=bucket)
    assert "users" in root.command("account", "remove", account.name, succeeds=False).stderr
    root.admin("user", "remove", "ann", "--account", account.name)
    root.admin("account", "remove", account.name)
    with refused(403, "InvalidAccessKeyId"):
        account.s3.list_buckets()


def test_an_administrator_cannot_make_a_root_key_or_take_the_root_keys_id(server, root):
    admin = root.new_user(allow("admin:*"))
    assert "AccessDenied" in admin.command("key", "add", "--root", succeeds=False).stderr
    admin.admin("account", "add", lab := f"of-{admin.name}")
    assert "AccessDenied" in admin.command("key", "add", "--root", "--account", lab, succeeds=False).stderr
    taken = admin.command("key", "add", admin.name, "--key-id", server.access_key, succeeds=False)
    assert "EntityAlreadyExists" in taken.stderr


def test_lifecycle_preview_shows_what_would_go_and_changes_nothing(root, bucket, tmp_path):
    rules = {"Rules": [{"ID": "old", "Status": "Enabled", "Filter": {"Prefix": "logs/"}, "Expiration": {"Days": 7}}]}
    (file := tmp_path / "rules.json").write_text(json.dumps(rules))
    for key in ("logs/a", "kept"):
        root.s3.put_object(Bucket=bucket.name, Key=key, Body=b"abc")
    preview = ("lifecycle", "preview", bucket.name)
    assert "no lifecycle rules" in root.command(*preview, succeeds=False).stderr
    assert root.admin(*preview, "--rules", file) == []
    due = root.admin(*preview, "--rules", file, "--in", "30d")
    assert [(each["key"], each["action"], each["size"], each["rule"]) for each in due] == [
        ("logs/a", "delete", 3, "old")
    ]
    root.s3.put_bucket_lifecycle_configuration(Bucket=bucket.name, LifecycleConfiguration=rules)
    assert root.admin(*preview, "--at", "2999-01-01") == due
    assert sorted(bucket.names()) == ["kept", "logs/a"]


def test_rewrap_is_a_dry_run_until_it_is_applied(launch):
    keys = {name: base64.b64encode(name.encode().ljust(32)).decode() for name in ("old", "new")}
    server = launch(config={"kms": {"keys": keys, "defaultKey": "new"}})
    root, where = Caller(server), {"Bucket": Bucket.create(server).name, "Key": "sealed"}
    root.s3.put_object(**where, Body=b"text", ServerSideEncryption="aws:kms", SSEKMSKeyId="old")
    root.s3.put_object(**where | {"Key": "plain"})
    for flags, key in [((), "old"), (("--apply",), "new")]:
        [row] = root.admin("kms", "rewrap", "--from", "old", "--to", "new", *flags)
        got = root.s3.get_object(**where)
        assert (row["versions"], row["matched"], got["SSEKMSKeyId"], got["Body"].read()) == (2, 1, key, b"text")
    assert "no key absent" in root.command("kms", "rewrap", "--to", "absent", succeeds=False).stderr


def test_making_a_user_with_tags_needs_the_right_to_tag(root):
    maker = root.new_user(allow("iam:CreateUser"))
    with refused(403, "AccessDenied"):
        maker.iam.create_user(UserName=f"by-{maker.name}", Tags=[{"Key": "team", "Value": "admin"}])
    maker.iam.create_user(UserName=f"by-{maker.name}")

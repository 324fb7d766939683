"""Identities that a real MinIO has exported, and that their keys then have the same rights here."""

import io
import json
import secrets
import zipfile
from datetime import UTC, datetime, timedelta

import pytest
from botocore.exceptions import ClientError

from harness import programs, sdk, wire
from harness.bucket import Bucket
from harness.mc import Mc, allow, deny
from harness.sdk import refused
from harness.stores import Minio

SECRET = "a-long-secret"
EXPIRY = (datetime.now(UTC) + timedelta(days=30)).date().isoformat()
HOME = "${aws:username}/*"
# Each is a user's only policy.
POLICIES = {
    "objects": [allow("s3:GetObject s3:PutObject s3:DeleteObject", "data/*")],
    "lister": [allow("s3:ListBucket s3:GetObjectTagging s3:PutObjectTagging", "data/*")],
    "versions": [allow("s3:GetObjectVersion s3:DeleteObjectVersion s3:ListBucketVersions", "data", "data/*")],
    "keeper": [allow("s3:*", "*"), deny("s3:DeleteObjectVersion s3:PutBucketPolicy", "data/*")],
    "blind": [allow("s3:*", "*"), deny("s3:GetObject s3:DeleteObject s3:ListAllMyBuckets", "*")],
    "prefixed": [allow("s3:*", "data/ann/*")],
    "ann": [
        allow("s3:GetObject s3:PutObject", f"data/{HOME}"),
        allow("s3:ListBucket", "data", StringLike={"s3:prefix": [HOME]}),
    ],
    "userid": [allow("s3:GetObject", "data/*", StringEquals={"aws:userid": ["userid"]})],
    "ldap": [allow("s3:GetObject", "data/*", StringEquals={"ldap:username": ["ldap"]})],
    "jwt": [allow("s3:*", "data/${jwt:preferred_username}/*", "data/${jwt:sub}*")],
    "uploads": [allow("s3:ListMultipartUploadParts s3:ListBucketMultipartUploads s3:HeadBucket", "data", "data/*")],
    "operator": [{"Effect": "Allow", "Action": ["admin:ListUsers"]}, {"Effect": "Allow", "Action": ["kms:Status"]}],
    "grouped": [allow("s3:GetObject", "data/*", **{"ForAnyValue:StringEquals": {"aws:groups": ["plain"]}})],
}
# MinIO cannot export a policy with NotAction.
NEGATED = {"Effect": "Allow", "NotAction": ["s3:Put*", "s3:Delete*"], "Resource": ["arn:aws:s3:::data*"]}
BUILT_IN = ["readonly", "writeonly", "readwrite", "diagnostics", "consoleAdmin"]
USERS = [*POLICIES, *BUILT_IN, "member", "benched", "disabled", "nobody", "negated"]
KEYS = ["ann-key", "narrow-key", "off-key", "disabled-key", "root-key"]


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    yield from Minio(tmp_path_factory.mktemp("minio")).while_running()


@pytest.fixture(scope="module")
def export(minio):
    mc = Mc(minio)
    for name, statements in POLICIES.items():
        mc.create_policy(f"{name}-policy", *statements)
    for name in USERS:
        mc.text(f"admin user add stowd {name} {SECRET}")
    policies = {name: f"{name}-policy" for name in POLICIES} | {name: name for name in BUILT_IN}
    for user, policy in (policies | {"benched": "readonly", "disabled": "readwrite"}).items():
        path = f"/minio/admin/v3/set-user-or-group-policy?isGroup=false&policyName={policy}&userOrGroup={user}"
        assert wire.send_signed(mc.as_user(minio.access_key, minio.secret_key).server, "PUT", path).status == 200
    narrow = mc.policy_file(allow("s3:GetObject s3:ListBucket", "data/*"))
    for key, holder in zip(KEYS, ["ann", "readwrite", "readwrite", "disabled", minio.access_key], strict=True):
        policy = f"--policy {narrow} --expiry {EXPIRY}" if key in ("narrow-key", "root-key") else ""
        mc.text(f"admin user svcacct add stowd {holder} --access-key {key} --secret-key {SECRET} {policy}")
    for line in [
        "group add stowd staff member",
        "group add stowd plain grouped",
        "group add stowd bench benched",
        "policy attach stowd objects-policy --group staff",
        "group disable stowd bench",
        "user disable stowd disabled",
        "user svcacct disable stowd off-key",
        "cluster iam export stowd",
    ]:
        mc.text(f"admin {line}")
    return (minio.folder / "home/stowd-iam-info.zip").read_bytes()


def bring(server, body, query=""):
    answer = wire.send_signed(server, "PUT", f"/minio/admin/v3/import-iam-v2?{query}", body)
    assert answer.status == 200, answer.body
    return json.loads(answer.body)


def zipped(**files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(f"iam-assets/{name}.json", content if isinstance(content, bytes) else json.dumps(content))
    return buffer.getvalue()


def outcomes(server, key):
    """What each request gives with this key."""
    root = Bucket(server, "data")
    s3 = sdk.client(server, access_key=key, secret_key=SECRET, request_checksum_calculation="when_required")
    data, version = root.through(s3), {"Key": "key", "VersionId": root.put("key", b"1", Tagging="a=b")["VersionId"]}
    upload = {"Key": "parts", "UploadId": root.create_multipart_upload(Key="parts")["UploadId"]}
    sender = Mc(server).as_user(key, SECRET).server
    requests = {
        "buckets": lambda: [it["Name"] for it in s3.list_buckets()["Buckets"]],
        "head bucket": data.head_bucket,
        "location": data.get_bucket_location,
        "list": data.list_objects_v2,
        "list home": lambda: data.list_objects_v2(Prefix="ann/"),
        "list versions": lambda: data.list_object_versions(MaxKeys=1),
        "list uploads": data.list_multipart_uploads,
        "get": lambda: data.read("key"),
        "get version": lambda: data.head_object(**version),
        "get missing": lambda: data.read("missing"),
        "get home": lambda: data.read("ann/key"),
        "put": lambda: data.put("new"),
        "put home": lambda: data.put("ann/new"),
        "put with tags": lambda: data.put("new", Tagging="a=b"),
        "copy with tags": lambda: data.copy_object(Key="copy", CopySource="data/key"),
        "get tags": lambda: data.get_object_tagging(**version),
        "put tags": lambda: data.put_object_tagging(**version, Tagging={"TagSet": [{"Key": "c", "Value": "d"}]}),
        "get acl": lambda: data.get_object_acl(Key="ann/key"),
        "put acl": lambda: data.put_object_acl(Key="ann/key", ACL="private"),
        "bucket acl": data.get_bucket_acl,
        "versioning": data.get_bucket_versioning,
        "put part": lambda: data.upload_part(**upload, PartNumber=1, Body=b"1"),
        "list parts": lambda: data.list_parts(**upload),
        "abort": lambda: data.abort_multipart_upload(**upload),
        "delete": lambda: data.delete_object(Key="new"),
        "delete version": lambda: data.delete_object(**version),
        "list users": lambda: [wire.send_signed(sender, "GET", "/minio/admin/v3/list-users").status],
        "info": lambda: [wire.send_signed(sender, "GET", "/minio/admin/v3/info").status],
    }

    def outcome(request):
        # MinIO closes a connection after some refusals, without saying so.
        if isinstance(server, Minio):
            s3.close()
        try:
            answer = request()
        except ClientError as error:
            return sdk.status(error.response)
        return answer if isinstance(answer, list) else "done"

    return {(key, name): outcome(request) for name, request in requests.items()}


def test_each_key_has_the_rights_that_it_had(minio, export, launch):
    server = launch()
    report = bring(server, export, f"root={minio.access_key}")
    assert report["left"] == []
    assert report["counts"] == {"users": len(USERS), "groups": 3, "policies": len(POLICIES), "keys": len(KEYS)}
    Bucket.create(server, "pool")
    here, there = {}, {}
    for store, seen in (server, here), (minio, there):
        data = Bucket.create(store, "data")
        data.set_versioning("Enabled")
        data.put("ann/key")
        Mc(store).create_policy("negated", NEGATED)
        Mc(store).text("admin policy attach stowd negated --user negated")
        for key in USERS + KEYS:
            seen |= outcomes(store, key)
    assert {case: (here[case], there[case]) for case in here if here[case] != there[case]} == {}
    assert [here["ann-key", name] for name in ("get home", "get")] == ["done", 403]


def test_a_dry_run_and_a_second_import_change_nothing(export, launch, tmp_path):
    mc = Mc(launch())
    planned = bring(mc.server, export, "dryRun=true")
    assert mc.json("admin user list stowd") == []
    assert [it["what"] for it in planned["left"]] == ["access key root-key"]
    (tmp_path / "iam.zip").write_bytes(export)
    assert "Failed to add service accounts: root-key" in mc.text(f"admin cluster iam import stowd {tmp_path}/iam.zip")
    mc.server.restart()
    mc = Mc(mc.server)
    before = mc.json("admin user svcacct info stowd narrow-key")
    assert before[0]["expiration"].startswith(EXPIRY)
    assert bring(mc.server, export) == planned | {"dryRun": False}
    assert mc.json("admin user svcacct info stowd narrow-key") == before


def test_what_is_left_widens_nobodys_rights(launch):
    mc = Mc(launch())
    bucket = Bucket.create(mc.server)
    mc.text("admin user add stowd local another-secret")
    mc.text("admin group add stowd taken local")
    guard = {"Version": "2012-10-17", "Statement": [deny("s3:PutObject", "*")]}
    names = ["free", "direct", "member", "outsider", "edited", "local", "tester", "two words"]
    body = zipped(
        policies={"bad name": guard, "guard": guard, "writeonly": guard},
        users={name: {"secretKey": SECRET, "status": "enabled"} for name in names},
        groups={
            "staff": {"status": "enabled", "members": ["member"]},
            "taken": {"status": "enabled", "members": ["outsider"]},
        },
        user_mappings={name: {"policy": "readwrite"} for name in names}
        | {"direct": {"policy": "readwrite,bad name"}, "edited": {"policy": "writeonly"}},
        group_mappings={"staff": {"policy": "bad name"}, "taken": {"policy": "guard,readwrite"}},
        stsuser_mappings={"uid=ann,dc=example": {"policy": "readwrite"}},
        svcaccts={"stray": {"parent": "local", "secretKey": SECRET, "status": "on"}},
    )
    left = {it["what"] for it in bring(mc.server, body)["left"]}
    assert {"policy bad name", "user local", "user tester", "user two words", "group taken", "access key stray"} < left
    assert "the policies of uid=ann,dc=example" in left
    bucket.through(sdk.client(mc.server, access_key="free", secret_key=SECRET)).put("key")
    others = [(name, SECRET) for name in ("direct", "member", "outsider", "edited", "local", "tester", "stray")]
    for key, secret in [*others, ("local", "another-secret")]:
        with refused(403):
            bucket.through(sdk.client(mc.server, access_key=key, secret_key=secret)).put("key")


def test_a_policy_from_stowd_admin_keeps_the_meaning_that_aws_gives_it(launch):
    mc = Mc(launch())
    bucket, policy = Bucket.create(mc.server), mc.policy_file(allow("s3:ListBucket", "*"))
    mc.text(f"admin user add stowd ann {SECRET}")
    ann = bucket.through(sdk.client(mc.server, access_key="ann", secret_key=SECRET))
    mc.text(f"admin policy create stowd lister {policy}")
    mc.text("admin policy attach stowd lister --user ann")
    ann.list_object_versions()
    mc.server.run(programs.stowd_binary(), "admin", "policy", "put", "lister", policy)
    ann.list_objects_v2()
    for request in ann.list_object_versions, ann.s3.list_buckets:
        with refused(403, "AccessDenied"):
            request()


def test_large_exports_are_read_within_limits(launch):
    server = launch()
    users = {f"user{number}": {"secretKey": secrets.token_hex(20), "status": "enabled"} for number in range(100_000)}
    large = zipped(users=users)
    assert len(large) > 1 << 20
    assert bring(server, large)["counts"]["users"] == len(users)
    with refused(403, "AccessDenied"):
        sdk.client(server, access_key="user99999", secret_key=users["user99999"]["secretKey"]).list_buckets()
    for body, cause in (b"text", "not a zip"), (zipped(users=b" " * (129 << 20)), "unzipped"), (zipped(), "none of"):
        answer = wire.send_signed(server, "PUT", "/minio/admin/v3/import-iam-v2", body)
        assert (answer.status, cause in json.loads(answer.body)["Message"]) == (400, True)

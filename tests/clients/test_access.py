"""Bucket policies, ACLs and ownership, between accounts, users and strangers."""

import json
from datetime import datetime, timedelta, timezone

import pytest

from harness import sdk, team, wire
from harness.bucket import Bucket
from harness.sdk import headers, refused
from harness.team import as_other_account, as_stranger, as_user, denied, set_policy, statement
from harness.variants import on

pytestmark = on("team")


def everyone(bucket, action, path="/*", effect="Allow", **elements):
    return statement(action, f"arn:aws:s3:::{bucket.name}{path}", effect, Principal="*", **elements)


def test_policy_reads_back_as_given_and_binds_the_next_request(bucket):
    bucket.put("public/a", b"a")
    bucket.put("private/a", b"a")
    text = json.dumps(team.policy(everyone(bucket, "s3:GetObject", "/public/*")), indent=3)
    bucket.put_bucket_policy(Policy=text)
    assert bucket.get_bucket_policy()["Policy"] == text
    assert bucket.get_bucket_policy_status()["PolicyStatus"]["IsPublic"]
    stranger = as_stranger(bucket)
    assert stranger.read("public/a") == b"a"
    with denied():
        stranger.read("private/a")
    bucket.delete_bucket_policy()
    with denied():
        stranger.read("public/a")


def test_malformed_policy_is_refused_with_its_place(bucket):
    with refused(400, "MalformedPolicy") as response:
        set_policy(bucket, everyone(bucket, "s3:*", Sid="Office", Condition={"IpAdress": {"aws:SourceIp": "::1"}}))
    assert response["Error"]["Message"].startswith('Statement 1 (Sid "Office"): Condition: IpAdress: there is no')


def test_deny_binds_root_who_can_still_remove_it(bucket):
    set_policy(bucket, everyone(bucket, "s3:*", "*", "Deny"))
    with denied():
        bucket.put("k")
    assert "Deny" in bucket.get_bucket_policy()["Policy"]
    bucket.delete_bucket_policy()
    bucket.put("k")


def test_refusal_comes_before_existence_conditions_and_ranges_and_tells_nothing(versioned):
    versioned.put("there", b"x")
    versioned.delete_object(Key="hidden")
    user = as_user(versioned)
    for key in ["there", "hidden", "absent"]:
        with denied() as response:
            user.read(key, IfMatch='"other"', Range="bytes=9-")
        assert not {"etag", "x-amz-delete-marker", "x-amz-version-id"} & headers(response).keys()


def test_absence_is_told_only_to_those_who_may_list(bucket):
    set_policy(bucket, everyone(bucket, "s3:GetObject"))
    with denied():
        as_user(bucket).read("absent")
    set_policy(bucket, everyone(bucket, "s3:GetObject"), everyone(bucket, "s3:ListBucket", ""))
    as_user(bucket).assert_absent("absent")


def test_every_resource_of_a_request_is_authorized(versioned):
    versioned.put_object_lock_configuration(ObjectLockConfiguration={"ObjectLockEnabled": "Enabled"})
    old = versioned.put("open/a", b"old")["VersionId"]
    versioned.put("secret", b"secret")
    set_policy(versioned, everyone(versioned, ["s3:GetObject", "s3:PutObject", "s3:DeleteObject"], "/open/*"))
    user, later = as_user(versioned), datetime.now(timezone.utc) + timedelta(days=1)
    user.copy("open/a", "open/b")
    for attempt in [
        lambda: user.copy("secret", "open/b"),
        lambda: user.begin("open/b").copy(1, user.source("secret")),
        lambda: user.read("open/a", VersionId=old),
        lambda: user.delete_object(Key="open/a", VersionId=old),
        lambda: user.put("open/c", Tagging="a=b"),
        lambda: user.put("open/c", ACL="public-read"),
        lambda: user.put("open/c", ObjectLockLegalHoldStatus="ON"),
        lambda: user.put("open/c", ObjectLockMode="COMPLIANCE", ObjectLockRetainUntilDate=later),
    ]:
        with denied():
            attempt()

    targets = [{"Key": "open/b"}, {"Key": "secret"}, {"Key": "open/a", "VersionId": old}]
    result = user.delete_objects(Delete={"Objects": targets})
    assert [entry["Key"] for entry in result["Deleted"]] == ["open/b"]
    assert [entry["Code"] for entry in result["Errors"]] == ["AccessDenied"] * 2
    assert versioned.names() == ["open/a", "secret"]


def test_listing_is_held_to_its_prefix(bucket):
    set_policy(
        bucket, everyone(bucket, "s3:ListBucket", "", Condition={"StringLike": {"s3:prefix": "home/${aws:username}/*"}})
    )
    user = as_user(bucket)
    assert user.list_objects_v2(Prefix="home/app/")["KeyCount"] == 0
    for arguments in [{}, {"Prefix": "home/"}, {"Prefix": "home/other/"}]:
        with denied():
            user.list_objects_v2(**arguments)


def test_conditions_see_tags_in_the_body_and_on_the_object(bucket):
    bucket.put("k", b"x")
    may_tag = everyone(bucket, "s3:PutObjectTagging", Condition={"StringEquals": {"s3:RequestObjectTag/Open": "yes"}})
    may_read = everyone(bucket, "s3:GetObject", Condition={"StringEquals": {"s3:ExistingObjectTag/Open": "yes"}})
    set_policy(bucket, may_tag, may_read)
    user = as_user(bucket)
    with denied():
        user.read("k")
    with denied():
        user.put_object_tagging(Key="k", Tagging={"TagSet": [{"Key": "Open", "Value": "no"}]})
    user.put_object_tagging(Key="k", Tagging={"TagSet": [{"Key": "Open", "Value": "yes"}]})
    assert "TagCount" not in user.get_object(Key="k")


def test_parts_are_judged_by_the_headers_that_started_their_upload(bucket):
    unencrypted = {"Null": {"s3:x-amz-server-side-encryption": "true"}}
    set_policy(bucket, everyone(bucket, "s3:PutObject", effect="Deny", Condition=unencrypted))
    with denied():
        bucket.begin("k")
    upload = bucket.begin("k", ServerSideEncryption="AES256")
    upload.send(1, b"part")
    assert upload.complete()["ETag"] == upload.complete()["ETag"]
    assert bucket.read("k") == b"part"


def test_objects_of_another_account_are_its_own_until_ownership_is_enforced(bucket):
    bucket.put_bucket_acl(GrantWrite="emailAddress=lab@example.com")
    other = as_other_account(bucket)
    other.put("theirs", b"x")
    other.put("given", b"x", ACL="bucket-owner-full-control")
    assert bucket.read("given") == b"x"
    assert other.get_object_acl(Key="theirs")["Owner"]["DisplayName"] == "lab"
    with denied():
        bucket.read("theirs")

    enforced = {"Rules": [{"ObjectOwnership": "BucketOwnerEnforced"}]}
    with refused(400, "InvalidBucketAclWithObjectOwnership"):
        bucket.put_bucket_ownership_controls(OwnershipControls=enforced)
    bucket.put_bucket_acl(ACL="private")
    bucket.put_bucket_ownership_controls(OwnershipControls=enforced)
    assert bucket.read("theirs") == b"x"
    with denied():
        other.read("theirs")
    with refused(400, "AccessControlListNotSupported"):
        bucket.put("k", ACL="public-read")


def test_public_access_block_refuses_new_grants_and_disarms_old_ones(bucket):
    bucket.put("by-acl", b"x", ACL="public-read")
    bucket.put("by-policy", b"x")
    public = everyone(bucket, "s3:GetObject", "/by-policy")
    set_policy(bucket, public)
    stranger = as_stranger(bucket)
    assert stranger.read("by-acl") == stranger.read("by-policy") == b"x"

    block = dict.fromkeys(["BlockPublicAcls", "IgnorePublicAcls", "BlockPublicPolicy", "RestrictPublicBuckets"], True)
    bucket.put_public_access_block(PublicAccessBlockConfiguration=block)
    assert bucket.get_public_access_block()["PublicAccessBlockConfiguration"] == block
    for attempt in [
        lambda: stranger.read("by-acl"),
        lambda: stranger.read("by-policy"),
        lambda: bucket.put("k", ACL="public-read"),
        lambda: bucket.put_bucket_acl(ACL="authenticated-read"),
        lambda: set_policy(bucket, public),
    ]:
        with denied():
            attempt()


def test_accounts_list_and_own_only_their_buckets(bucket):
    other = as_other_account(bucket)
    assert bucket.name not in [entry["Name"] for entry in other.s3.list_buckets()["Buckets"]]
    with refused(409, "BucketAlreadyExists"):
        other.create_bucket()
    bucket.list_objects_v2(ExpectedBucketOwner="000000000001")
    with denied():
        bucket.list_objects_v2(ExpectedBucketOwner="000000000002")


@pytest.mark.parametrize(("proxies", "expected"), [([], 403), (["127.0.0.1"], 200)])
def test_forwarded_headers_count_only_from_a_listed_proxy(server, launch, proxies, expected):
    bucket = Bucket.create(launch(config={"trustedProxies": proxies}))
    bucket.put("k")
    office = {"IpAddress": {"aws:SourceIp": "192.0.2.0/24"}, "Bool": {"aws:SecureTransport": "true"}}
    set_policy(bucket, everyone(bucket, "s3:GetObject", Condition=office))
    forwarded = {"X-Forwarded-For": "192.0.2.7", "X-Forwarded-Proto": "https"}
    assert wire.send(bucket.server, "GET", f"/{bucket.name}/k", headers=forwarded).status == expected


def test_a_copy_is_judged_by_the_tags_that_it_will_have(bucket):
    bucket.put("source", Tagging="class=public")
    is_public = {"StringEquals": {"s3:RequestObjectTag/class": "public"}}
    set_policy(bucket, everyone(bucket, "s3:PutObject", effect="Deny", Condition=is_public))
    for arguments in [{}, {"Tagging": "class=private"}]:
        with denied():
            bucket.copy("source", "copy", **arguments)
    bucket.copy("source", "copy", Tagging="class=private", TaggingDirective="REPLACE")


def test_a_bulk_delete_is_judged_by_each_keys_own_condition(bucket):
    tag = bucket.put("a")["ETag"]
    bucket.put("b")
    set_policy(bucket, everyone(bucket, "s3:DeleteObject", effect="Deny", Condition={"Null": {"s3:if-match": "true"}}))
    client = sdk.client(bucket.server)
    client.meta.events.register("before-sign.s3", lambda request, **_: request.headers.add_header("If-Match", tag))
    bucket.through(client).delete_objects(Delete={"Objects": [{"Key": "a", "ETag": tag}, {"Key": "b"}]})
    assert bucket.names() == ["b"]


def test_a_url_of_unknown_age_fails_a_limit_on_the_age(bucket):
    bucket.put("k")
    too_old = {"NumericGreaterThan": {"s3:signatureAge": 600_000}}
    set_policy(bucket, everyone(bucket, "s3:GetObject", effect="Deny", Condition=too_old))
    for version, expected in [("s3v4", 200), ("s3", 403)]:
        url = bucket.through(sdk.client(bucket.server, signature_version=version)).presign("get_object", "k")
        assert wire.send(bucket.server, "GET", url).status == expected

"""The config's `rateLimits`."""

import time

import pytest
from botocore.exceptions import ClientError

from harness import wire
from harness.bucket import Bucket
from harness.group import formed
from harness.identities import FIRST_ACCOUNT, Caller, allow, policy, trusting
from harness.sdk import headers, status
from harness.waiting import wait_until

SLOW = {"perSecond": 1, "burst": 3}
MANY = 24


@pytest.fixture
def root(launch):
    return Caller(launch(config={"provision": {"buckets": {"media": {}}}}))


def is_served(caller):
    try:
        caller.s3.list_buckets()
    except ClientError as error:
        if error.response["Error"]["Code"] != "SlowDown":
            raise
        return False
    return True


def assert_share_one_limit(*callers):
    clients = [caller for caller in callers if caller.s3]
    start = time.monotonic()
    served = sum(is_served(clients[turn % len(clients)]) for turn in range(MANY))
    assert SLOW["burst"] <= served <= SLOW["burst"] + time.monotonic() - start


def is_unlimited(caller):
    return all(is_served(caller) for _ in range(MANY))


def second_key(root, user):
    key = root.iam.create_access_key(UserName=user.name)["AccessKey"]
    return Caller(root.server, key["AccessKeyId"], key["SecretAccessKey"])


def refusal_of(request):
    for _ in range(MANY):
        try:
            request()
        except ClientError as error:
            return error.response
    pytest.fail("no request was refused")


def test_the_default_counts_each_key_with_its_sessions(root):
    user = root.new_user(allow("s3:*"))
    role = root.new_role(trusting(user.arn), allow("s3:*"))
    other, sessions = second_key(root, user), [user.assume(), user.assume(role["Arn"])]
    assert is_unlimited(user)
    root.server.reload(rateLimits={"default": SLOW, "keys": {root.access_key: {}}})
    assert_share_one_limit(user, *sessions)
    assert_share_one_limit(other)
    assert is_unlimited(root)
    wait_until(lambda: is_served(user), "the key may call again")
    assert root.server.reload(rateLimits=None)["needsRestart"] == []
    assert is_unlimited(user)


@pytest.mark.parametrize("name", ["app", f"arn:aws:iam::{FIRST_ACCOUNT}:user/app"])
def test_a_users_limit_covers_its_keys_but_for_one_with_its_own(root, name):
    user = root.new_user(allow("s3:*"), name="app")
    other, namesake = second_key(root, user), root.new_account().new_user(allow("s3:*"), name="app")
    root.server.reload(rateLimits={"users": {name: SLOW}})
    assert_share_one_limit(user, other, user.assume())
    assert is_unlimited(namesake)
    root.server.reload(rateLimits={"users": {name: SLOW}, "keys": {other.access_key: {"perSecond": 100_000}}})
    assert is_unlimited(other)
    assert not is_unlimited(user)


def test_a_refusal_is_explained_and_stores_nothing(launch):
    server = launch(config={"rateLimits": {"keys": {"tester": {"perSecond": 1}}}}, arguments=["--bucket", "media"])
    bucket, keys = Bucket(server, "media"), []

    def write():
        bucket.put(key := f"key-{len(keys):02}", b"body")
        keys.append(key)

    response = refusal_of(write)
    assert (status(response), response["Error"]["Code"], headers(response)["retry-after"]) == (503, "SlowDown", "1")
    told = Caller(server).admin("explain", response["ResponseMetadata"]["RequestId"])
    assert told["cause"] == "tester is past rateLimits.keys.tester: 1 a second, with a burst of 1"
    server.reload(rateLimits=None)
    assert bucket.names() == keys


def test_forms_count_and_requests_that_prove_no_key_do_not(root):
    server, bucket = root.server, Bucket(root.server, "media")
    bucket.put_bucket_policy(Policy=policy(allow("s3:ListBucket", "arn:aws:s3:::media", Principal="*")))
    server.reload(rateLimits={"default": SLOW})
    mistaken = Caller(server, root.access_key, "not the secret")
    for _ in range(MANY):
        assert wire.send(server, "GET", "/media").status == 200
        with pytest.raises(ClientError, match="SignatureDoesNotMatch"):
            mistaken.s3.list_buckets()

    fields = server.s3.generate_presigned_post("media", "key")["fields"] | {"file": "body"}
    parts = (f'--b\r\nContent-Disposition: form-data; name="{name}"\r\n\r\n{text}\r\n' for name, text in fields.items())
    form, kind = ("".join(parts) + "--b--\r\n").encode(), {"Content-Type": "multipart/form-data; boundary=b"}
    statuses = [wire.send(server, "POST", "/media", form, kind).status for _ in range(MANY)]
    assert (statuses[:3], 503 in statuses) == ([204] * 3, True)


def test_a_request_that_is_passed_on_counts_where_it_is_served(launch):
    with formed(launch, "paris", "lyon") as group:
        bucket = group.at("lyon", group.create("paris").name)
        user = Caller(group["paris"]).new_user(allow("s3:*"))
        group["paris"].reload(rateLimits={"users": {user.name: SLOW}})
        through_lyon = bucket.through(Caller(group["lyon"], user.access_key, user.secret_key).s3)
        assert refusal_of(through_lyon.list_objects_v2)["Error"]["Code"] == "SlowDown"

"""Temporary credentials: who gets them, what they may do, and when they end."""

import time

from harness.identities import BUILT_IN, FIRST_ACCOUNT, Caller, allow, deny, policy, trusting
from harness.sdk import refused

LIST = allow("s3:ListAllMyBuckets")


def test_a_session_has_the_intersection_of_its_policy_and_its_parents_present_rights(root, bucket):
    user, where = root.new_user(LIST, allow("s3:PutObject")), {"Bucket": bucket.name, "Key": "k"}
    session = user.assume(Policy=policy(allow(["s3:PutObject", "s3:GetObject"])))
    session.s3.put_object(**where)
    with refused(403, "AccessDenied"):
        session.s3.list_buckets()
    with refused(403, "AccessDenied"):
        session.s3.get_object(**where)
    root.iam.delete_user_policy(UserName=user.name, PolicyName="own")
    with refused(403, "AccessDenied"):
        session.s3.put_object(**where)


def test_a_managed_session_policy_narrows_root(root, bucket):
    session = root.assume(PolicyArns=[{"arn": BUILT_IN + "writeonly"}])
    session.s3.put_object(Bucket=bucket.name, Key="k")
    with refused(403, "AccessDenied"):
        session.s3.get_object(Bucket=bucket.name, Key="k")
    with refused(400, "ValidationError"):
        root.assume(PolicyArns=[{"arn": BUILT_IN + "missing"}])


def test_a_role_needs_its_trust_policy_and_gives_only_its_own_rights(root, bucket):
    user, outsider = root.new_user(allow("s3:PutObject")), root.new_user(allow("sts:*"))
    role = root.new_role(trusting(user.arn, Condition={"StringEquals": {"sts:ExternalId": "open"}}), LIST)
    for caller, word in [(user, "shut"), (outsider, "open")]:
        with refused(403, "AccessDenied"):
            caller.assume(role["Arn"], ExternalId=word)
    session = user.assume(role["Arn"], ExternalId="open")
    assert session.arn == f"arn:aws:sts::{FIRST_ACCOUNT}:assumed-role/{role['RoleName']}/visit"
    session.s3.list_buckets()
    with refused(403, "AccessDenied"):
        session.s3.put_object(Bucket=bucket.name, Key="k")


def test_a_role_of_another_account_needs_both_sides_to_allow(root):
    other = root.new_account()
    arn = other.new_role(trusting(FIRST_ACCOUNT), LIST)["Arn"]
    with refused(403, "AccessDenied"):
        root.new_user().assume(arn)
    assert (
        root.new_user(allow("sts:AssumeRole", arn)).assume(arn).s3.list_buckets()["Owner"]["DisplayName"] == other.name
    )


def test_a_missing_role_or_an_explicit_deny_gives_no_session(root):
    with refused(403, "AccessDenied"):
        root.assume(f"arn:aws:iam::{FIRST_ACCOUNT}:role/missing")
    with refused(403, "AccessDenied"):
        root.new_user(deny("sts:*")).assume()


def test_a_session_stays_dead_when_its_user_is_made_again_with_the_same_key(root, tmp_path):
    user = root.new_user(LIST)
    session = user.session(user.sts.get_session_token())
    session.s3.list_buckets()
    root.admin("user", "remove", user.name)
    (tmp_path / "secret").write_text(user.secret_key)
    root.admin("user", "add", user.name, "--key-id", user.access_key, "--secret-file", tmp_path / "secret")
    assert user.arn.endswith(user.name)
    with refused(400, "InvalidToken"):
        session.s3.list_buckets()


def test_a_roles_session_ends_with_the_key_that_made_it_and_with_the_role(root):
    user = root.new_user()
    trust = trusting(user.arn)
    role = root.new_role(trust, LIST)
    session = user.assume(role["Arn"])
    root.admin("key", "disable", user.access_key)
    with refused(400, "InvalidToken"):
        session.s3.list_buckets()
    root.admin("key", "enable", user.access_key)
    session.s3.list_buckets()
    root.admin("role", "remove", role["RoleName"])
    root.iam.create_role(RoleName=role["RoleName"], AssumeRolePolicyDocument=trust)
    with refused(400, "InvalidToken"):
        session.s3.list_buckets()


def test_a_session_reads_identities_but_makes_no_key_session_or_change(root):
    session, user = root.assume(), root.new_user()
    assert session.iam.get_user(UserName=user.name)["User"]["Arn"] == user.arn
    for call in (session.iam.create_access_key, session.sts.get_session_token, session.assume):
        with refused(403, "AccessDenied"):
            call()
    with refused(403, "AccessDenied"):
        session.iam.attach_user_policy(UserName=user.name, PolicyArn=BUILT_IN + "readwrite")
    assert "Temporary credentials" in session.command("key", "add", user.name, succeeds=False).stderr


def test_a_token_works_only_whole_and_with_its_own_key(server, root):
    one, other = root.assume(), root.assume()
    altered = one.token[:60] + ("A" if one.token[60] != "A" else "B") + one.token[61:]
    for token in (other.token, altered, one.token[:20], "?"):
        with refused(400, "InvalidToken"):
            Caller(server, one.access_key, one.secret_key, token).s3.list_buckets()
    with refused(403, "InvalidAccessKeyId"):
        Caller(server, one.access_key, one.secret_key).s3.list_buckets()


def test_a_session_lasts_as_long_as_asked_within_its_roles_limit(root):
    expires = root.sts.get_session_token(DurationSeconds=900)["Credentials"]["Expiration"]
    assert 880 < expires.timestamp() - time.time() <= 900
    with refused(400, "ValidationError"):
        root.assume(root.new_role(trusting(FIRST_ACCOUNT), LIST)["Arn"], DurationSeconds=3601)


def test_logins_are_refused_when_no_provider_is_configured(root):
    with refused(400, "InvalidIdentityToken"):
        root.sts.assume_role_with_web_identity(RoleArn="x" * 20, RoleSessionName="visit", WebIdentityToken="a.b.c")
    form = "Action=AssumeRoleWithLDAPIdentity&LDAPUsername=ann&LDAPPassword=secret"
    assert root.post("sts", "/", form).error() == (403, "AccessDenied")

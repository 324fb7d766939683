"""Users, groups, roles, policies and keys through AWS's IAM API."""

import json

import pytest

from harness.identities import BUILT_IN, FIRST_ACCOUNT, allow, deny, policy, trusting, unique
from harness.sdk import refused

LIST = allow("s3:ListAllMyBuckets")


def test_a_user_reads_back_as_it_was_made_and_is_gone_after_deletion(root):
    name, tags = unique("Ann"), [{"Key": "team", "Value": "<red & blue>"}]
    made = root.iam.create_user(UserName=name, Path="/staff/", Tags=tags)["User"]
    assert (made["Arn"], made["Tags"]) == (f"arn:aws:iam::{FIRST_ACCOUNT}:user/staff/{name}", tags)
    assert root.iam.get_user(UserName=name.upper())["User"] == made
    with refused(409, "EntityAlreadyExists"):
        root.iam.create_user(UserName=name.lower())
    root.iam.untag_user(UserName=name, TagKeys=["team"])
    assert root.iam.list_user_tags(UserName=name)["Tags"] == []
    root.iam.delete_user(UserName=name)
    with refused(404, "NoSuchEntity"):
        root.iam.get_user(UserName=name)


def test_a_role_reads_back_with_its_trust_policy(root):
    name, trust = unique("role"), trusting(FIRST_ACCOUNT)
    root.iam.create_role(RoleName=name, AssumeRolePolicyDocument=trust, Description="old")
    root.iam.update_role(RoleName=name, MaxSessionDuration=7200)
    role = root.iam.get_role(RoleName=name)["Role"]
    assert role["AssumeRolePolicyDocument"] == json.loads(trust)
    assert (role["Description"], role["MaxSessionDuration"]) == ("old", 7200)
    assert root.iam.list_instance_profiles_for_role(RoleName=name)["InstanceProfiles"] == []


def test_listings_page_in_order_under_a_path(root):
    path = f"/{unique('path')}/"
    names = sorted(root.iam.create_group(GroupName=unique("g"), Path=path)["Group"]["GroupName"] for _ in range(5))
    pages = root.iam.get_paginator("list_groups").paginate(PathPrefix=path, PaginationConfig={"PageSize": 2})
    assert [[group["GroupName"] for group in page["Groups"]] for page in pages] == [names[:2], names[2:4], names[4:]]


def test_the_default_version_of_a_managed_policy_binds_the_next_request(root):
    user = root.new_user()
    arn = root.iam.create_policy(PolicyName=unique("p"), PolicyDocument=policy(LIST))["Policy"]["Arn"]
    root.iam.attach_user_policy(UserName=user.name, PolicyArn=arn)
    user.s3.list_buckets()
    root.iam.create_policy_version(PolicyArn=arn, PolicyDocument=policy(deny("s3:*")), SetAsDefault=True)
    with refused(403, "AccessDenied"):
        user.s3.list_buckets()
    root.iam.set_default_policy_version(PolicyArn=arn, VersionId="v1")
    user.s3.list_buckets()

    versions = root.iam.list_policy_versions(PolicyArn=arn)["Versions"]
    assert [(each["VersionId"], each["IsDefaultVersion"]) for each in versions] == [("v2", False), ("v1", True)]
    document = root.iam.get_policy_version(PolicyArn=arn, VersionId="v1")["PolicyVersion"]["Document"]
    assert document == json.loads(policy(LIST))
    assert [each["UserName"] for each in root.iam.list_entities_for_policy(PolicyArn=arn)["PolicyUsers"]] == [user.name]
    root.iam.delete_policy_version(PolicyArn=arn, VersionId="v2")
    with refused(409, "DeleteConflict"):
        root.iam.delete_policy(PolicyArn=arn)
    root.iam.detach_user_policy(UserName=user.name, PolicyArn=arn)
    root.iam.delete_policy(PolicyArn=arn)


def test_a_group_gives_its_rights_through_renames_until_the_user_leaves(root):
    user, group, name = root.new_user(), unique("group"), unique("renamed")
    root.iam.create_group(GroupName=group)
    root.iam.attach_group_policy(GroupName=group, PolicyArn=BUILT_IN + "AmazonS3ReadOnlyAccess")
    root.iam.add_user_to_group(GroupName=group, UserName=user.name)
    root.iam.update_group(GroupName=group, NewGroupName=name)
    root.iam.update_user(UserName=user.name, NewUserName=name)
    user.s3.list_buckets()
    assert [each["UserName"] for each in root.iam.get_group(GroupName=name)["Users"]] == [name]
    root.iam.remove_user_from_group(GroupName=name, UserName=name)
    with refused(403, "AccessDenied"):
        user.s3.list_buckets()


def test_a_key_stops_at_the_next_request_when_it_is_switched_off_or_deleted(root):
    user = root.new_user(LIST)
    key = {"UserName": user.name, "AccessKeyId": user.access_key}
    user.s3.list_buckets()
    root.iam.update_access_key(**key, Status="Inactive")
    with refused(403, "InvalidAccessKeyId"):
        user.s3.list_buckets()
    root.iam.update_access_key(**key, Status="Active")
    user.s3.list_buckets()
    root.iam.delete_access_key(**key)
    with refused(403, "InvalidAccessKeyId"):
        user.s3.list_buckets()


def test_a_user_who_may_manage_their_own_keys_cannot_touch_anothers(root):
    user, other = root.new_user(allow("iam:*AccessKey*", "arn:aws:iam::*:user/${aws:username}")), root.new_user()
    assert user.iam.create_access_key()["AccessKey"]["UserName"] == user.name
    with refused(403, "AccessDenied"):
        user.iam.create_access_key(UserName=other.name)
    with refused(404, "NoSuchEntity"):
        user.iam.delete_access_key(AccessKeyId=other.access_key)


def test_a_deny_holds_for_any_spelling_of_a_name_and_for_a_new_name(root):
    boss = root.new_user(Path="/board/")
    user = root.new_user(allow("iam:*"), deny("iam:*", "arn:aws:iam::*:user/board/*"))
    with refused(403, "AccessDenied"):
        user.iam.create_access_key(UserName=boss.name.upper())
    with refused(403, "AccessDenied"):
        user.iam.update_user(UserName=user.name, NewPath="/board/")


@pytest.mark.parametrize(
    ("name", "reads", "writes"), [("readonly", True, False), ("writeonly", False, True), ("readwrite", True, True)]
)
def test_built_in_policies_allow_what_their_names_say(root, bucket, name, reads, writes):
    user, where = root.new_user(), {"Bucket": bucket.name, "Key": "k"}
    root.s3.put_object(**where)
    root.iam.attach_user_policy(UserName=user.name, PolicyArn=BUILT_IN + name)
    for call, is_allowed in [(user.s3.get_object, reads), (user.s3.put_object, writes)]:
        if is_allowed:
            assert call(**where)["ETag"]
        else:
            with refused(403, "AccessDenied"):
                call(**where)


def test_accounts_do_not_see_each_others_identities(root):
    user, other = root.new_user(), root.new_account()
    arn = root.iam.create_policy(PolicyName=unique("p"), PolicyDocument=policy(LIST))["Policy"]["Arn"]
    assert other.iam.list_users()["Users"] == []
    assert other.iam.get_account_summary()["SummaryMap"]["Users"] == 0
    with refused(404, "NoSuchEntity"):
        other.iam.create_access_key(UserName=user.name)
    with refused(404, "NoSuchEntity"):
        other.iam.get_policy(PolicyArn=arn)


def test_what_is_wrong_or_not_implemented_is_refused_by_name(root):
    name = root.new_user().name
    with refused(400, "MalformedPolicyDocument") as malformed:
        root.iam.put_user_policy(UserName=name, PolicyName="p", PolicyDocument=policy(LIST | {"Effect": "Perhaps"}))
    with refused(501, "NotImplemented") as parameter:
        root.iam.create_user(UserName=unique("u"), PermissionsBoundary=BUILT_IN + "readonly")
    with refused(400, "InvalidAction") as action:
        root.iam.list_saml_providers()
    with refused(409, "DeleteConflict") as conflict:
        root.iam.delete_user(UserName=name)
    assert "Statement 1: Effect" in malformed["Error"]["Message"]
    assert "PermissionsBoundary" in parameter["Error"]["Message"]
    assert "ListSAMLProviders" in action["Error"]["Message"]
    assert "access keys" in conflict["Error"]["Message"]


def test_the_simulator_tells_the_three_decisions_apart(root):
    user, actions = root.new_user(LIST, deny("s3:PutObject")), ["s3:ListAllMyBuckets", "s3:PutObject", "s3:GetObject"]
    results = root.iam.simulate_principal_policy(PolicySourceArn=user.arn, ActionNames=actions)["EvaluationResults"]
    assert [each["EvalDecision"] for each in results] == ["allowed", "explicitDeny", "implicitDeny"]


def test_aws_cli_makes_and_reads_a_user(server):
    name = unique("cli")
    server.run("aws", "iam", "create-user", "--user-name", name)
    assert json.loads(server.run("aws", "iam", "get-user", "--user-name", name).stdout)["User"]["UserName"] == name

"""Roles that trust an OpenID provider, with tokens from a real Vault."""

import pytest
from test_openid import Issuer

from harness.identities import FIRST_ACCOUNT, Caller, allow, policy
from harness.sdk import refused


@pytest.fixture
def issuer(vault):
    return Issuer(vault)


@pytest.fixture
def root(launch, issuer):
    return Caller(launch(config={"openid": issuer.block()}))


def log_in(root, arn, token):
    return root.session(
        root.sts.assume_role_with_web_identity(RoleArn=arn, RoleSessionName="visit", WebIdentityToken=token)
    )


@pytest.mark.parametrize("prefix", ["", f"arn:aws:iam::{FIRST_ACCOUNT}:oidc-provider/"])
def test_a_trust_policy_admits_the_subject_that_it_names_with_the_roles_rights_alone(root, issuer, prefix):
    host = issuer.url.partition("://")[2]

    def role_for(subject):
        statement = {
            "Effect": "Allow",
            "Action": "sts:AssumeRoleWithWebIdentity",
            "Principal": {"Federated": prefix + host},
            "Condition": {"StringEquals": {f"{host}:sub": subject, f"{host}:aud": "files"}},
        }
        return root.new_role(policy(statement), allow("s3:ListAllMyBuckets"))["Arn"]

    token = issuer.token(policy="readwrite")
    session = log_in(root, role_for(issuer.subject), token)
    assert session.s3.list_buckets()["Buckets"] == []
    with refused(403, "AccessDenied"):
        session.s3.create_bucket(Bucket="made")
    with refused(403, "AccessDenied"):
        log_in(root, role_for("someone else"), token)


def test_any_other_role_is_a_placeholder_and_the_login_needs_a_policy_that_exists(root, issuer):
    arn = f"arn:aws:iam::{FIRST_ACCOUNT}:role/placeholder"
    assert log_in(root, arn, issuer.token(policy="readwrite")).arn.endswith(f":federated-user/{issuer.subject}")
    with refused(403, "AccessDenied"):
        log_in(root, arn, issuer.token(policy="missing"))

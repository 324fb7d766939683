"""STS calls that need no credential, and S3 through the session that they give."""

from urllib.parse import urlencode

import boto3
from botocore.config import Config

from harness import wire


def _call(server, action, **fields):
    form = urlencode({"Action": action, "Version": "2011-06-15", **fields})
    return wire.send(server, "POST", "/", form, {"Content-Type": "application/x-www-form-urlencoded"})


def with_token(server, token):
    return _call(server, "AssumeRoleWithWebIdentity", WebIdentityToken=token)


def with_password(server, user, password):
    return _call(server, "AssumeRoleWithLDAPIdentity", LDAPUsername=user, LDAPPassword=password)


def through_session(bucket, answer):
    assert answer.status == 200, answer.body
    s3 = boto3.client(
        "s3",
        endpoint_url=bucket.server.url,
        region_name="us-east-1",
        aws_access_key_id=answer.field("AccessKeyId"),
        aws_secret_access_key=answer.field("SecretAccessKey"),
        aws_session_token=answer.field("SessionToken"),
        verify=bucket.server.ca_bundle,
        config=Config(retries={"total_max_attempts": 1}, proxies={}),
    )
    return bucket.through(s3)


def home_policy(variable):
    """Allows everything under a prefix that a condition key names."""
    statement = {"Effect": "Allow", "Action": "s3:*", "Resource": f"arn:aws:s3:::*/home/${{{variable}}}/*"}
    return {"Version": "2012-10-17", "Statement": [statement]}

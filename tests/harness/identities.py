"""Callers of the IAM, STS and admin APIs, and short ways to write policies."""

import functools
import json
import secrets

import boto3
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.credentials import Credentials

from harness import programs, wire

FIRST_ACCOUNT = "000000000001"
BUILT_IN = "arn:aws:iam::aws:policy/"


@functools.cache
def _session():
    return boto3.Session()


def unique(prefix):
    return f"{prefix}-{secrets.token_hex(4)}"


def allow(action, resource="*", **more):
    return {"Effect": "Allow", "Action": action, "Resource": resource, **more}


def deny(action, resource="*", **more):
    return allow(action, resource, **more) | {"Effect": "Deny"}


def policy(*statements):
    return json.dumps({"Version": "2012-10-17", "Statement": statements})


def trusting(arn, **more):
    return policy({"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"AWS": arn}, **more})


class Caller:
    """One credential, with a client for each API. It is the root credential unless another is given."""

    def __init__(self, server, access_key=None, secret_key=None, token=None, name=None):
        self.server, self.token, self.name = server, token, name
        self.access_key, self.secret_key = access_key or server.access_key, secret_key or server.secret_key

    def _client(self, service):
        return _session().client(
            service,
            endpoint_url=self.server.url,
            region_name="us-east-1",
            aws_access_key_id=self.access_key,
            aws_secret_access_key=self.secret_key,
            aws_session_token=self.token,
            config=Config(retries={"total_max_attempts": 1}, proxies={}),
        )

    iam = functools.cached_property(lambda self: self._client("iam"))
    sts = functools.cached_property(lambda self: self._client("sts"))
    s3 = functools.cached_property(lambda self: self._client("s3"))

    @property
    def arn(self):
        return self.sts.get_caller_identity()["Arn"]

    def new_user(self, *statements, name=None, **settings):
        name = name or unique("user")
        self.iam.create_user(UserName=name, **settings)
        if statements:
            self.iam.put_user_policy(UserName=name, PolicyName="own", PolicyDocument=policy(*statements))
        key = self.iam.create_access_key(UserName=name)["AccessKey"]
        return Caller(self.server, key["AccessKeyId"], key["SecretAccessKey"], name=name)

    def new_role(self, trust, *statements):
        role = self.iam.create_role(RoleName=unique("role"), AssumeRolePolicyDocument=trust)["Role"]
        self.iam.put_role_policy(RoleName=role["RoleName"], PolicyName="own", PolicyDocument=policy(*statements))
        return role

    def new_account(self):
        name = unique("account")
        key = self.admin("account", "add", name)
        return Caller(self.server, key["accessKey"], key["secretKey"], name=name)

    def assume(self, arn="arn:xxx:xxx:xxx:xxxx", **settings):
        return self.session(self.sts.assume_role(RoleArn=arn, RoleSessionName="visit", **settings))

    def session(self, answer):
        issued = answer["Credentials"]
        return Caller(self.server, issued["AccessKeyId"], issued["SecretAccessKey"], issued["SessionToken"])

    def sign(self, service, path, body, headers=None, method="POST"):
        request = AWSRequest(method, self.server.url + path, headers, body)
        SigV4Auth(Credentials(self.access_key, self.secret_key, self.token), service, "us-east-1").add_auth(request)
        return dict(request.headers)

    def post(self, service, path, body, headers=None):
        return wire.send(self.server, "POST", path, body, self.sign(service, path, body, headers))

    def command(self, *words, succeeds=True):
        environment = {
            "AWS_ACCESS_KEY_ID": self.access_key,
            "AWS_SECRET_ACCESS_KEY": self.secret_key,
            "AWS_SESSION_TOKEN": self.token or "",
        }
        return self.server.run(programs.stowd_binary(), "admin", *words, environment=environment, succeeds=succeeds)

    def admin(self, *words):
        return json.loads(self.command(*words, "--json").stdout)

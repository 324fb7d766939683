"""Several callers on one server: root, a second account, a user with a policy of the test's choosing, a stranger."""

import json

import botocore

from harness import sdk

OTHER_ACCOUNT = {"email": "lab@example.com", "accessKey": "lab-key", "secretKey": "lab-secret-key"}
USER = {"accessKey": "app-key", "secretKey": "app-secret-key"}


def statement(action, resource="*", effect="Allow", **elements):
    return {"Effect": effect, "Action": action, "Resource": resource, **elements}


def policy(*statements):
    return {"Version": "2012-10-17", "Statement": list(statements)}


def config(*user_statements, **settings):
    """The user `app` gets the statements, and no rights without any."""
    policies = {"app": policy(*user_statements)} if user_statements else {}
    users = {"app": USER | {"policies": list(policies)}}
    return {"provision": {"accounts": {"lab": OTHER_ACCOUNT}, "policies": policies, "users": users}, **settings}


def set_policy(bucket, *statements):
    bucket.put_bucket_policy(Policy=json.dumps(policy(*statements)))


def _as(bucket, credential):
    return bucket.through(
        sdk.client(bucket.server, access_key=credential["accessKey"], secret_key=credential["secretKey"])
    )


def as_other_account(bucket):
    return _as(bucket, OTHER_ACCOUNT)


def as_user(bucket):
    return _as(bucket, USER)


def as_stranger(bucket):
    return bucket.through(sdk.client(bucket.server, signature_version=botocore.UNSIGNED))


def denied():
    return sdk.refused(403, "AccessDenied")

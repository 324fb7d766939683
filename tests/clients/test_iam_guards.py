"""Every IAM and admin route is closed to strangers and to users with no rights, and signatures cover what they must."""

import json
import re
from urllib.parse import urlencode

from harness import wire
from harness.identities import BUILT_IN, Caller, allow
from harness.routes import ADMIN_SOURCE, PREFIX, ROUTES

ADMIN_ROUTES = [(path, route.action) for path, route in ROUTES.items() if route.action]
DEPUTED_ROUTES = [path for path, route in ROUTES.items() if not route.action]
KINDS = {"ALL": ["User", "Group", "Role"], "TAGGED": ["User", "Role"]}
IAM_ACTIONS = [
    name.replace("%", kind)
    for name, kinds in re.findall(r'row\("([\w%]+)", (\w+)', (ADMIN_SOURCE / "query" / "operations.rs").read_text())
    for kind in KINDS.get(kinds, [""])
]
NAMES = dict.fromkeys(["UserName", "GroupName", "RoleName", "PolicyName", "PolicySourceArn"], "x")


def test_every_iam_action_refuses_strangers_and_users_with_no_rights(server, root):
    nobody, forger = root.new_user(), Caller(server, secret_key="not the secret")
    assert len(IAM_ACTIONS) > 60
    for action in IAM_ACTIONS:
        body = urlencode({"Action": action, "PolicyArn": BUILT_IN + "readonly", **NAMES})
        assert wire.send(server, "POST", "/", body).error() == (403, "MissingAuthenticationToken"), action
        assert forger.post("iam", "/", body).error() == (403, "SignatureDoesNotMatch"), action
        assert nobody.post("iam", "/", body).error() == (403, "AccessDenied"), action


def test_every_admin_route_refuses_strangers_users_with_no_rights_and_other_accounts(server, root):
    callers = [Caller(server, secret_key="not the secret"), root.new_user(), root.new_account()]
    callers.append(callers[-1].new_user(allow("*")))
    assert len(ADMIN_ROUTES) > 30
    for route, _ in ADMIN_ROUTES:
        path = PREFIX + route
        answers = [wire.send(server, "POST", path, "{}"), *(caller.post("s3", path, "{}") for caller in callers)]
        assert [answer.status for answer in answers] == [403] * 5, route


def test_every_route_for_buckets_and_objects_is_refused_as_s3_would(server, root, versioned):
    version = versioned.put("key", b"text")["VersionId"]
    values = {"bucket": versioned.name, "key": "key", "versionId": version, "setting": "cors", "name": "tag"}
    values["document"] = "{}"
    nobody, forger = root.new_user(), Caller(server, secret_key="not the secret")
    assert len(DEPUTED_ROUTES) > 10
    for route in DEPUTED_ROUTES:
        path, fields = PREFIX + route, dict(values)
        assert [wire.send(server, "POST", path, "{}").status, forger.post("s3", path, "{}").status] == [403, 403]
        while (answer := nobody.post("s3", path, json.dumps(fields))).status == 501:
            del fields[json.loads(answer.body)["message"].split()[2]]
        assert answer.status == 403, (route, answer.body)
    assert versioned.read("key") == b"text"


def test_an_admin_action_opens_its_own_routes_and_no_others(root):
    user = root.new_user(allow("admin:ListUsers"))
    for route, action in ADMIN_ROUTES:
        assert user.post("s3", PREFIX + route, "{}").status == (200 if action == "ListUsers" else 403)


def test_a_signature_for_one_service_is_no_good_for_another(server, root):
    assert root.post("sts", "/", "Action=ListUsers").error() == (400, "IncompleteSignature")
    assert root.post("s3", "/", "Action=GetSessionToken").error() == (400, "IncompleteSignature")
    headers = root.sign("iam", "/", "", {"x-amz-content-sha256": "UNSIGNED-PAYLOAD"}, method="GET")
    assert wire.send(server, "GET", "/", headers=headers).error() == (400, "AuthorizationHeaderMalformed")


def test_the_signature_must_cover_the_body(server, root):
    unsigned = {"X-Amz-Content-SHA256": "UNSIGNED-PAYLOAD"}
    assert root.post("iam", "/", "Action=ListUsers", unsigned).error() == (403, "SignatureDoesNotMatch")
    answer = root.post("s3", PREFIX + "user/list", "{}", unsigned)
    assert json.loads(answer.body)["code"] == "SignatureDoesNotMatch"
    headers = root.sign("iam", "/", "Action=ListUsers")
    assert wire.send(server, "POST", "/", "Action=ListRoles", headers).error() == (403, "SignatureDoesNotMatch")


def test_a_call_can_be_a_get(server, root):
    path = "/?Action=GetCallerIdentity"
    answer = wire.send(server, "GET", path, headers=root.sign("sts", path, "", method="GET"))
    assert answer.field("Arn") == root.arn


def test_ambiguous_parameters_are_refused(root):
    assert root.post("iam", "/?UserName=a", "Action=GetUser&UserName=b").error() == (400, "ValidationError")
    with_a_gap = f"Action=AssumeRole&PolicyArns.member.2.arn={BUILT_IN}readonly"
    assert root.post("sts", "/", with_a_gap).error() == (400, "ValidationError")

"""The console's logins and guards, and the second port, over plain HTTP requests."""

import re
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest

from harness import wire
from harness.bucket import Bucket
from harness.identities import Caller, allow, deny, policy
from harness.sdk import refused

ROOT = "/_stowd/console/"


def log_in(server, access_key, secret_key, query="", **headers):
    return wire.send(
        server, "POST", f"{ROOT}login{query}", urlencode({"accessKey": access_key, "secretKey": secret_key}), headers
    )


class Session:
    def __init__(self, server, caller):
        self.server, self.answer = server, log_in(server, caller.access_key, caller.secret_key)
        self.headers = {"Cookie": self.answer.headers["Set-Cookie"].partition(";")[0]}
        self.token = {"X-Stowd-Token": re.search(r'name="token" content="(\w+)"', self.text("buckets"))[1]}

    def get(self, page, headers=None):
        return wire.send(self.server, "GET", ROOT + page, headers=self.headers | (headers or {}))

    def text(self, page):
        return self.get(page).body.decode()

    def post(self, path, headers=None):
        return wire.send(
            self.server, "POST", ROOT + path, "", self.headers | (self.token if headers is None else headers)
        )

    def is_logged_in(self):
        return {200: True, 303: False}[self.get("buckets").status]


def test_a_session_outlasts_a_restart_and_ends_at_logout(launch):
    server = launch(tls=True)
    session, other = Session(server, Caller(server)), Session(server, Caller(server))
    assert {"HttpOnly", "SameSite=Lax", "Secure", f"Path={ROOT}"} <= {*session.answer.headers["Set-Cookie"].split("; ")}
    # The cookie's name has the port in it.
    session.headers["Host"] = other.headers["Host"] = f"127.0.0.1:{server.port}"
    server.restart()
    assert session.is_logged_in()
    session.post("logout")
    assert (session.is_logged_in(), other.is_logged_in()) == (False, True)


def test_a_session_follows_its_key_and_its_rights(server, root, bucket):
    user = root.new_user(allow("s3:ListAllMyBuckets"))
    session = Session(server, user)
    assert bucket.name in session.text(f"buckets?prefix={bucket.name}")
    root.iam.delete_user_policy(UserName=user.name, PolicyName="own")
    assert "AccessDenied" in session.text("buckets")
    assert "AccessDenied" in session.text("users")
    assert b"AccessDenied" in session.post("do/user/add?name=mine").body
    root.admin("key", "disable", user.access_key)
    assert not session.is_logged_in()
    root.admin("key", "remove", user.access_key)
    root.admin("key", "add", user.name, "--key-id", user.access_key)
    assert not session.is_logged_in()


def test_a_change_needs_the_token_and_the_own_origin(server, root):
    session, path = Session(server, root), "do/bucket/add?bucket=by-the-console"
    foreign = [{"Origin": "null"}, {"Origin": "http://elsewhere.test"}, {"Sec-Fetch-Site": "same-site"}]
    for headers in {}, Session(server, root).token, *(session.token | it for it in foreign):
        assert session.post(path, headers).status == 403, headers
    assert session.get(path).status == 404
    assert session.get("buckets", {"Sec-Fetch-Mode": "cors"}).status == 403
    assert log_in(server, root.access_key, root.secret_key, Origin="null").status == 403
    with refused(404):
        server.s3.head_bucket(Bucket="by-the-console")
    assert session.post(path, session.token | {"Origin": server.url}).status == 200
    server.s3.delete_bucket(Bucket="by-the-console")


def test_wrong_logins_get_one_answer_are_throttled_and_are_recorded(launch):
    server = launch()
    answers = [log_in(server, key, "wrong") for key in ("nobody", server.access_key)]
    assert all(it.status == 403 and b"The access key or the secret key is wrong." in it.body for it in answers)
    for _ in range(30):
        log_in(server, server.access_key, "wrong")
    assert b"Too many logins" in log_in(server, server.access_key, server.secret_key).body
    assert {row["api"] for row in Caller(server).admin("trace", "--notable")} == {"ConsoleLogin"}


@pytest.mark.parametrize(
    ("asked", "page"),
    [(f"{ROOT}objects?bucket=a", "objects?bucket=a"), ("//elsewhere.test", ""), (f"{ROOT}../../b/k", "")],
)
def test_a_login_leads_only_into_the_console(server, asked, page):
    answer = log_in(server, server.access_key, server.secret_key, "?" + urlencode({"next": asked}))
    assert answer.headers["Location"] == ROOT + page


def test_admin_address_moves_all_but_s3_sts_and_health(launch):
    server = launch(config={"adminAddress": "127.0.0.1:0"})
    [url] = set(re.findall(r"http://127.0.0.1:\d+", server.printed())) - {server.url}
    second = SimpleNamespace(**vars(server) | {"url": url, "port": int(url.rpartition(":")[2])})
    for path in f"{ROOT}login", "/_stowd/metrics":
        assert [wire.send_signed(it, "GET", path).status for it in (server, second)] == [403, 200]
    assert [Caller(it).post("iam", "/", "Action=ListUsers").status for it in (server, second)] == [403, 200]
    assert "adminAddress" in Caller(server).command("user", "list", succeeds=False).stderr
    assert (server.is_ready(), Caller(server).arn[-4:]) == (True, "root")

    bucket = Bucket.create(server)
    bucket.put("page", b"text", ContentType="text/html")
    shared = Session(second, Caller(server)).post(f"do/object/share?bucket={bucket.name}&key=page").body.decode()
    link = re.search(r'value=\\"(.*?)\\"', shared)[1].replace("&#38;", "&")
    answer = wire.send(server, "GET", link)
    assert (link.startswith(server.url), answer.body, answer.headers["Content-Security-Policy"]) == (
        True,
        b"text",
        None,
    )


def test_without_the_console_objects_are_not_sandboxed(launch, bucket):
    plain = Bucket.create(launch(config={"console": False}))
    assert wire.send(plain.server, "GET", f"{ROOT}login").status == 404
    for each, is_sandboxed in (bucket, True), (plain, False):
        each.put("page", ContentType="text/html")
        headers = wire.send_signed(each.server, "GET", f"/{each.name}/page").headers
        assert headers.get("Content-Security-Policy", "").startswith("sandbox") == is_sandboxed


def test_a_second_cookie_of_the_same_name_is_not_taken_for_the_session(server, root):
    session, planted = Session(server, root), Session(server, root.new_user())
    both = {"Cookie": f"{planted.headers['Cookie']}; {session.headers['Cookie']}"}
    assert session.get("buckets", both).status == 400


def test_a_form_that_creates_or_undeletes_replaces_nothing(server, root, versioned):
    session, arn = Session(server, root), f"arn:aws:s3:::{versioned.name}/*"
    versioned.set_versioning("Suspended")
    versioned.put("d/", b"content")
    versioned.put_bucket_policy(Policy=policy(deny("s3:PutObjectAcl", arn, Principal="*")))
    root.iam.create_policy(PolicyName=versioned.name, PolicyDocument=policy(deny("s3:*")))
    for route, fields in {
        "folder/add": {"name": "d"},
        "marker/remove": {"key": "d/", "versionId": "null"},
        "setting/choose": {"setting": "policy"},
        "policy/add": {"name": versioned.name, "document": policy(allow("s3:*"))},
    }.items():
        assert b'"failed":true' in session.post(f"do/{route}?{urlencode(fields | {'bucket': versioned.name})}").body
    assert (versioned.read("d/"), "Deny" in versioned.get_bucket_policy()["Policy"]) == (b"content", True)
    assert root.admin("policy", "show", versioned.name)["Statement"][0]["Effect"] == "Deny"

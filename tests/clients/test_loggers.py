"""The audit log and the error log, as an HTTP logger gets them."""

import base64

import pytest

from harness import wire
from harness.bucket import Bucket
from harness.identities import Caller
from harness.sdk import refused
from harness.stand_in import stand_in
from harness.waiting import wait_until


@pytest.fixture
def hook():
    def answer(request):
        if (status := hook.status) == 200:
            hook.taken.append(request.json)
        return status, b"thanks"

    with stand_in(answer) as hook:
        hook.status, hook.taken = 200, []
        yield hook


def logging_to(kind, url):
    return {"logger": {kind: {"main": {"enabled": True, "endpoint": url}}}}


def metric(server, name):
    lines = wire.send_signed(server, "GET", "/_stowd/metrics").body.decode().splitlines()
    (line,) = [line for line in lines if line.startswith(f'stowd_logger_{name}{{logger="logger.audit.main"}}')]
    return int(line.split()[1])


def test_the_audit_log_has_writes_refusals_and_admin_actions_and_no_secret(launch, hook, tmp_path):
    server = launch(config=logging_to("audit", hook.url.replace("//", "//me:hidden@")))
    bucket = Bucket.create(server)
    bucket.put("key", b"body")
    (tmp_path / "secret").write_text("the-secret-of-app")
    key = Caller(server).admin("user", "add", "app", "--secret-file", tmp_path / "secret")
    with refused(403, "AccessDenied"):
        bucket.through(Caller(server, key["accessKey"], "the-secret-of-app").s3).read("key")
    server.stop()

    entries = {entry["api"]: entry for entry in hook.taken}
    assert (len(hook.taken), entries.keys()) == (4, {"CreateBucket", "PutObject", "Admin", "GetObject"})
    assert (entries["PutObject"]["about"], entries["PutObject"]["caller"]) == ({"bucket": bucket.name}, "tester")
    assert (entries["Admin"]["path"], entries["Admin"]["about"]["name"]) == ("/_stowd/admin/v1/user/add", "app")
    assert (entries["GetObject"]["status"], entries["GetObject"]["caller"]) == (403, key["accessKey"])
    assert not any(b"the-secret-of-app" in request.body for request in hook.requests)
    assert hook.requests[0].headers["Authorization"] == f"Basic {base64.b64encode(b'me:hidden').decode()}"


def test_entries_wait_out_an_outage_and_those_that_are_lost_are_counted(launch, hook):
    hook.status = 503
    server = launch(config=logging_to("audit", hook.url.replace("//", "//me:hidden@")))
    bucket = Bucket.create(server)
    for number in range(40):
        bucket.put(str(number))
    wait_until(lambda: metric(server, "backlog") == 41, "all wait")
    hook.status = 200
    wait_until(lambda: metric(server, "sent_total") == 41, "all are delivered")
    assert len({entry["id"] for entry in hook.taken}) == 41

    hook.status = 413
    bucket.put("rejected")
    wait_until(lambda: metric(server, "dropped_total") == 1, "it is counted")
    hook.status = 503
    bucket.put("still waiting")
    server.stop()
    assert "dropped=2" in server.log()
    assert "hidden" not in server.log()


def test_the_error_log_gets_warnings_with_the_console_off(launch, hook):
    environment = {"MINIO_LOGGER_WEBHOOK_AUTH_TOKEN_main": "Bearer token", "MINIO_PROMETHEUS_AUTH_TYPE": "public"}
    config = logging_to("http", hook.url)
    config["logger"]["console"] = {"enabled": False}
    server = launch(config=config, environment=environment)
    Bucket.create(server)
    server.stop()
    assert {entry["level"] for entry in hook.taken} == {"WARN"}, hook.taken
    assert any("AUTH_TYPE" in entry["message"] for entry in hook.taken)
    assert (hook.requests[0].headers["Authorization"], server.log()) == ("Bearer token", "")

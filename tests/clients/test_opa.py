"""OPA as the authorizer. A stand-in speaks its protocol; no real OPA runs here."""

import threading

import pytest

from harness import sdk
from harness.bucket import Bucket
from harness.content import MIB
from harness.sdk import refused
from harness.stand_in import stand_in

MARKER = "marker-secret-55102"
YES = (200, {"result": True})


@pytest.fixture
def opa():
    with stand_in(lambda _: YES) as opa:
        yield opa


@pytest.fixture
def bucket(launch, opa):
    config = {
        "policy": {"opa": {"url": f"{opa.url}/v1/data/s3/allow?key={MARKER}", "authToken": f"Bearer {MARKER}"}},
        "provision": {"users": {"app": {"accessKey": "app", "secretKey": "app-secret", "policies": ["writeonly"]}}},
        "logger": {"console": {"level": "debug"}},
    }
    bucket = Bucket.create(launch(config=config))
    bucket.put("docs/a", b"text", Tagging="colour=red")
    yield bucket
    assert MARKER not in bucket.server.log()


def test_input_describes_the_request(bucket, opa):
    creation = opa.requests[0].json["input"]
    assert (creation["action"], creation["bucket"], creation["object"]) == ("s3:CreateBucket", bucket.name, "")
    opa.requests.clear()
    bucket.read("docs/a")
    request = opa.requests[0]
    assert request.headers["Authorization"] == f"Bearer {MARKER}"
    given = request.json["input"]
    expected = {"account": "tester", "action": "s3:GetObject", "bucket": bucket.name, "object": "docs/a"}
    assert given | expected | {"owner": True, "claims": {}} == given
    assert given["conditions"]["SourceIp"] == given["conditions"]["aws:SourceIp"] == ["127.0.0.1"]
    assert given["conditions"]["s3:ExistingObjectTag/colour"] == ["red"]


@pytest.mark.parametrize("form", [lambda allow: allow, lambda allow: {"allow": allow}], ids=["bare", "object"])
def test_answer_replaces_the_rights_of_users_and_of_root(bucket, opa, form):
    def users_may_read(request):
        given = request.json["input"]
        return 200, {"result": form(given["action"] == "s3:GetObject" and not given["owner"])}

    opa.answer = users_may_read
    user = bucket.through(sdk.client(bucket.server, access_key="app", secret_key="app-secret"))
    assert user.read("docs/a") == b"text"
    with refused(403, "AccessDenied"):
        user.put("b")
    with refused(403, "AccessDenied"):
        bucket.read("docs/a")


def test_anything_but_a_plain_yes_denies_and_is_not_relayed(bucket, opa):
    for answer in [
        (200, {}),
        (200, {"result": "true"}),
        (200, {"result": {"allow": 1}}),
        (200, [True]),
        (200, MARKER.encode()),
        (200, {"result": True, "padding": "x" * 2 * MIB}),
        (500, {"result": True, "message": MARKER}),
        (307, {"result": True}),
    ]:
        opa.answer = lambda request, answer=answer: YES if request.path == "/moved" else answer
        with refused(403, "AccessDenied") as response:
            bucket.read("docs/a")
        assert MARKER not in str(response)
    opa.answer = lambda _: YES
    assert bucket.read("docs/a") == b"text"


def test_opa_that_hangs_or_is_down_denies(bucket, opa):
    released = threading.Event()
    opa.answer = lambda _: released.wait() and YES
    try:
        with refused(403, "AccessDenied"):
            bucket.read("docs/a")
    finally:
        released.set()
    opa.shutdown()
    opa.server_close()
    with refused(403, "AccessDenied"):
        bucket.read("docs/a")


def test_proxy_in_the_environment_is_not_used(bucket, opa):
    with stand_in(lambda _: (502, {})) as proxy:
        bucket.server.own_environment |= dict.fromkeys(["http_proxy", "HTTP_PROXY", "ALL_PROXY"], proxy.url)
        bucket.server.restart()
        assert bucket.read("docs/a") == b"text"
    assert proxy.requests == []

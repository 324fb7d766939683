"""docs/openapi.yaml is valid, has the routes of the server's tables, and describes what the server answers."""

import base64
import json
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator
from openapi_spec_validator import OpenAPIV31SpecValidator

from harness import postgres, wire
from harness.bucket import Bucket
from harness.content import MIB, noise
from harness.drives import Pool
from harness.events import notifying, webhook
from harness.group import Group
from harness.identities import Caller, allow, deny, policy, trusting
from harness.indexes import index_of
from harness.routes import PREFIX, ROUTES, Route
from harness.sites import Sites, replicate, replicated
from harness.variants import VARIANTS
from harness.waiting import wait_until

DOCUMENT = yaml.safe_load((Path(__file__).parents[2] / "docs" / "openapi.yaml").read_text())


def expanded(node):
    """With each `$ref` replaced by what it names."""
    if isinstance(node, list):
        return [expanded(each) for each in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        kind, name = node["$ref"].removeprefix("#/components/").split("/")
        return expanded(DOCUMENT["components"][kind][name])
    return {key: expanded(value) for key, value in node.items()}


OPERATIONS = {path.removeprefix("/"): expanded(item["post"]) for path, item in DOCUMENT["paths"].items()}


def schema_of(message):
    return message["content"]["application/json"]["schema"]


def properties(schema):
    return {name: it for part in [*schema.get("allOf", []), schema] for name, it in part.get("properties", {}).items()}


def closed(schema):
    """The schema, refusing any field that it does not declare."""
    if "items" in schema:
        return schema | {"items": closed(schema["items"])}
    return {
        "additionalProperties": False,
        **schema,
        "properties": {n: closed(s) for n, s in properties(schema).items()},
    }


def validate(value, schema):
    Draft202012Validator(closed(schema), format_checker=Draft202012Validator.FORMAT_CHECKER).validate(value)


def declared(schema, path):
    """The dotted path of every field."""
    yield path
    for name, field in properties(schema.get("items", schema)).items():
        yield from declared(field, f"{path}.{name}")


def filled(value, path):
    """The dotted path of every field that holds something."""
    for each in value if isinstance(value, list) else [value]:
        if each is not None:
            yield path
        for name, field in each.items() if isinstance(each, dict) else ():
            yield from filled(field, f"{path}.{name}")


def family(route):
    return route.partition("/")[0]


class Api:
    """Calls routes at `self.server`, holds each call and its answer against the document, and notes what it saw."""

    def __init__(self, server=None):
        self.server, self.answered, self.filled, self.left_out = server, set(), set(), set()

    def post(self, route, fields):
        answer = wire.send_signed(self.server, "POST", PREFIX + route, json.dumps(fields).encode())
        assert answer.headers["Content-Type"] == "application/json", (route, answer)
        value, responses = json.loads(answer.body), OPERATIONS[route]["responses"]
        validate(value, schema_of(responses.get(str(answer.status), responses["default"])))
        return answer.status, value

    def __call__(self, route, **fields):
        request = schema_of(OPERATIONS[route]["requestBody"])
        validate(fields, request)
        for name in request.get("required", []):
            status, error = self.post(route, fields | {name: None})
            assert (status, error.get("message")) == (400, f"The parameter {name} is required."), route
        status, value = self.post(route, fields)
        assert status == 200, (route, value)
        if value != []:
            self.answered.add(route)
        self.filled.update(filled(value, family(route)))
        self.left_out.update((route, name) for name in request["properties"].keys() - fields.keys())
        return value

    def until(self, condition, route, **fields):
        wait_until(lambda: condition(self(route, **fields)), f"{route} has something to show")


def test_the_document_is_valid_openapi():
    OpenAPIV31SpecValidator(DOCUMENT).validate()


def test_paths_actions_and_fields_are_those_of_the_servers_tables():
    documented = {
        route: Route(it.get("x-action"), frozenset(schema_of(it["requestBody"])["properties"]))
        for route, it in OPERATIONS.items()
    }
    assert documented == {path: Route(it.action and f"admin:{it.action}", it.fields) for path, it in ROUTES.items()}
    assert all(list(item) == ["post"] for item in DOCUMENT["paths"].values())


def test_every_operation_and_request_field_is_described():
    for route, operation in OPERATIONS.items():
        request = schema_of(operation["requestBody"])
        assert operation["summary"], route
        assert operation["requestBody"].get("required", False) == ("required" in request), route
        for name, field in request["properties"].items():
            assert field.get("description"), (route, name)
            assert field.keys() & {"type", "enum"}, (route, name)


def test_errors_are_as_documented(server, bucket):
    api = Api(server)
    for route in ROUTES:
        status, error = api.post(route, {"unknown": 1})
        assert (status, error["code"]) == (501, "NotImplemented"), route
    for route, code in ("object/tags", "NoSuchKey"), ("object/show", "NoSuchKey"):
        status, error = api.post(route, {"bucket": bucket.name, "key": "absent"})
        assert (status, error["code"]) == (404, code)
        assert api("request/explain", id=error["requestId"])["status"] == 404


def from_now(**span):
    return (datetime.now(timezone.utc) + timedelta(**span)).isoformat()


def identities(api, launch, _):
    api.server = launch()
    api("account/add", name="plain")
    api("account/add", name="other", email="other@example.test", accessKey="other-key", secretKey="other-secret")
    api("account/list")
    api("account/remove", name="plain")

    api("user/add", name="ann", expires=from_now(days=1))
    api("user/add", account="other", name="bob", accessKey="bob-key", secretKey="bob-secret")
    api("group/add", name="team")
    api("group/add-member", name="team", user="ann")
    api("role/add", name="task", trust=trusting("*"))
    api("policy/put", name="read", document=policy(allow("s3:Get*")))
    holders = {"user": "ann", "group": "team", "role": "task"}
    for kind, name in holders.items():
        inline = {f"{kind.title()}Name": name, "PolicyName": "own", "PolicyDocument": policy(allow("s3:List*"))}
        getattr(Caller(api.server).iam, f"put_{kind}_policy")(**inline)
        api("policy/attach", name="read", **{kind: name})
        api(f"{kind}/list")
        api(f"{kind}/show", name=name)
        api("policy/detach", name="read", **{kind: name})
    api("policy/list")
    api("policy/show", name="read")
    api("policy/simulate", action="s3:GetObject", user="ann", resource="logs/k", sourceIp="192.0.2.7", secure=True)
    api("policy/simulate", action="s3:ListBucket", document=policy(allow("s3:*")), prefix="a/")
    api("policy/remove", name="read")

    api("key/add", user="ann", expires=from_now(days=1))
    key = api("key/add")["accessKey"]
    for verb in ("disable", "enable", "remove"):
        api(f"key/{verb}", accessKey=key)
        api("key/list")
    for kind, query in ("user", "accessKey=ann"), ("group", "group=team"):
        wire.send_signed(api.server, "PUT", f"/minio/admin/v3/set-{kind}-status?{query}&status=disabled")
        api(f"{kind}/show", name=holders[kind])
    api("group/remove-member", name="team", user="ann")
    for kind, name in holders.items():
        api(f"{kind}/remove", name=name)


def buckets(api, launch, _):
    with Sites(launch, "here", "there") as sites:
        api.server = sites.start("here", VARIANTS["classes"]["config"])
        sites.start("there")
        locked, _ = sites.buckets(lock=True)
        replicate(locked, "there")
        rule = {"ID": "old", "Status": "Enabled", "Filter": {}, "Expiration": {"Days": 30}}
        rules = json.dumps({"Rules": [rule | {"Transitions": [{"Days": 1, "StorageClass": "GLACIER"}]}]})
        setting = {"bucket": locked.name, "setting": "lifecycle"}
        api("setting/show", **setting)
        api("setting/set", **setting, document=rules)
        api("setting/show", **setting)
        lock = {"ObjectLockMode": "GOVERNANCE", "ObjectLockRetainUntilDate": from_now(days=1)}
        lock["ObjectLockLegalHoldStatus"] = "ON"
        stored = {"ServerSideEncryption": "aws:kms", "StorageClass": "GLACIER", "ContentEncoding": "gzip"}
        locked.put("rich", b"text", Metadata={"note": "kept"}, **lock, **stored)
        locked.put("large", noise(MIB))
        api("object/restore", bucket=locked.name, key="rich")
        api("object/show", bucket=locked.name, key="rich")
        api("lifecycle/preview", bucket=locked.name, at=from_now(days=3))
        api("lifecycle/preview", bucket=locked.name, rules=rules)
        api("setting/remove", **setting)
        api("kms/buckets")
        api("kms/rewrap", bucket=locked.name)

    api("bucket/add", bucket="plain")
    api("bucket/add", bucket="photos", region="us-east-1", versioning=True)
    api("bucket/list")
    photos, named = Bucket(api.server, "photos"), {"bucket": "photos", "key": "a"}
    old = photos.put("a", b"old")["VersionId"]
    then = from_now()
    wait_until(lambda: from_now(milliseconds=-5) > then, "the clock has moved on")
    photos.put("folder/b", b"new")
    api("object/list", bucket="photos")
    api("object/remove", **named)
    api("bucket/rewind", bucket="photos", to=then)
    api("object/revert", **named, versionId=old)
    api("object/show", **named)
    api("object/share", **named)
    api("object/tag", **named, name="bare")
    api("object/tag", **named, name="colour", value="red")
    api("object/tags", **named)
    api("object/untag", **named, name="colour")
    after = api("object/list", bucket="photos", versions=True, limit=1)["next"]
    api("object/list", bucket="photos", versions=True, after=after)
    api("quota/set", bucket="photos", bytes=MIB, objects=10)
    api("quota/show", bucket="photos")
    api("quota/list")
    api("quota/set", bucket="photos")
    api("bucket/empty", bucket="photos")
    api("bucket/empty", bucket="photos", versions=True, apply=True)
    api("bucket/remove", bucket="photos")


def drives(api, launch, folder):
    pool = Pool(launch, folder, count=4, parity=1, tls=True)
    api.server, bucket = pool.server, Bucket.create(pool.server)
    bucket.put("lost", noise(MIB))
    for shard in pool.shards():
        shard.write_bytes(bytes(shard.stat().st_size))
    bucket.put("whole", noise(MIB))
    for kind in ("heal", "scrub"):
        api(f"{kind}/status")
        api(f"{kind}/start")
        api.until(lambda it: it["state"] == "done", f"{kind}/status")
        api(f"{kind}/stop")
    api("scrub/damaged")
    api("usage/recount")
    api("usage/show")
    api("server/status")
    api("server/traffic")
    api("server/speedtest", seconds=1)

    api("drive/add", path=str(folder / "added"))
    api("drive/drain", drive="1")
    pool.lose(pool.paths[3])
    api.until(lambda drives: any(it["state"] == "offline" for it in drives), "drive/list")
    api("drive/replace", path=str(pool.paths[3]))


def pools(api, launch, folder):
    drives = {name: {"drives": [str(folder / f"{name}-{number}") for number in "123"]} for name in ("default", "spare")}
    api.server = launch(config={"pools": drives})
    api("pool/status")
    api("pool/drain", dataFolder=True, to="default")
    api("pool/drain", pool="spare", to="default", apply=True)
    api.until(lambda it: it["state"] == "done", "pool/status")
    api("pool/stop")


def requests(api, launch, _):
    api.server = launch(config={"region": "us-east-1"})
    bucket = Bucket.create(api.server)
    bucket.put("k", noise(MIB))
    (blob,) = api.server.blob_files()
    blob.write_bytes(bytes(blob.stat().st_size))
    assert wire.send_signed(api.server, "GET", f"/{bucket.name}/k").status == 500
    api("quota/show", bucket=bucket.name)
    for request in api("request/list")["items"]:
        api("request/explain", id=request["id"])
    api("gateway/list")
    # With several keys and no default, the reload has a warning.
    keys = {name: base64.b64encode(noise(32, name)).decode() for name in ("one", "two")}
    api.server.rewrite_config(kms={"keys": keys}, region="eu-west-1", cors={"allowOrigins": ["*"]})
    api("config/reload")
    api("config/show")


def backups(api, launch, _):
    api.server = launch()
    for fields in {}, {"keep": "1h"}:
        validate(fields, schema_of(OPERATIONS["backup/take"]["requestBody"]))
        answer = wire.send_signed(api.server, "POST", PREFIX + "backup/take", json.dumps(fields).encode())
        assert answer.headers["Content-Type"] in OPERATIONS["backup/take"]["responses"]["200"]["content"]
    api("backup/release", id=api("backup/list")[0]["id"])


def events(api, launch, _):
    with webhook() as hook:
        bucket = notifying(launch, "webhook", {"endpoint": hook.url})
        api.server, target = bucket.server, "1:webhook"
        api("event/test", target=target)
        hook.status = 422
        bucket.put("rejected", b"text")
        api.until(lambda page: page["items"], "event/dead", target=target)
        api("event/retry", target=target)
        api("event/discard", target=target)
        hook.status = 503
        bucket.delete_object(Key="rejected")
        api.until(lambda targets: targets[0]["state"] == "down" and targets[0]["backlog"], "event/list")
        api("event/discard", target=target, backlog=True)
        api("change/list", bucket=bucket.name, since="oldest")


def replication(api, launch, _):
    with Sites(launch, "here", "there") as sites:
        api.server, there = sites.start("here", target={"healthInterval": "100ms"}), sites.start("there")
        source, copy = sites.buckets()
        keys = {"endpoint": there.url, "accessKey": there.access_key, "secretKey": there.secret_key}
        api("target/add", name="added", **keys)
        api("target/add", name="added", **keys, bandwidth=MIB, replace=True)
        api("target/test", name="added")
        api("target/test", name="added", bucket=copy.name)
        api("target/remove", name="added")

        link = {"bucket": source.name, "target": "there"}
        api("replication/add", **link)
        replicated(source)
        copy.put_bucket_policy(Policy=policy(deny("s3:Replicate*", f"arn:aws:s3:::{copy.name}/*", Principal="*")))
        source.put("refused")
        api.until(lambda page: page["items"], "replication/failed", **link)
        api.until(lambda status: status["items"][0]["lastError"], "replication/status")
        api("replication/verify", **link)
        api("replication/repair", **link)
        api("replication/remove", **link)
        sites.isolate("there")
        api.until(lambda targets: targets[0]["lastError"], "target/list")


def sites(api, launch, _):
    with Group(launch, "paris", "tokyo") as group:
        alone = group.start("tokyo")
        for name in ("kept", "rival"):
            Caller(alone).new_user(name=name)
        alone.stop()
        api.server = group.join("paris")
        Caller(api.server).new_user(name="rival")
        group.join("tokyo", index_of(alone), data=alone.data)
        api.until(lambda status: "user/rival" in str(status["problems"]), "site/status")
        api("site/join", site="tokyo")
        api("site/join", site="tokyo", apply=True)
        group.settle()
        api("site/status")
        api("site/promote")
        # A record's version, and in CBOR the sender, the receiver, a nonce and the request for a greeting.
        api("site/ask", question=b"\x01\x84\x65tokyo\x65paris\x00\x82\x00\x80".hex())

        group.create("tokyo", "goes")
        api("site/leave", site="tokyo")
        held = group.create("tokyo", "held")
        replicate(held, "paris")
        replicated(held)
        api("site/rehome", bucket="held")
        api("site/rehome", **{"from": "tokyo"})


# Each scene, and the families of routes that it must call in full.
SCENES = {
    identities: {"account", "user", "group", "role", "policy", "key"},
    buckets: {"bucket", "setting", "object", "lifecycle", "quota", "kms"},
    drives: {"drive", "heal", "scrub", "usage", "server"},
    pools: {"pool"},
    backups: {"backup"},
    requests: {"request", "gateway", "config"},
    events: {"event", "change"},
    replication: {"target", "replication"},
    sites: {"site"},
}
# Fields of answers that stay null or empty here.
UNFILLED = {
    # A second page takes hundreds of items. `object/list` has one.
    *(f"{name}.next" for name in ("bucket", "lifecycle", "quota", "kms", "scrub", "event", "replication")),
    # The key of a new account is its root user's, and never expires.
    "account.user",
    "account.expires",
    # It takes a home that fails before it has filled another holder.
    "site.warning",
}
# Optional fields of requests that every call here gives.
ALWAYS_GIVEN = {("server/speedtest", "seconds")}


def test_every_route_belongs_to_a_scene():
    assert set().union(*SCENES.values()) == set(map(family, ROUTES))


@pytest.mark.parametrize("scene", SCENES, ids=lambda scene: scene.__name__)
def test_real_calls_and_answers_are_as_documented(scene, launch, tmp_path):
    api, routes = Api(), {route for route in ROUTES if family(route) in SCENES[scene]}
    scene(api, launch, tmp_path)
    # Its answer is a file.
    routes.discard("backup/take")
    if not postgres.is_default_engine():
        # Only an index in PostgreSQL has gateways to list.
        routes.discard("gateway/list")

    fields, optional = set(), set()
    for route in routes:
        request, answer = map(schema_of, (OPERATIONS[route]["requestBody"], OPERATIONS[route]["responses"]["200"]))
        fields.update(declared(answer, family(route)))
        optional.update((route, name) for name in request["properties"] if name not in request.get("required", []))
    assert routes - api.answered == set()
    assert fields - api.filled - UNFILLED == set()
    assert optional - api.left_out - ALWAYS_GIVEN == set()

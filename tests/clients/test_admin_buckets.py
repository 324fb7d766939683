"""`stowd admin bucket`, `object` and `policy simulate`."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import wire
from harness.bucket import Bucket, fresh_name
from harness.identities import Caller, allow, deny, policy
from harness.sdk import refused

AWKWARD_KEYS = [" a b+c ", "../up", "a//b", "bell\x07\r\n", "données/%41?#&<>"]


def test_a_bucket_is_made_set_up_and_removed(server, root, tmp_path):
    bucket = Bucket(server, fresh_name())
    root.admin("bucket", "add", bucket.name, "--in", "eu-west-3", "--versioning")
    assert "exists" in root.command("bucket", "add", bucket.name, succeeds=False).stderr
    assert {row["bucket"]: row["region"] for row in root.admin("bucket", "list")}[bucket.name] == "eu-west-3"
    assert root.admin("bucket", "show", bucket.name, "versioning") == {"Status": "Enabled"}

    rules = {"CORSRules": [{"AllowedMethods": ["GET"], "AllowedOrigins": ["*"], "MaxAgeSeconds": 5}]}
    (tmp_path / "cors.json").write_text(json.dumps(rules, indent=2).replace("\n", "\r\n"), encoding="utf-8-sig")
    root.admin("bucket", "set", bucket.name, "cors", tmp_path / "cors.json")
    assert bucket.get_bucket_cors()["CORSRules"] == rules["CORSRules"]
    assert root.admin("bucket", "show", bucket.name, "cors") == rules
    root.admin("bucket", "unset", bucket.name, "cors")
    assert root.admin("bucket", "show", bucket.name, "cors") is None
    root.admin("bucket", "remove", bucket.name)
    assert "NoSuchBucket" in root.command("bucket", "show", bucket.name, "cors", succeeds=False).stderr


def test_a_name_cannot_reach_past_its_bucket_or_an_empty_key_the_bucket_itself(root, bucket):
    root.command("object", "remove", bucket.name, "", succeeds=False)
    bucket.put("key")
    root.command("bucket", "remove", f"{bucket.name}/key", succeeds=False)
    assert bucket.names() == ["key"]


def test_awkward_keys_are_listed_shared_reverted_and_removed(server, root, versioned):
    for key in AWKWARD_KEYS:
        old = versioned.put(key, b"old", Metadata={"note": "kept"})["VersionId"]
        versioned.put(key, b"newer")
        root.admin("object", "revert", versioned.name, key, old)
        shown = root.admin("object", "show", versioned.name, key)
        assert (shown["bytes"], shown["metadata"]) == (3, {"note": "kept"})
        assert wire.send(server, "GET", root.admin("object", "share", versioned.name, key)["url"]).body == b"old"
    assert [row["key"] for row in root.admin("object", "list", versioned.name, "--recursive")] == AWKWARD_KEYS
    root.admin("object", "remove", versioned.name, AWKWARD_KEYS[0])
    rows = root.admin("object", "list", versioned.name, " ", "--versions")
    assert [(row["kind"], row["bytes"]) for row in rows] == [("marker", None), *(("object", it) for it in (3, 5, 3))]


def test_a_link_is_built_on_public_url(launch):
    bucket = Bucket.create(launch(config={"publicUrl": "http://files.example.test:8000", "region": "us-east-1"}))
    bucket.put("key", b"text")
    url = Caller(bucket.server).admin("object", "share", bucket.name, "key", "--for", "10m")["url"]
    assert url.startswith(f"http://files.example.test:8000/{bucket.name}/key?")
    assert wire.send(bucket.server, "GET", url).body == b"text"


def test_emptying_counts_first_goes_through_every_page_and_respects_locks(server, root, versioned):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda it: wire.send_signed(server, "PUT", f"/{versioned.name}/a/{it}", b"x"), range(1001)))
    versioned.put("b")
    words = ["bucket", "empty", versioned.name, "--prefix", "a/"]
    assert root.admin(*words) == {"count": 1001, "bytes": 1001, "applied": False}
    assert (root.admin(*words, "--apply")["count"], versioned.names()) == (1001, ["b"])
    assert [root.admin(*words, "--versions", *more)["count"] for more in ([], ["--apply"], [])] == [2002, 2002, 0]

    versioned.put_object_lock_configuration(ObjectLockConfiguration={"ObjectLockEnabled": "Enabled"})
    versioned.put("held", ObjectLockLegalHoldStatus="ON")
    root.command("bucket", "empty", versioned.name, "--versions", "--apply", succeeds=False)
    assert "held" in versioned.names()


def test_the_simulator_agrees_with_real_requests(root, bucket, tmp_path):
    arn = f"arn:aws:s3:::{bucket.name}"
    is_secret = {"StringEquals": {"s3:ExistingObjectTag/secret": "yes"}}
    user = root.new_user(allow("s3:GetObject", f"{arn}/*"), deny("s3:GetObject", Sid="NoSecrets", Condition=is_secret))
    bucket.put_bucket_policy(Policy=policy(allow("s3:PutObject", f"{arn}/in/*", Principal={"AWS": user.arn})))
    bucket.put("open")
    bucket.put("closed")
    root.admin("object", "tag", bucket.name, "closed", "secret", "yes")

    def ask(action, key, *more):
        return root.admin("policy", "simulate", action, f"{bucket.name}/{key}", "--user", user.name, *more)

    theirs = bucket.through(user.s3)
    for action, call, allowed, denied in ("Get", theirs.read, "open", "closed"), ("Put", theirs.put, "in/a", "out/a"):
        assert [ask(f"s3:{action}Object", key)["allowed"] for key in (allowed, denied)] == [True, False]
        call(allowed)
        with refused(403):
            call(denied)
    assert 'Sid "NoSecrets"' in ask("s3:GetObject", "closed")["decision"]
    (tmp_path / "draft").write_text(policy(allow("s3:*", Condition={"IpAddress": {"aws:SourceIp": "192.0.2.0/24"}})))
    draft = ["s3:PutObject", "out/a", "--draft", tmp_path / "draft"]
    assert [ask(*draft, *more)["allowed"] for more in ([], ["--source-ip", "192.0.2.7"])] == [False, True]


@pytest.mark.parametrize("criteria", ["logs/", ["logs/"], {"And": "logs/"}, {"Prefix": {"a": "logs/"}}, {"Prefix": []}])
def test_a_misshapen_filter_is_refused_and_not_taken_for_the_whole_bucket(root, bucket, criteria):
    document = json.dumps({"Rules": [{"Status": "Enabled", "Filter": criteria, "Expiration": {"Days": 1}}]})
    fields = {"bucket": bucket.name, "setting": "lifecycle", "document": document}
    assert root.post("s3", "/_stowd/admin/v1/setting/set", json.dumps(fields)).status == 400


def test_a_field_with_a_dot_is_refused(root, bucket):
    bucket.put("kept")
    fields = {"bucket": bucket.name, "prefix.x": "other/", "apply": True}
    assert root.post("s3", "/_stowd/admin/v1/bucket/empty", json.dumps(fields)).status == 501
    assert bucket.names() == ["kept"]


def test_reverting_is_refused_where_it_would_destroy_the_null_version(root, versioned):
    old = versioned.put("key", b"old")["VersionId"]
    versioned.set_versioning("Suspended")
    versioned.put("key", b"only copy")
    assert (
        "Versioning must be on" in root.command("object", "revert", versioned.name, "key", old, succeeds=False).stderr
    )
    assert versioned.read("key") == b"only copy"


def test_emptying_takes_awkward_keys_and_fits_under_a_rate_limit(launch):
    bucket = Bucket.create(launch(config={"rateLimits": {"users": {"slow": {"perSecond": 1, "burst": 5}}}}))
    for key in [*AWKWARD_KEYS, *map(str, range(50))]:
        bucket.put(key)
    Caller(bucket.server).new_user(allow("s3:*"), name="slow").admin("bucket", "empty", bucket.name, "--apply")
    assert bucket.names() == []

"""What browsers do: uploads by form, CORS, and static websites."""

import pytest

from harness import sdk, wire
from harness.bucket import Bucket
from harness.content import MIB, noise
from harness.team import set_policy, statement

ORIGIN = "https://app.example.net"


def post(bucket, fields, body, filename="photo.jpg"):
    parts = [(f'name="{name}"', value.encode()) for name, value in fields.items()]
    parts.append((f'name="file"; filename="{filename}"', body))
    form = b"".join(
        f"--edge\r\nContent-Disposition: form-data; {head}\r\n\r\n".encode() + value + b"\r\n" for head, value in parts
    )
    return wire.send(
        bucket.server,
        "POST",
        f"/{bucket.name}",
        form + b"--edge--\r\n",
        {"Content-Type": "multipart/form-data; boundary=edge"},
    )


def signed_form(bucket, version="s3v4", expires=600, fields=None, conditions=()):
    client = sdk.client(bucket.server, signature_version=version)
    conditions = [{name: value} for name, value in (fields or {}).items()] + list(conditions)
    return client.generate_presigned_post(bucket.name, "up/${filename}", fields, conditions, expires)["fields"]


@pytest.mark.parametrize("version", ["s3", "s3v4"])
@pytest.mark.parametrize("size", [0, 2 * MIB])
def test_form_stores_its_file_with_its_fields(bucket, version, size):
    fields = {
        "Content-Type": "image/jpeg",
        "x-amz-meta-a": "b",
        "x-amz-storage-class": "REDUCED_REDUNDANCY",
        "x-amz-server-side-encryption": "AES256",
        "success_action_status": "201",
    }
    answer = post(bucket, signed_form(bucket, version, fields=fields), noise(size))
    assert (answer.status, answer.field("Key")) == (201, "up/photo.jpg")
    got = bucket.get_object(Key="up/photo.jpg")
    assert (got["Body"].read(), got["ContentType"], got["Metadata"]) == (noise(size), "image/jpeg", {"a": "b"})
    assert (got["ServerSideEncryption"], got["StorageClass"]) == ("AES256", "REDUCED_REDUNDANCY")


def test_form_outside_its_policy_stores_nothing(bucket):
    form = signed_form(bucket, conditions=[["content-length-range", 2, MIB]])
    for fields, size, expected in [
        (form | {"acl": "public-read"}, 5, (403, "AccessDenied")),
        (form | {"key": "elsewhere"}, 5, (403, "AccessDenied")),
        (form | {"x-amz-signature": "0" * 64}, 5, (403, "SignatureDoesNotMatch")),
        (signed_form(bucket, expires=-1), 5, (403, "AccessDenied")),
        ({"key": "anonymous"}, 5, (403, "AccessDenied")),
        (form, 1, (400, "EntityTooSmall")),
        (form, MIB + 1, (400, "EntityTooLarge")),
        (form | {"x-ignore-a": "x" * MIB}, 5, (400, "MaxPostPreDataLengthExceededError")),
    ]:
        assert post(bucket, fields, noise(size)).error() == expected
    assert bucket.names() == []
    assert post(bucket, form, noise(MIB)).status == 204


def preflight(bucket, origin=ORIGIN, method="PUT", **more):
    headers = {"Origin": origin, "Access-Control-Request-Method": method} | more
    return wire.send(bucket.server, "OPTIONS", f"/{bucket.name}/k", headers=headers)


def test_cors_is_off_until_a_rule_allows_origin_method_and_headers(bucket):
    assert preflight(bucket).status == 403
    rule = {"ID": "app", "AllowedOrigins": ["https://*.example.net"], "AllowedMethods": ["GET", "PUT"]}
    rule |= {"AllowedHeaders": ["x-amz-*"], "ExposeHeaders": ["ETag"], "MaxAgeSeconds": 60}
    bucket.put_bucket_cors(CORSConfiguration={"CORSRules": [rule]})
    assert bucket.get_bucket_cors()["CORSRules"] == [rule]

    allowed = preflight(bucket, **{"Access-Control-Request-Headers": "X-Amz-Date"})
    assert (allowed.status, allowed.headers["Access-Control-Allow-Origin"]) == (200, ORIGIN)
    assert "Access-Control-Allow-Credentials" not in allowed.headers
    assert preflight(bucket, origin="https://example.net.evil.test").status == 403
    assert preflight(bucket, method="DELETE").status == 403
    assert preflight(bucket, **{"Access-Control-Request-Headers": "cookie"}).status == 403
    error = wire.send(bucket.server, "GET", f"/{bucket.name}/k", headers={"Origin": ORIGIN})
    assert (error.status, error.headers["Access-Control-Expose-Headers"]) == (403, "ETag")


def test_the_servers_origins_count_only_for_buckets_without_rules(launch):
    bucket = Bucket.create(launch(config={"cors": {"allowOrigins": [ORIGIN]}}))
    assert preflight(bucket).headers["Access-Control-Allow-Origin"] == ORIGIN
    assert preflight(bucket, origin="https://other.example.net").status == 403
    bucket.put_bucket_cors(CORSConfiguration={"CORSRules": [{"AllowedOrigins": ["*"], "AllowedMethods": ["GET"]}]})
    assert preflight(bucket).status == 403


def test_website_serves_public_pages_indexes_errors_and_redirects(launch):
    bucket = Bucket.create(launch(config={"domains": ["example.net"]}))
    home = f"http://{bucket.name}.s3-website.example.net"

    def visit(path, method="GET"):
        answer = wire.send(bucket.server, method, home + path)
        return answer.status, answer.headers["Location"] or answer.body.decode()

    for key in ["index.html", "docs/index.html", "error.html", "private"]:
        bucket.put(key, key.encode(), ContentType="text/html")
    bucket.put("moved.html", WebsiteRedirectLocation="/docs/")
    assert "NoSuchWebsiteConfiguration" in visit("/")[1]
    moved = {
        "Condition": {"KeyPrefixEquals": "old/"},
        "Redirect": {"ReplaceKeyPrefixWith": "docs/", "HttpRedirectCode": "307"},
    }
    site = {"IndexDocument": {"Suffix": "index.html"}, "ErrorDocument": {"Key": "error.html"}, "RoutingRules": [moved]}
    bucket.put_bucket_website(WebsiteConfiguration=site)
    assert site.items() <= bucket.get_bucket_website().items()
    assert visit("/")[0] == 403

    set_policy(bucket, statement("s3:GetObject", f"arn:aws:s3:::{bucket.name}/*.html", Principal="*"))
    assert visit("/") == (200, "index.html")
    assert visit("/docs/") == (200, "docs/index.html")
    assert visit("/docs") == (302, f"{home}/docs/")
    assert visit("/old/a%20b") == (307, f"{home}/docs/a%20b")
    assert visit("/moved.html") == (301, "/docs/")
    assert visit("/private") == (403, "error.html")
    assert visit("/index.html", "DELETE")[0] == 405

import pytest
from botocore import UNSIGNED

from harness import sdk, wire
from harness.content import TWO_PARTS, etag
from harness.sdk import refused
from harness.variants import also_on_tls
from harness.waiting import wait_until

KEY = "a b+c%2F/é~*.txt"
MISMATCH = (403, "SignatureDoesNotMatch")


@pytest.fixture(params=["s3", "s3v4"], ids=["sigv2", "sigv4"])
def version(request):
    return request.param


@pytest.fixture
def signed(server, bucket, version):
    return bucket.through(sdk.client(server, signature_version=version))


def test_header_signature_covers_every_kind_of_request(signed):
    signed.put(KEY, b"body", ContentType="text/plain", Metadata={"b": "2", "a": "x  y"}, Tagging="t=1")
    signed.copy(KEY, "copy")
    signed.put_in_parts("parts", TWO_PARTS)
    assert signed.read(KEY, ResponseContentType="text/html; q=1") == b"body"
    assert signed.get_object_tagging(Key=KEY)["TagSet"] == [{"Key": "t", "Value": "1"}]
    assert [entry["Key"] for entry in signed.list_objects()["Contents"]] == [KEY, "copy", "parts"]
    assert signed.name in [entry["Name"] for entry in signed.s3.list_buckets()["Buckets"]]


@pytest.mark.parametrize(
    ("wrong", "code"), [("secret_key", "SignatureDoesNotMatch"), ("access_key", "InvalidAccessKeyId")]
)
def test_wrong_credentials_write_nothing(server, bucket, version, wrong, code):
    stranger = bucket.through(sdk.client(server, signature_version=version, **{wrong: "not-the-right-one"}))
    with refused(403, code):
        stranger.put("k", b"x")
    assert wire.send(server, "PUT", stranger.presign("put_object", "k"), b"x").error() == (403, code)
    assert bucket.names() == []


def test_anonymous_caller_cannot_tell_what_exists(server, bucket):
    bucket.put("present")
    anonymous = bucket.through(sdk.client(server, signature_version=UNSIGNED))
    for key in ("present", "absent"):
        with refused(403, "AccessDenied"):
            anonymous.get_object(Key=key)
    with refused(403, "AccessDenied"):
        anonymous.list_objects_v2()


def test_header_changed_on_the_way_is_explained(server, bucket):
    path = f"/{bucket.name}/k"
    headers = wire.sign(server, "PUT", path, b"x", {"x-amz-meta-a": "signed"}) | {"x-amz-meta-a": "changed"}
    answer = wire.send(server, "PUT", path, b"x", headers)
    assert answer.error() == MISMATCH
    assert "x-amz-meta-a:changed" in answer.field("CanonicalRequest")
    assert answer.field("StringToSign").startswith("AWS4-HMAC-SHA256\n")


@also_on_tls
def test_presigned_urls_put_get_head_and_delete(server, signed):
    assert wire.send(server, "PUT", signed.presign("put_object", KEY), b"body").headers["ETag"] == etag(b"body")
    got = wire.send(server, "GET", signed.presign("get_object", KEY, ResponseContentDisposition='inline; a="b c"'))
    assert (got.body, got.headers["Content-Disposition"]) == (b"body", 'inline; a="b c"')
    assert wire.send(server, "HEAD", signed.presign("head_object", KEY)).headers["Content-Length"] == "4"
    assert wire.send(server, "DELETE", signed.presign("delete_object", KEY)).status == 204
    signed.assert_absent(KEY)


def test_boto3s_default_presigned_url_works(server, bucket):
    bucket.put(KEY, b"body")
    assert wire.send(server, "GET", bucket.presign("get_object", KEY)).body == b"body"


def test_presigned_url_uploads_a_part(server, signed):
    upload = signed.begin("k")
    answer = wire.send(server, "PUT", signed.presign("upload_part", "k", UploadId=upload.id, PartNumber=1), b"part")
    upload.complete([{"PartNumber": 1, "ETag": answer.headers["ETag"]}])
    assert signed.read("k") == b"part"


def test_presigned_url_allows_only_its_own_method_and_key(server, signed):
    signed.put("shared", b"old")
    url = signed.presign("get_object", "shared")
    assert wire.send(server, "PUT", url, b"new").error() == MISMATCH
    assert wire.send(server, "GET", url.replace("/shared?", "/private?")).error() == MISMATCH
    assert signed.read("shared") == b"old"


def test_presigned_put_cannot_become_a_copy(server, signed):
    signed.put("private", b"secret")
    headers = {"x-amz-copy-source": f"{signed.name}/private"}
    assert wire.send(server, "PUT", signed.presign("put_object", "k"), b"", headers).status == 403
    signed.assert_absent("k")


def test_presigned_url_expires(server, signed):
    signed.put("k")
    url = signed.presign("get_object", "k", expires=1)
    wait_until(lambda: wire.send(server, "GET", url).status != 200, "the URL expires")
    assert wire.send(server, "GET", url).error() == (403, "AccessDenied")


@pytest.mark.parametrize("version", ["s3v4"])
def test_sigv4_url_lasts_at_most_a_week(server, signed):
    signed.put("k")
    week = 7 * 24 * 60 * 60
    assert wire.send(server, "GET", signed.presign("get_object", "k", expires=week)).status == 200
    too_long = wire.send(server, "GET", signed.presign("get_object", "k", expires=week + 1))
    assert too_long.error() == (400, "AuthorizationQueryParametersError")

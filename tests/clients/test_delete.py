import pytest

from harness import wire
from harness.content import checksum
from harness.sdk import refused, status
from harness.variants import also_on_sled, everywhere

PLAIN = b"<Delete><Object><Key> k </Key></Object></Delete>"
DIALECTS = {
    "plain": PLAIN,
    "declaration": b'<?xml version="1.0" encoding="UTF-8"?>\n' + PLAIN,
    "bom": b"\xef\xbb\xbf" + PLAIN,
    "namespace": PLAIN.replace(b"<Delete>", b'<Delete xmlns="http://s3.amazonaws.com/doc/2006-03-01/">'),
    "indented": b"<Delete>\n  <Quiet>false</Quiet>\n  <Object>\n    <Key> k </Key>\n  </Object>\n</Delete>\n",
    "reordered": b"<Delete><Object><VersionId>null</VersionId><Key> k </Key></Object><Quiet>true</Quiet></Delete>",
    "references": PLAIN.replace(b" k ", b"&#32;<![CDATA[k]]>&#x20;"),
}


def post_delete(bucket, body, headers=None):
    headers = {"Content-MD5": checksum("MD5", body)} if headers is None else headers
    return wire.send_signed(bucket.server, "POST", f"/{bucket.name}?delete", body, headers)


def objects(keys):
    return [{"Key": key} for key in keys]


@also_on_sled
def test_delete_succeeds_whether_or_not_the_key_exists(bucket):
    bucket.put("k")
    assert [status(bucket.delete_object(Key="k")) for _ in range(2)] == [204, 204]
    bucket.assert_absent("k")


@everywhere
def test_bulk_delete_reports_absent_keys_as_deleted(bucket):
    for key in "abc":
        bucket.put(key)
    result = bucket.delete_objects(Delete={"Objects": objects("abz")})
    assert sorted(entry["Key"] for entry in result["Deleted"]) == ["a", "b", "z"]
    assert bucket.names() == ["c"]


def test_quiet_bulk_delete_reports_nothing(bucket):
    bucket.put("a")
    assert "Deleted" not in bucket.delete_objects(Delete={"Objects": objects("aa"), "Quiet": True})
    assert bucket.names() == []


def test_bulk_delete_takes_at_most_1000_keys(bucket):
    keys = [str(number) for number in range(1001)]
    assert len(bucket.delete_objects(Delete={"Objects": objects(keys[:1000])})["Deleted"]) == 1000
    with refused(400, "MalformedXML"):
        bucket.delete_objects(Delete={"Objects": objects(keys)})


@pytest.mark.parametrize(("header", "algorithm"), [("Content-MD5", "MD5"), ("x-amz-checksum-crc32c", "CRC32C")])
def test_bulk_delete_needs_one_integrity_header_and_checks_it(bucket, header, algorithm):
    bucket.put(" k ")
    assert post_delete(bucket, PLAIN, {}).status == 400
    assert post_delete(bucket, PLAIN, {header: checksum(algorithm, b"other")}).error() == (400, "BadDigest")
    assert bucket.names() == [" k "]
    assert post_delete(bucket, PLAIN, {header: checksum(algorithm, PLAIN)}).status == 200
    assert bucket.names() == []


@pytest.mark.parametrize("dialect", DIALECTS)
def test_xml_means_the_same_however_a_client_writes_it(bucket, dialect):
    bucket.put("k")
    bucket.put(" k ")
    assert post_delete(bucket, DIALECTS[dialect]).error() == (200, None)
    assert bucket.names() == ["k"]


@pytest.mark.parametrize("body", [PLAIN[:-3], b"<Delete/>", b"not xml"])
def test_malformed_xml_deletes_nothing(bucket, body):
    bucket.put(" k ")
    assert post_delete(bucket, body).error() == (400, "MalformedXML")
    assert bucket.names() == [" k "]

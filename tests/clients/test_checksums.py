"""boto3 sends a checksum as a header over HTTP, and as a trailer after an aws-chunked body over TLS."""

import pytest

from harness import sdk
from harness.content import KIB, MIN_PART, TWO_PARTS, checksum, composite_checksum, noise
from harness.sdk import refused
from harness.variants import also_on_tls, on

CRCS = ["CRC32", "CRC32C", "CRC64NVME"]
ALGORITHMS = [*CRCS, "SHA1", "SHA256"]
COMPOSITE = [algorithm for algorithm in ALGORITHMS if algorithm != "CRC64NVME"]
WHOLE = b"".join(TWO_PARTS)


def checksums(response):
    return {name: value for name, value in response.items() if name.startswith("Checksum")}


def assert_reported(bucket, key, algorithm, value, kind):
    expected = {f"Checksum{algorithm}": value, "ChecksumType": kind}
    assert checksums(bucket.head_object(Key=key, ChecksumMode="ENABLED")) == expected
    got = bucket.get_object(Key=key, ChecksumMode="ENABLED")
    got["Body"].read()
    assert checksums(got) == expected
    attribute = bucket.get_object_attributes(Key=key, ObjectAttributes=["Checksum"])["Checksum"]
    # AWS leaves the count of parts off this one.
    assert attribute == expected | {f"Checksum{algorithm}": value.partition("-")[0]}
    [entry] = bucket.list_objects_v2(Prefix=key)["Contents"]
    assert checksums(entry) == {"ChecksumAlgorithm": [algorithm], "ChecksumType": kind}


@also_on_tls
@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("size", [0, 100, 1100 * KIB])
def test_checksum_is_echoed_and_kept(bucket, algorithm, size):
    value = checksum(algorithm, noise(size))
    assert bucket.put("k", noise(size), ChecksumAlgorithm=algorithm)[f"Checksum{algorithm}"] == value
    assert_reported(bucket, "k", algorithm, value, "FULL_OBJECT")


@on("tls")
def test_default_upload_over_tls_is_framed_twice_and_stored_bare(server, bucket):
    client, sent = sdk.client(server), []
    client.meta.events.register("before-send.s3.PutObject", lambda request, **_: sent.append(request.headers))
    bucket.through(client).put("k", WHOLE, ContentEncoding="gzip")
    names = ["X-Amz-Content-SHA256", "Transfer-Encoding", "Content-Encoding"]
    assert [sent[0][name] for name in names] == [b"STREAMING-UNSIGNED-PAYLOAD-TRAILER", b"chunked", b"gzip,aws-chunked"]
    got = bucket.get_object(Key="k")
    assert (got["ContentLength"], got["ContentEncoding"]) == (len(WHOLE), "gzip")
    assert got["Body"].read() == WHOLE


@also_on_tls
@pytest.mark.parametrize("algorithm", [*ALGORITHMS, "MD5"])
@pytest.mark.parametrize("size", [100, 200 * KIB])
def test_wrong_checksum_keeps_the_old_object(bucket, algorithm, size):
    bucket.put("k", b"old")
    field = "ContentMD5" if algorithm == "MD5" else f"Checksum{algorithm}"
    with refused(400, "BadDigest"):
        bucket.put("k", noise(size), **{field: checksum(algorithm, b"other")})
    assert bucket.read("k") == b"old"
    bucket.put("k", noise(size), **{field: checksum(algorithm, noise(size))})
    assert bucket.read("k") == noise(size)


@pytest.mark.parametrize(
    ("given", "code"),
    [
        ({"ContentMD5": "AAAA"}, "InvalidDigest"),
        ({"ChecksumSHA256": "AAAA"}, "InvalidRequest"),
        ({"ChecksumCRC32": checksum("CRC32", b""), "ChecksumSHA1": checksum("SHA1", b"")}, "InvalidRequest"),
    ],
)
def test_malformed_or_second_checksum_is_refused(bucket, given, code):
    with refused(400, code):
        bucket.put("k", **given)


def test_object_sent_without_a_checksum_gets_crc64nvme(server, bucket):
    plain = bucket.through(sdk.client(server, request_checksum_calculation="when_required"))
    plain.put("put", b"body")
    plain.put_in_parts("multipart", TWO_PARTS)
    assert_reported(bucket, "put", "CRC64NVME", checksum("CRC64NVME", b"body"), "FULL_OBJECT")
    assert_reported(bucket, "multipart", "CRC64NVME", checksum("CRC64NVME", WHOLE), "FULL_OBJECT")


def test_checksum_is_sent_only_on_request(bucket):
    bucket.put("k", b"body")
    assert checksums(bucket.head_object(Key="k")) == {}


@also_on_tls
@pytest.mark.parametrize("algorithm", COMPOSITE)
def test_composite_checksum_is_that_of_the_parts_checksums(bucket, algorithm):
    value = composite_checksum(algorithm, TWO_PARTS)
    done = bucket.put_in_parts("k", TWO_PARTS, ChecksumAlgorithm=algorithm)
    assert checksums(done) == {f"Checksum{algorithm}": value, "ChecksumType": "COMPOSITE"}
    assert_reported(bucket, "k", algorithm, value, "COMPOSITE")


@also_on_tls
@pytest.mark.parametrize("algorithm", CRCS)
def test_full_object_checksum_is_that_of_all_bytes_and_is_verified(bucket, algorithm):
    field, value = f"Checksum{algorithm}", checksum(algorithm, WHOLE)
    upload = bucket.begin("k", ChecksumAlgorithm=algorithm, ChecksumType="FULL_OBJECT")
    assert checksums(upload.created) == {"ChecksumAlgorithm": algorithm, "ChecksumType": "FULL_OBJECT"}
    for number, part in enumerate(TWO_PARTS, 1):
        assert upload.send(number, part)[field] == checksum(algorithm, part)
    with refused(400, "BadDigest"):
        upload.complete(ChecksumType="FULL_OBJECT", **{field: checksum(algorithm, b"other")})
    assert upload.complete(ChecksumType="FULL_OBJECT", **{field: value})[field] == value
    assert_reported(bucket, "k", algorithm, value, "FULL_OBJECT")


def test_crc64nvme_is_full_object_by_default(bucket):
    done = bucket.put_in_parts("k", TWO_PARTS, ChecksumAlgorithm="CRC64NVME")
    assert checksums(done) == {"ChecksumCRC64NVME": checksum("CRC64NVME", WHOLE), "ChecksumType": "FULL_OBJECT"}


@pytest.mark.parametrize(
    ("algorithm", "kind"), [("CRC64NVME", "COMPOSITE"), ("SHA1", "FULL_OBJECT"), ("SHA256", "FULL_OBJECT")]
)
def test_type_that_the_algorithm_lacks_is_refused(bucket, algorithm, kind):
    with refused(400, "InvalidRequest"):
        bucket.begin("k", ChecksumAlgorithm=algorithm, ChecksumType=kind)


def test_parts_must_carry_the_uploads_checksum(bucket):
    upload = bucket.begin("k", ChecksumAlgorithm="SHA256")
    with refused(400, "InvalidRequest"):
        upload.send(1, b"part", ChecksumAlgorithm="CRC32")
    with refused(400, "BadDigest"):
        upload.send(1, b"part", ChecksumSHA256=checksum("SHA256", b"other"))
    upload.send(1, b"part")
    with refused(400, "InvalidPart"):
        upload.complete([upload.parts[1] | {"ChecksumSHA256": checksum("SHA256", b"other")}])
    assert upload.list_parts()["Parts"][0]["ChecksumSHA256"] == checksum("SHA256", b"part")


def test_each_part_keeps_its_checksum(bucket):
    bucket.put_in_parts("k", TWO_PARTS, ChecksumAlgorithm="SHA1")
    first, last = (checksum("SHA1", part) for part in TWO_PARTS)
    assert bucket.get_object(Key="k", PartNumber=2, ChecksumMode="ENABLED")["ChecksumSHA1"] == last
    page = bucket.get_object_attributes(Key="k", ObjectAttributes=["ObjectParts"], MaxParts=1)["ObjectParts"]
    assert page["Parts"] == [{"PartNumber": 1, "Size": MIN_PART, "ChecksumSHA1": first}]
    assert (page["TotalPartsCount"], page["IsTruncated"], page["NextPartNumberMarker"]) == (2, True, 1)


def test_range_has_a_checksum_only_if_it_is_the_whole_object(bucket):
    bucket.put("k", b"0123456789")
    assert "ChecksumCRC32" not in bucket.get_object(Key="k", Range="bytes=0-8", ChecksumMode="ENABLED")
    whole = bucket.get_object(Key="k", Range="bytes=0-9", ChecksumMode="ENABLED")
    assert whole["ChecksumCRC32"] == checksum("CRC32", b"0123456789")


@pytest.mark.parametrize(("asked", "algorithm"), [({}, "SHA1"), ({"ChecksumAlgorithm": "CRC32C"}, "CRC32C")])
def test_copy_keeps_the_algorithm_unless_it_names_another(bucket, asked, algorithm):
    body = noise(200 * KIB)
    bucket.put("source", body, ChecksumAlgorithm="SHA1")
    result = bucket.copy("source", "copy", **asked)["CopyObjectResult"]
    assert result[f"Checksum{algorithm}"] == checksum(algorithm, body)
    assert_reported(bucket, "copy", algorithm, checksum(algorithm, body), "FULL_OBJECT")


def test_copied_part_gets_the_uploads_checksum(bucket):
    bucket.put("source", b"0123456789")
    upload = bucket.begin("k", ChecksumAlgorithm="SHA256")
    upload.copy(1, bucket.source("source"), CopySourceRange="bytes=2-4")
    assert upload.complete()["ChecksumSHA256"] == composite_checksum("SHA256", [b"234"])

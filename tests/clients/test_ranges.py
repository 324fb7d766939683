import pytest

from harness.content import KIB, MIB, MIN_PART, TWO_PARTS, noise
from harness.sdk import refused, status
from harness.variants import also_on_sled

TEN = b"0123456789"


@pytest.mark.parametrize(
    ("asked", "first", "last"),
    [("0-0", 0, 0), ("2-5", 2, 5), ("5-15", 5, 9), ("7-", 7, 9), ("-3", 7, 9), ("-30", 0, 9), ("0-", 0, 9)],
)
def test_range_is_cut_to_the_object(bucket, asked, first, last):
    bucket.put("k", TEN)
    got = bucket.get_object(Key="k", Range=f"bytes={asked}")
    assert (status(got), got["ContentRange"]) == (206, f"bytes {first}-{last}/10")
    assert got["Body"].read() == TEN[first : last + 1]
    assert bucket.head_object(Key="k", Range=f"bytes={asked}")["ContentLength"] == last - first + 1


@pytest.mark.parametrize(("body", "asked"), [(TEN, "10-"), (TEN, "10-20"), (TEN, "-0"), (b"", "0-")])
def test_range_outside_the_object_is_invalid(bucket, body, asked):
    bucket.put("k", body)
    with refused(416, "InvalidRange"):
        bucket.get_object(Key="k", Range=f"bytes={asked}")


@pytest.mark.parametrize("asked", ["bytes=5-2", "bytes=a-b", "lines=0-1", "bytes=0-1,4-5"])
def test_malformed_or_multiple_range_is_ignored(bucket, asked):
    bucket.put("k", TEN)
    got = bucket.get_object(Key="k", Range=asked)
    assert (status(got), got["Body"].read()) == (200, TEN)


@also_on_sled
def test_ranges_cross_frames_and_parts(bucket):
    whole = b"".join(TWO_PARTS)
    bucket.put_in_parts("k", TWO_PARTS)
    for edge in (64 * KIB, 512 * KIB, MIN_PART):
        for first, last in [(edge - 1, edge - 1), (edge - 1, edge), (edge, edge), (1, edge + 500)]:
            assert bucket.read("k", Range=f"bytes={first}-{last}") == whole[first : last + 1]


def test_part_number_selects_one_part(bucket):
    bucket.put_in_parts("k", TWO_PARTS)
    got = bucket.get_object(Key="k", PartNumber=2)
    assert (status(got), got["PartsCount"], got["Body"].read()) == (206, 2, TWO_PARTS[1])
    assert got["ContentRange"] == f"bytes {MIN_PART}-{MIN_PART + 999}/{MIN_PART + 1000}"
    head = bucket.head_object(Key="k", PartNumber=1)
    assert (head["PartsCount"], head["ContentLength"]) == (2, MIN_PART)
    with refused(416, "InvalidPartNumber"):
        bucket.get_object(Key="k", PartNumber=3)


def test_plain_object_is_its_own_only_part(bucket):
    bucket.put("k", noise(MIB))
    got = bucket.get_object(Key="k", PartNumber=1)
    assert got["Body"].read() == noise(MIB)
    assert "PartsCount" not in got
    with refused(416, "InvalidPartNumber"):
        bucket.get_object(Key="k", PartNumber=2)


def test_range_and_part_number_together_are_refused(bucket):
    bucket.put("k", TEN)
    with refused(400, "InvalidRequest"):
        bucket.get_object(Key="k", PartNumber=1, Range="bytes=0-1")

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.content import etag
from harness.sdk import refused
from harness.variants import also_on_sled

KEYS = ["a-1", "a-2", "a-3/x", "b", "d/", "d/a.b/x", "d/a/x", "d/a/y", "d/a0", "e +%2F/x", "e +%2F/y", "é--1", "é/z"]
# Each listing, and the field that holds its entries.
LISTINGS = {"list_objects": "Contents", "list_objects_v2": "Contents", "list_object_versions": "Versions"}


def filled(bucket, keys):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(bucket.put, keys))
    return bucket


def expected_names(prefix, delimiter):
    def rolled_up(key):
        head, found, _ = key.removeprefix(prefix).partition(delimiter)
        return prefix + head + found

    return sorted({rolled_up(key) if delimiter else key for key in KEYS if key.startswith(prefix)}, key=str.encode)


def page_names(page, field="Contents"):
    keys = [entry["Key"] for entry in page.get(field, [])]
    return sorted(keys + [entry["Prefix"] for entry in page.get("CommonPrefixes", [])], key=str.encode)


@also_on_sled
@pytest.mark.parametrize("operation", LISTINGS)
@pytest.mark.parametrize("page_size", [1, 2, 1000])
def test_every_page_size_gives_the_same_entries(bucket, operation, page_size):
    filled(bucket, KEYS)
    for prefix, delimiter in [("", ""), ("", "/"), ("", "-"), ("", "--"), ("d/", "/"), ("d/a", "/"), ("none", "/")]:
        pages = bucket.pages(operation, Prefix=prefix, Delimiter=delimiter, PaginationConfig={"PageSize": page_size})
        names = expected_names(prefix, delimiter)
        expected = [names[start : start + page_size] for start in range(0, len(names), page_size)] or [[]]
        assert [page_names(page, LISTINGS[operation]) for page in pages] == expected, (prefix, delimiter)


def test_entry_describes_its_object(bucket):
    bucket.put("k", b"12345")
    [entry] = bucket.listing()
    assert (entry["Size"], entry["ETag"]) == (5, etag(b"12345"))
    assert entry["LastModified"].replace(microsecond=0) == bucket.head_object(Key="k")["LastModified"]


def test_owner_is_listed_by_v1_and_on_request_by_v2(bucket):
    bucket.put("k")
    owner = bucket.get_bucket_acl()["Owner"]
    assert bucket.list_objects()["Contents"][0]["Owner"] == owner
    assert bucket.list_objects_v2(FetchOwner=True)["Contents"][0]["Owner"] == owner
    assert "Owner" not in bucket.list_objects_v2()["Contents"][0]


def test_v2_echoes_its_request_and_counts_prefixes_as_keys(bucket):
    request = {"Prefix": "d/", "Delimiter": "/", "MaxKeys": 2, "StartAfter": "d/ +"}
    page = filled(bucket, KEYS).list_objects_v2(**request)
    assert {name: page[name] for name in request} == request
    assert (page["Name"], page["KeyCount"], page["IsTruncated"]) == (bucket.name, 2, True)
    token = page["NextContinuationToken"]
    rest = bucket.list_objects_v2(**request, ContinuationToken=token)
    assert (rest["ContinuationToken"], page_names(rest), rest["IsTruncated"]) == (token, ["d/a0"], False)


@pytest.mark.parametrize(("after", "expected"), [("a", "bd"), ("b", "d"), ("c", "d"), ("z", "")])
def test_listing_starts_after_a_key_that_need_not_exist(bucket, after, expected):
    filled(bucket, "bd")
    assert page_names(bucket.list_objects(Marker=after)) == list(expected)
    assert page_names(bucket.list_objects_v2(StartAfter=after)) == list(expected)


def test_token_outlives_the_key_that_it_stopped_at(bucket):
    token = filled(bucket, "abc").list_objects_v2(MaxKeys=1)["NextContinuationToken"]
    bucket.delete_object(Key="a")
    assert page_names(bucket.list_objects_v2(ContinuationToken=token)) == ["b", "c"]


def test_page_holds_at_most_1000_keys(bucket):
    keys = [f"{number:04}" for number in range(1001)]
    filled(bucket, keys)
    assert [page_names(page) for page in bucket.pages("list_objects_v2")] == [keys[:1000], keys[1000:]]
    assert page_names(bucket.list_objects(MaxKeys=5000)) == keys[:1000]


def test_zero_max_keys_gives_an_empty_last_page(bucket):
    page = filled(bucket, "a").list_objects_v2(MaxKeys=0)
    assert (page_names(page), page["IsTruncated"]) == ([], False)


def test_url_encoding_is_applied_on_request(bucket):
    page = filled(bucket, ["a+b%/c"]).list_objects_v2(EncodingType="url")
    assert (page["EncodingType"], page_names(page)) == ("url", ["a%2Bb%25/c"])


@pytest.mark.parametrize("argument", [{"MaxKeys": -1}, {"EncodingType": "rot13"}, {"ContinuationToken": "!"}])
def test_invalid_listing_argument_is_refused(bucket, argument):
    with refused(400, "InvalidArgument"):
        bucket.list_objects_v2(**argument)


def test_prefix_disappears_with_its_last_visible_key(versioned):
    filled(versioned, ["gone/a", "kept/a"]).delete_object(Key="gone/a")
    assert page_names(versioned.list_objects_v2(Delimiter="/")) == ["kept/"]
    assert page_names(versioned.list_object_versions(Delimiter="/")) == ["gone/", "kept/"]

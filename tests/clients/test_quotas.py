"""Quotas of buckets."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

from harness import wire
from harness.content import KIB, MIB, MIN_PART, noise
from harness.sdk import refused


def over_quota():
    return refused(403, "QuotaExceeded")


def test_racing_writers_fill_a_quota_exactly(bucket, root):
    def put(number):
        return wire.send_signed(bucket.server, "PUT", f"/{bucket.name}/{number}", bytes(10_000)).status

    root.admin("quota", "set", bucket.name, "--bytes", "200kB")
    with ThreadPoolExecutor(32) as pool:
        assert sorted(pool.map(put, range(96))) == [200] * 20 + [403] * 76
    shown = {"bucket": bucket.name, "objects": 20, "quotaObjects": None, "bytes": 200_000, "quotaBytes": 200_000}
    assert root.admin("quota", "show", bucket.name) == shown
    assert shown in root.admin("quota", "list")


def test_a_full_bucket_takes_what_does_not_grow_it(bucket, root):
    bucket.put("a", noise(100 * KIB))
    bucket.put("b", noise(100 * KIB))
    root.admin("quota", "set", bucket.name, "--bytes", "100KiB", "--objects", "1")
    bucket.put("a", noise(90 * KIB))
    bucket.put_object_tagging(Key="a", Tagging={"TagSet": [{"Key": "k", "Value": "v"}]})
    for write in (lambda: bucket.put("a", noise(91 * KIB)), lambda: bucket.put("c"), lambda: bucket.copy("a", "c")):
        with over_quota():
            write()
    bucket.delete_object(Key="b")
    bucket.put("a", noise(100 * KIB))
    root.admin("quota", "remove", bucket.name)
    bucket.put("c", b"free again")


def test_older_versions_count_and_delete_markers_do_not(versioned, root):
    root.admin("quota", "set", versioned.name, "--objects", "2")
    first = versioned.put("key", b"1")["VersionId"]
    versioned.put("key", b"2")
    versioned.delete_object(Key="key")
    with over_quota():
        versioned.put("key", b"3")
    versioned.delete_object(Key="key", VersionId=first)
    versioned.put("key", b"3")


def test_an_upload_that_does_not_fit_can_be_completed_once_it_does(bucket, root):
    upload = bucket.begin("large")
    upload.send(1, noise(MIN_PART))
    upload.send(2, b"end")
    root.admin("quota", "set", bucket.name, "--bytes", "1MiB")
    with over_quota():
        upload.complete()
    bucket.put("filler", bytes(MIB))
    with over_quota():
        upload.send(3, b"more")
    root.admin("quota", "set", bucket.name, "--bytes", "1GiB")
    upload.complete()
    assert bucket.read("large") == noise(MIN_PART) + b"end"


def test_an_object_that_cannot_fit_is_refused_before_it_is_sent(bucket, root):
    root.admin("quota", "set", bucket.name, "--bytes", "1MiB")
    path = f"/{bucket.name}/key"
    headers = wire.sign(bucket.server, "PUT", path) | {"Content-Length": str(9 * MIB), "Expect": "100-continue"}
    with contextlib.closing(wire.connect(bucket.server)) as connection:
        connection.request("PUT", path, headers=headers)
        assert b"a quota of 1048576 bytes. It holds 0, and this would add 9437184" in connection.getresponse().read()


def test_only_those_with_the_right_set_a_quota(bucket, root):
    assert "admin:SetBucketQuota" in root.new_user().command("quota", "remove", bucket.name, succeeds=False).stderr
    assert "--bytes" in root.command("quota", "set", bucket.name, succeeds=False).stderr
    assert "does not exist" in root.command("quota", "remove", "no-such-bucket", succeeds=False).stderr


def test_a_quota_that_is_lifted_does_not_refuse_an_upload_under_way(bucket, root):
    root.admin("quota", "set", bucket.name, "--bytes", "1000")
    with contextlib.closing(wire.begin_upload(bucket.server, bucket.presign("put_object", "slow"), 2, b"a")) as upload:
        root.admin("quota", "remove", bucket.name)
        bucket.put("large", bytes(5000))
        upload.send(b"b")
        assert upload.getresponse().status == 200

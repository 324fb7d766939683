"""Lifecycle rules as clients see them. What happens over days is tested in Rust, with a clock that can be moved."""

from datetime import datetime, timedelta, timezone
from email.utils import format_datetime

import pytest

from harness.sdk import refused
from harness.waiting import wait_until

LONG_AGO = {"Filter": {"Prefix": "old/"}, "Expiration": {"Date": datetime(2020, 1, 1, tzinfo=timezone.utc)}}
TAG = {"Key": "k", "Value": "v"}


def set_rules(bucket, *rules):
    rules = [{"ID": f"rule {number}", "Status": "Enabled"} | rule for number, rule in enumerate(rules)]
    bucket.put_bucket_lifecycle_configuration(LifecycleConfiguration={"Rules": rules})
    return rules


def test_rules_read_back_as_given(bucket):
    rules = set_rules(
        bucket,
        LONG_AGO,
        {"Prefix": "", "Status": "Disabled", "Expiration": {"ExpiredObjectDeleteMarker": True}},
        {"Filter": {}, "AbortIncompleteMultipartUpload": {"DaysAfterInitiation": 7}},
        {"Filter": {"Tag": TAG}, "NoncurrentVersionExpiration": {"NoncurrentDays": 2, "NewerNoncurrentVersions": 3}},
        {"Filter": {"And": {"Prefix": " a", "Tags": [TAG], "ObjectSizeLessThan": 9}}, "Expiration": {"Days": 1}},
    )
    assert bucket.get_bucket_lifecycle_configuration()["Rules"] == rules


@pytest.mark.parametrize(
    ("rule", "code"),
    [
        ({"Filter": {}}, "InvalidRequest"),
        ({"Filter": {}, "Expiration": {"Days": 0}}, "InvalidArgument"),
        ({"Filter": {}, "Expiration": {"Date": datetime(2030, 1, 1, 12, tzinfo=timezone.utc)}}, "InvalidArgument"),
        ({"Filter": {"Prefix": "a", "Tag": TAG}, "Expiration": {"Days": 1}}, "MalformedXML"),
        ({"Filter": {"Tag": TAG}, "AbortIncompleteMultipartUpload": {"DaysAfterInitiation": 1}}, "InvalidRequest"),
        ({"Filter": {}, "Transitions": [{"Days": 1, "StorageClass": "GLACIER"}]}, "InvalidStorageClass"),
    ],
)
def test_wrong_rule_is_refused_with_its_number(bucket, rule, code):
    with refused(400, code) as response:
        set_rules(bucket, LONG_AGO, rule)
    assert response["Error"]["Message"].startswith("Rule 2: ")


def test_responses_say_when_and_by_which_rule(bucket):
    set_rules(bucket, {"Filter": {"Prefix": "logs/"}, "Expiration": {"Days": 3}})
    put, head = bucket.put("logs/a"), bucket.head_object(Key="logs/a")
    day = head["LastModified"].astimezone(timezone.utc).replace(hour=0, minute=0, second=0) + timedelta(days=4)
    expected = f'expiry-date="{format_datetime(day, usegmt=True)}", rule-id="rule%200"'
    assert put["Expiration"] == head["Expiration"] == expected
    assert "Expiration" not in bucket.put("other")


def test_the_running_server_removes_what_is_due(bucket):
    bucket.put("old/before")
    bucket.put("young")
    set_rules(bucket, LONG_AGO)
    bucket.put("old/after")
    wait_until(lambda: bucket.names() == ["young"], "the old objects have expired")

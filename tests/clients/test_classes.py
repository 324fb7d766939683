"""Storage classes, transitions and restores as clients see them. Days, races and crashes are tested in Rust."""

import json
from datetime import datetime, timedelta, timezone
from email.utils import parsedate_to_datetime

import pytest

from harness.content import KIB
from harness.identities import Caller
from harness.sdk import refused, status
from harness.variants import on

PAST = datetime(2020, 1, 1, tzinfo=timezone.utc)
ANY_SIZE = {"ObjectSizeGreaterThan": 0}

with_classes = on("classes")


def set_rules(bucket, *rules):
    rules = [{"ID": str(number), "Status": "Enabled", "Filter": {}} | rule for number, rule in enumerate(rules)]
    bucket.put_bucket_lifecycle_configuration(LifecycleConfiguration={"Rules": rules})
    return rules


def to(name, **when):
    return {"StorageClass": name, **when}


def classes(bucket):
    return {entry["Key"]: entry["StorageClass"] for entry in bucket.listing()}


@with_classes
@pytest.mark.parametrize("name", ["REDUCED_REDUNDANCY", "GLACIER"])
def test_every_write_takes_a_class_and_every_read_reports_it(bucket, name):
    bucket.put("put", b"body", StorageClass=name)
    bucket.copy("put", "standard")
    bucket.copy("standard", "copy", StorageClass=name)
    upload = bucket.begin("parts", StorageClass=name)
    upload.send(1, b"body")
    assert upload.list_parts()["StorageClass"] == bucket.uploads()[0]["StorageClass"] == name
    upload.complete()

    assert classes(bucket) == {"put": name, "copy": name, "parts": name, "standard": "STANDARD"}
    assert {each["Key"]: each["StorageClass"] for each in bucket.list_object_versions()["Versions"]} == classes(bucket)
    for key in ("put", "copy", "parts"):
        got = bucket.get_object(Key=key)
        assert (got["StorageClass"], got["Body"].read()) == (name, b"body")
        assert bucket.head_object(Key=key)["StorageClass"] == name
        assert bucket.get_object_attributes(Key=key, ObjectAttributes=["StorageClass"])["StorageClass"] == name
    assert "StorageClass" not in bucket.head_object(Key="standard")


@with_classes
def test_rules_read_back_as_given(bucket):
    rules = set_rules(
        bucket,
        {"Transitions": [to("GLACIER", Days=1), to("STANDARD_IA", Days=0)], "Expiration": {"Days": 2}},
        {
            "Transitions": [to("GLACIER", Date=PAST)],
            "NoncurrentVersionTransitions": [to("DEEP_ARCHIVE", NoncurrentDays=0, NewerNoncurrentVersions=2)],
        },
    )
    assert bucket.get_bucket_lifecycle_configuration()["Rules"] == rules


@with_classes
@pytest.mark.parametrize(
    ("transitions", "more", "code"),
    [
        ([to("ONEZONE_IA", Days=1)], {}, "InvalidStorageClass"),
        ([to("NO_SUCH_CLASS", Days=1)], {}, "InvalidStorageClass"),
        ([to("STANDARD", Days=1)], {}, "MalformedXML"),
        ([to("GLACIER")], {}, "MalformedXML"),
        ([to("GLACIER", Days=1, Date=PAST)], {}, "MalformedXML"),
        ([to("GLACIER", Days=-1)], {}, "InvalidArgument"),
        ([to("GLACIER", Date=PAST + timedelta(hours=1))], {}, "InvalidArgument"),
        ([to("GLACIER", Days=1), to("GLACIER", Days=2)], {}, "InvalidRequest"),
        ([to("GLACIER", Days=1), to("STANDARD_IA", Days=2)], {}, "InvalidArgument"),
        ([to("GLACIER", Days=1)], {"Expiration": {"Date": PAST}}, "InvalidRequest"),
        ([to("GLACIER", Days=1)], {"Expiration": {"Days": 1}}, "InvalidArgument"),
        (
            [],
            {
                "NoncurrentVersionTransitions": [to("GLACIER", NoncurrentDays=2)],
                "NoncurrentVersionExpiration": {"NoncurrentDays": 1},
            },
            "InvalidArgument",
        ),
    ],
)
def test_wrong_transition_is_refused(bucket, transitions, more, code):
    with refused(400, code):
        set_rules(bucket, {"Transitions": transitions} | more)


@with_classes
@pytest.mark.parametrize(
    ("minimum", "criteria", "name", "moved"),
    [
        ("all_storage_classes_128K", {}, "GLACIER", ["large"]),
        ("all_storage_classes_128K", ANY_SIZE, "GLACIER", ["large", "small"]),
        ("varies_by_storage_class", {}, "GLACIER", ["large", "small"]),
        ("varies_by_storage_class", {}, "STANDARD_IA", ["large"]),
    ],
)
def test_preview_shows_that_small_objects_stay_by_default(server, bucket, tmp_path, minimum, criteria, name, moved):
    bucket.put("large", bytes(128 * KIB))
    bucket.put("small", bytes(128 * KIB - 1))
    rule = {"Status": "Enabled", "Filter": criteria, "Transitions": [to(name, Days=1)]}
    (file := tmp_path / "rules").write_text(
        json.dumps({"Rules": [rule], "TransitionDefaultMinimumObjectSize": minimum})
    )
    due = Caller(server).admin("lifecycle", "preview", bucket.name, "--rules", file, "--in", "3d")
    assert [(each["key"], each["action"], each["class"]) for each in due] == [
        (key, "transition", name) for key in moved
    ]


@with_classes
@pytest.mark.parametrize("name", ["GLACIER", "DEEP_ARCHIVE"])
def test_restore_is_accepted_once_and_then_shown(versioned, name):
    old = {"Key": "k", "VersionId": versioned.put("k", b"old", StorageClass=name)["VersionId"]}
    versioned.put("k", b"new", StorageClass=name)
    assert "Restore" not in versioned.head_object(**old)
    assert status(versioned.restore_object(**old, RestoreRequest={"Days": 1})) == 202
    again = {"Days": 10, "GlacierJobParameters": {"Tier": "Bulk"}}
    assert status(versioned.restore_object(**old, RestoreRequest=again)) == 200

    head = versioned.head_object(**old)
    start, date, _ = head["Restore"].rsplit('"', 2)
    until = parsedate_to_datetime(date)
    assert (start, (until - head["LastModified"]).days in (10, 11)) == ('ongoing-request="false", expiry-date=', True)
    assert versioned.get_object(**old)["Restore"] == head["Restore"]
    listed = versioned.list_object_versions(OptionalObjectAttributes=["RestoreStatus"])["Versions"]
    assert [each.get("RestoreStatus") for each in listed] == [
        None,
        {"IsRestoreInProgress": False, "RestoreExpiryDate": until},
    ]
    assert "RestoreStatus" not in versioned.list_object_versions()["Versions"][1]


@with_classes
@pytest.mark.parametrize(
    ("name", "request_", "expected"),
    [
        ("STANDARD", {"Days": 1}, (403, "InvalidObjectState")),
        ("STANDARD_IA", {"Days": 1}, (403, "InvalidObjectState")),
        ("GLACIER", {"Days": 0}, (400, "InvalidArgument")),
        ("GLACIER", {"Tier": "Bulk"}, (400, "MalformedXML")),
        ("GLACIER", {"Days": 1, "GlacierJobParameters": {"Tier": "Soon"}}, (400, "MalformedXML")),
        ("GLACIER", {"Type": "SELECT"}, (501, "NotImplemented")),
    ],
)
def test_wrong_restore_is_refused(bucket, name, request_, expected):
    bucket.put("k", StorageClass=name)
    with refused(*expected):
        bucket.restore_object(Key="k", RestoreRequest=request_)
    assert "Restore" not in bucket.head_object(Key="k")


@with_classes
def test_aws_cli_copies_an_archived_object_once_restored_and_syncs_it_only_when_forced(server, bucket, tmp_path):
    remote = f"s3://{bucket.name}"
    bucket.put("k", b"body", StorageClass="GLACIER")
    assert "GLACIER" in server.run("aws", "s3", "cp", f"{remote}/k", tmp_path / "k", succeeds=False).stderr
    bucket.restore_object(Key="k", RestoreRequest={"Days": 1})
    server.run("aws", "s3", "cp", f"{remote}/k", tmp_path / "k")
    assert "GLACIER" in server.run("aws", "s3", "sync", remote, tmp_path / "all", succeeds=False).stderr
    bucket.put("unrestored", b"body", StorageClass="GLACIER")
    server.run("aws", "s3", "sync", "--force-glacier-transfer", remote, tmp_path / "all")
    assert {(tmp_path / name).read_bytes() for name in ("k", "all/k", "all/unrestored")} == {b"body"}

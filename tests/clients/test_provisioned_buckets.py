"""The settings of `provision.buckets`, at a start and at a reload, alone and in a group of sites."""

import json

import pytest
from botocore.exceptions import ClientError

from harness.bucket import Bucket
from harness.events import delivered, key_of, queue_rule, webhook
from harness.group import Group, formed
from harness.identities import Caller, allow, policy
from harness.sdk import refused
from harness.sites import Sites, replicated
from harness.waiting import wait_until

EXPIRY = {"Rules": [{"Status": "Enabled", "Filter": {"Prefix": "tmp/"}, "Expiration": {"Days": 7}}]}
TAGS = {"TagSet": [{"Key": "team", "Value": "web"}]}
DOCUMENTS = {
    "objectLock": {"ObjectLockEnabled": "Enabled", "Rule": {"DefaultRetention": {"Mode": "GOVERNANCE", "Days": 1}}},
    "lifecycle": {"Rules": [EXPIRY["Rules"][0] | {"ID": "tmp"}]},
    "encryption": {"Rules": [{"ApplyServerSideEncryptionByDefault": {"SSEAlgorithm": "AES256"}}]},
    "policy": json.loads(policy(allow("s3:GetObject", "arn:aws:s3:::media/public/*", Principal="*"))),
    "cors": {"CORSRules": [{"AllowedOrigins": ["https://example.net"], "AllowedMethods": ["GET"]}]},
    "notifications": {"QueueConfigurations": [queue_rule("1:webhook", "s3:ObjectCreated:*") | {"Id": "new"}]},
    "tags": TAGS,
    "website": {"IndexDocument": {"Suffix": "index.html"}},
    "publicAccessBlock": {
        "BlockPublicAcls": True,
        "IgnorePublicAcls": True,
        "BlockPublicPolicy": False,
        "RestrictPublicBuckets": False,
    },
    "ownership": {"Rules": [{"ObjectOwnership": "BucketOwnerEnforced"}]},
}
READERS = {
    "objectLock": lambda it: it.get_object_lock_configuration()["ObjectLockConfiguration"],
    "lifecycle": lambda it: {"Rules": it.get_bucket_lifecycle_configuration()["Rules"]},
    "encryption": lambda it: it.get_bucket_encryption()["ServerSideEncryptionConfiguration"],
    "policy": lambda it: json.loads(it.get_bucket_policy()["Policy"]),
    "cors": lambda it: {"CORSRules": it.get_bucket_cors()["CORSRules"]},
    "notifications": lambda it: {
        "QueueConfigurations": it.get_bucket_notification_configuration()["QueueConfigurations"]
    },
    "tags": lambda it: {"TagSet": it.get_bucket_tagging()["TagSet"]},
    "website": lambda it: {"IndexDocument": it.get_bucket_website()["IndexDocument"]},
    "publicAccessBlock": lambda it: it.get_public_access_block()["PublicAccessBlockConfiguration"],
    "ownership": lambda it: it.get_bucket_ownership_controls()["OwnershipControls"],
}


def media(**settings):
    return {"provision": {"buckets": {"media": settings}}}


def to(target, bucket="media"):
    destination = {"Bucket": f"arn:stowd:replication::{target}:{bucket}"}
    return {"Role": "", "Rules": [{"Status": "Enabled", "Filter": {}, "Destination": destination}]}


@pytest.mark.parametrize("moment", ["start", "reload"])
def test_every_setting_reads_back_through_s3_and_takes_effect(launch, moment):
    config = media(**DOCUMENTS, quota={"bytes": "1MiB", "objects": 1})
    with webhook() as hook:
        targets = {"notify": {"webhook": {"1": {"enable": True, "endpoint": hook.url}}}}
        server = launch(config=targets | (config if moment == "start" else media()))
        if moment == "reload":
            keys = {f"provision.buckets.media.{key}" for key in [*DOCUMENTS, "quota", "versioning"]}
            assert set(server.reload(**config)["applied"]) == keys
        bucket = Bucket(server, "media")
        assert {key: read(bucket) for key, read in READERS.items()} == DOCUMENTS
        written = bucket.put("tmp/key", b"body")
        assert (written["ServerSideEncryption"], 'rule-id="tmp"' in written["Expiration"]) == ("AES256", True)
        with refused(403, "AccessDenied"):
            bucket.delete_object(Key="tmp/key", VersionId=written["VersionId"])
        with pytest.raises(ClientError, match="QuotaExceeded"):
            bucket.put("more")
        assert Caller(server).admin("quota", "show", "media")["quotaBytes"] == 1 << 20
        delivered(server)
        assert [key_of(record) for record in hook.records()] == ["tmp/key"]
        assert server.reload()["applied"] == []


def test_the_config_decides_what_it_names_and_leaves_the_rest(launch):
    server = launch(config=media(lifecycle=EXPIRY, tags=TAGS, region="eu-west-1"))
    bucket = Bucket(server, "media")
    assert bucket.get_bucket_location()["LocationConstraint"] == "eu-west-1"
    bucket.put("key", b"body")
    rules = READERS["lifecycle"](bucket)
    bucket.delete_bucket_tagging()
    bucket.put_bucket_cors(CORSConfiguration=DOCUMENTS["cors"])
    server.restart()
    assert [READERS[key](bucket) for key in ("lifecycle", "tags", "cors")] == [rules, TAGS, DOCUMENTS["cors"]]

    report = server.reload(**media(tags={}, cors={}, region="eu-west-1"))
    assert report["applied"] == ["provision.buckets.media.cors", "provision.buckets.media.tags"]
    assert "provision.buckets.media.lifecycle: no longer in the config" in report["warnings"][0]
    assert READERS["lifecycle"](bucket) == rules
    with refused(404, "NoSuchTagSet"):
        bucket.get_bucket_tagging()
    assert server.reload(provision=None)["applied"] == []
    assert bucket.read("key") == b"body"


def test_a_bucket_of_another_account_is_left_alone(launch):
    server = launch(config={"region": "us-east-1"})
    bucket = Bucket(server, "media", Caller(server).new_account().s3)
    bucket.create_bucket()
    report = server.reload(**media(lifecycle=EXPIRY))
    assert report["applied"] == []
    assert "provision.buckets.media: not applied, since the bucket is another account's" in report["warnings"]
    with refused(404, "NoSuchLifecycleConfiguration"):
        bucket.get_bucket_lifecycle_configuration()


def test_replication_starts_before_its_target_and_catches_up(launch):
    with Sites(launch, "near", "far") as sites:
        near = Bucket(sites.start("near", media(replication=to("far"))), "media")
        near.put("key", b"body")
        far = Bucket(sites.start("far", media(versioning=True)), "media")
        replicated(near)
        assert far.read("key") == b"body"
        assert near.server.reload()["applied"] == []

        error = near.server.refused_reload(**media(replication=to("nowhere")))
        assert "provision.buckets.media.replication: nowhere is no remote target" in error
        report = near.server.reload(**media(replication=to("far", "later")))
        assert "provision.buckets.media.replication: saved, but far has no bucket later" in report["warnings"]
        near.put("next", b"more")
        far.server.reload(provision={"buckets": {"later": {"versioning": True}}})
        replicated(near)
        assert Bucket(far.server, "later").read("next") == b"more"


@pytest.mark.parametrize("order", [("paris", "lyon", "tokyo"), ("tokyo", "lyon", "paris")])
def test_sites_with_one_config_end_up_with_one_bucket(launch, order):
    config = media(lifecycle=EXPIRY, objectLock=True, replication=to("tokyo"))
    config["provision"]["buckets"]["eastern"] = {"region": "ap-northeast-1", "tags": TAGS}
    with Group(launch, "paris", "lyon", "tokyo") as group:
        for name in order:
            group.join(name, config)
        group.settle()
        home = group.at("paris", "media")
        home.put("key", b"body")
        replicated(home)
        assert home.get_bucket_replication()["ReplicationConfiguration"]["Rules"][0]["ID"] == "config-1"
        assert group.at("lyon", "eastern").get_bucket_location()["LocationConstraint"] == "ap-northeast-1"
        for name in order:
            assert group[name].reload()["applied"] == []
        group.isolate("tokyo")
        assert group.at("tokyo", "media").read("key") == b"body"


def test_a_site_that_joins_later_takes_the_bucket_with_what_it_has_gained(launch):
    with Group(launch, "paris", "lyon") as group:
        group.join("paris", media(lifecycle=EXPIRY))
        group.at("paris", "media").put_bucket_tagging(Tagging=TAGS)
        group.join("lyon", media(lifecycle=EXPIRY))
        group.settle()
        assert READERS["tags"](group.at("lyon", "media")) == TAGS


def test_only_its_home_changes_a_bucket(launch):
    with formed(launch, "paris", "lyon") as group:
        assert group["lyon"].reload(**media())["applied"] == ["provision.buckets.media"]
        assert group.names_at("paris") == ["media"]
        report = group["paris"].reload(**media(tags=TAGS))
        assert report["applied"] == []
        assert any("the bucket's home is the site lyon" in warning for warning in report["warnings"])
        assert group["lyon"].reload(**media(tags=TAGS))["applied"] == ["provision.buckets.media.tags"]
        assert READERS["tags"](group.at("paris", "media")) == TAGS


def test_replication_at_another_site_waits_for_the_primary(launch):
    with Group(launch, "paris", "lyon") as group:
        bucket = Bucket(group.join("lyon", media(replication=to("paris"))), "media")
        assert "replication: waits until the primary has been reached" in bucket.server.log()
        group.join("paris")
        wait_until(lambda: Caller(bucket.server).admin("replication", "status"), "the rules are applied")
        group.settle()
        bucket.put("key", b"body")
        replicated(bucket)


def test_a_lock_that_a_client_has_set_does_not_stop_the_next_start(launch):
    bucket = Bucket(launch(config={"provision": {"buckets": {"media": {"versioning": False}}}}), "media")
    bucket.set_versioning("Enabled")
    bucket.put_object_lock_configuration(ObjectLockConfiguration={"ObjectLockEnabled": "Enabled"})
    bucket.server.restart()
    assert bucket.get_bucket_versioning()["Status"] == "Enabled"
    assert "not applied: provision.buckets.media" in bucket.server.log()

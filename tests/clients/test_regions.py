import pytest

from harness import sdk, wire
from harness.bucket import Bucket, fresh_name
from harness.sdk import headers, refused

HOME = "eu-central-1"


def create_in(bucket, region):
    return bucket.create_bucket(CreateBucketConfiguration={"LocationConstraint": region})


@pytest.fixture
def regional(launch):
    """A bucket on a server that has a region, through a client that signs for it."""
    server = launch(config={"region": HOME})
    bucket = Bucket(server, fresh_name(), sdk.client(server, region=HOME))
    bucket.create_bucket()
    return bucket


def test_default_region_has_no_location_constraint(bucket):
    assert bucket.get_bucket_location()["LocationConstraint"] is None
    assert bucket.head_bucket()["BucketRegion"] == "us-east-1"


def test_server_without_a_region_accepts_and_remembers_any(server):
    bucket = Bucket(server, fresh_name(), sdk.client(server, region="ap-south-1"))
    create_in(bucket, "moon-base-2")
    assert bucket.get_bucket_location()["LocationConstraint"] == "moon-base-2"
    assert bucket.head_bucket()["BucketRegion"] == "moon-base-2"
    assert wire.send_signed(server, "PUT", f"/{bucket.name}/k", region="anywhere").status == 200
    listed = server.s3.list_buckets(BucketRegion="moon-base-2")["Buckets"]
    assert [(entry["Name"], entry["BucketRegion"]) for entry in listed] == [(bucket.name, "moon-base-2")]


def test_bucket_without_a_constraint_is_in_the_servers_region(regional):
    assert regional.get_bucket_location()["LocationConstraint"] == HOME
    assert regional.head_bucket()["BucketRegion"] == HOME


def test_constraint_must_be_a_region_that_is_served(regional):
    other = Bucket(regional.server, fresh_name(), regional.s3)
    with refused(400):
        create_in(other, "ap-south-1")
    assert headers(create_in(other, HOME))["location"]


def test_creating_a_bucket_again_conflicts_outside_us_east_1(regional):
    with refused(409, "BucketAlreadyOwnedByYou"):
        create_in(regional, HOME)


def test_wrong_region_error_names_the_right_one(regional):
    get, head = (wire.send_signed(regional.server, method, f"/{regional.name}/k") for method in ("GET", "HEAD"))
    assert (get.error(), get.field("Region")) == ((400, "AuthorizationHeaderMalformed"), HOME)
    assert head.status == 400
    assert get.headers["x-amz-bucket-region"] == head.headers["x-amz-bucket-region"] == HOME


def test_finding_buckets_works_from_any_region(regional):
    assert wire.send_signed(regional.server, "GET", "/").field("Name") == regional.name
    assert HOME.encode() in wire.send_signed(regional.server, "GET", f"/{regional.name}?location").body


def test_boto3_recovers_from_the_wrong_region(regional):
    def lost():
        return regional.through(sdk.client(regional.server, region="us-east-1"))

    lost().put("k", b"body")
    assert lost().head_object(Key="k")["ContentLength"] == 4
    assert lost().read("k") == b"body"

"""A feature that is not built is refused by name, so that no client believes that it is in force."""

import re

import pytest

from harness import wire
from harness.content import checksum
from harness.sdk import refused

SETTINGS = {
    "put_bucket_logging": ({"BucketLoggingStatus": {}}, "logging"),
}

NONE_SET_ERRORS = {
    "get_bucket_policy": "NoSuchBucketPolicy",
    "get_bucket_lifecycle_configuration": "NoSuchLifecycleConfiguration",
    "get_bucket_encryption": "ServerSideEncryptionConfigurationNotFoundError",
    "get_bucket_cors": "NoSuchCORSConfiguration",
    "get_bucket_website": "NoSuchWebsiteConfiguration",
    "get_bucket_replication": "ReplicationConfigurationNotFoundError",
    "get_bucket_ownership_controls": "OwnershipControlsNotFoundError",
    "get_bucket_tagging": "NoSuchTagSet",
    "get_public_access_block": "NoSuchPublicAccessBlockConfiguration",
    "get_object_lock_configuration": "ObjectLockConfigurationNotFoundError",
}
NONE_SET_DOCUMENTS = {
    "get_bucket_notification_configuration": {},
    "get_bucket_logging": {},
    "get_bucket_accelerate_configuration": {},
    "get_bucket_request_payment": {"Payer": "BucketOwner"},
}


def assert_refused_by_name(name, call, **arguments):
    with refused(501, "NotImplemented") as response:
        call(**arguments)
    assert re.search(name, response["Error"]["Message"], re.IGNORECASE)


@pytest.fixture(params=["put_object", "copy_object", "create_multipart_upload"])
def write(request, bucket):
    """Starts each kind of write, and afterwards checks that it left nothing."""
    bucket.put("source")
    source = {"CopySource": bucket.source("source")} if request.param == "copy_object" else {}
    yield lambda **options: getattr(bucket, request.param)(Key="k", **source, **options)
    assert (bucket.names(), bucket.uploads()) == (["source"], [])


def test_write_with_an_unbuilt_checksum_is_refused(write):
    assert_refused_by_name("sha.?512", write, ChecksumAlgorithm="SHA512")


def test_unbuilt_checksum_header_is_not_ignored(bucket):
    assert_refused_by_name("sha.?512", bucket.put_object, Key="k", ChecksumSHA512=checksum("SHA512", b"other"))


@pytest.mark.parametrize("name", ["STANDARD_IA", "GLACIER", "NO_SUCH_CLASS"])
def test_unmapped_storage_class_is_invalid(write, name):
    with refused(400, "InvalidStorageClass"):
        write(StorageClass=name)


def test_append_is_not_taken_for_an_overwrite(bucket):
    bucket.put("k", b"old")
    assert_refused_by_name("offset|append", bucket.put_object, Key="k", Body=b"more", WriteOffsetBytes=3)
    assert bucket.read("k") == b"old"


@pytest.mark.parametrize("operation", SETTINGS)
def test_unbuilt_setting_is_refused(bucket, operation):
    bucket.put("k", b"old")
    arguments, name = SETTINGS[operation]
    assert_refused_by_name(name, getattr(bucket, operation), **arguments)
    assert bucket.read("k") == b"old"


@pytest.mark.parametrize("operation", NONE_SET_ERRORS)
def test_unset_setting_has_awss_own_404(bucket, operation):
    with refused(404, NONE_SET_ERRORS[operation]):
        getattr(bucket, operation)()


@pytest.mark.parametrize("operation", NONE_SET_DOCUMENTS)
def test_unset_setting_has_awss_default_document(bucket, operation):
    response = getattr(bucket, operation)()
    del response["ResponseMetadata"]
    assert response == NONE_SET_DOCUMENTS[operation]


@pytest.mark.parametrize("method", ["PUT", "DELETE"])
def test_unknown_subresource_is_never_taken_for_the_object(server, bucket, method):
    bucket.put("k", b"old")
    assert wire.send_signed(server, method, f"/{bucket.name}/k?unknown-subresource").error() == (501, "NotImplemented")
    assert bucket.read("k") == b"old"

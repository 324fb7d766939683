"""A store with every kind of record that one site keeps, and a description of all that a client can see of it."""

import base64
import json
from datetime import datetime, timezone

from botocore.exceptions import ClientError

from harness.bucket import Bucket
from harness.content import KIB, MIN_PART, etag, noise
from harness.events import notify, queue_rule
from harness.identities import Caller, allow, policy, trusting

SECRET_KEY = "the-showcase-has-no-secret"
BLOB = 65 * KIB
FAR = datetime(2099, 1, 1, tzinfo=timezone.utc)
CUSTOMER_KEY = {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": "k" * 32}
PLAIN = {
    "uploads": {"expireAfter": "3650d"},
    "sse": {"customerKeysOverHttp": True},
    "kms": {"keys": {"named": base64.b64encode(bytes(32)).decode()}},
}
SETTINGS = ("versioning", "tagging", "acl", "policy", "cors", "website", "encryption", "lifecycle_configuration")
SETTINGS += ("notification_configuration", "replication", "ownership_controls")


def full_config(url):
    """With a pool of drives beside the config, and targets at `url`, which must refuse everything with a 503."""
    return PLAIN | {
        "pools": {"drives": {"drives": ["d{1...3}"]}},
        "storageclass": {"classes": {"STANDARD_IA": {"pool": "drives"}}},
        "compress": {"enabled": True, "extensions": [".txt"], "mime-types": ["text/plain"]},
        "notify": {"webhook": {"1": {"enable": True, "endpoint": url}}},
        "remoteTargets": {"far": {"endpoint": url, "accessKey": "unused", "secretKey": "unused-secret"}},
    }


def fill_objects(server):
    bucket = Bucket.create(server, "objects")
    for size in (0, 100, BLOB):
        bucket.put(f"plain/{size} é", noise(size), Metadata={"a": "b"}, Tagging="c=d", ChecksumAlgorithm="SHA256")
        bucket.put(f"s3/{size}", noise(size), ServerSideEncryption="AES256", ACL="public-read")
    bucket.put("kms", b"kms", ServerSideEncryption="aws:kms", SSEKMSKeyId="named")
    bucket.put("customer", b"customer", **CUSTOMER_KEY)
    bucket.put("long.txt", b"text " * BLOB, ContentType="text/plain")
    bucket.copy(f"plain/{BLOB} é", "copy")
    bucket.put_in_parts("parts", [bytes(MIN_PART), b"end"], ChecksumAlgorithm="CRC32")
    bucket.begin("unfinished").send(1, b"part")
    bucket.put_bucket_tagging(Tagging={"TagSet": [{"Key": "e", "Value": "f"}]})
    bucket.put_bucket_policy(Policy=policy(allow("s3:GetObject", "arn:aws:s3:::objects/copy", Principal="*")))
    bucket.put_bucket_cors(CORSConfiguration={"CORSRules": [{"AllowedOrigins": ["*"], "AllowedMethods": ["GET"]}]})
    bucket.put_bucket_website(WebsiteConfiguration={"IndexDocument": {"Suffix": "index.html"}})
    bucket.put_bucket_ownership_controls(OwnershipControls={"Rules": [{"ObjectOwnership": "ObjectWriter"}]})
    return bucket


def fill_versions(server):
    bucket = Bucket.create(server, "versions")
    bucket.put("key", b"the null version")
    bucket.set_versioning("Enabled")
    bucket.put_object_lock_configuration(ObjectLockConfiguration={"ObjectLockEnabled": "Enabled"})
    rule = {"ID": "far", "Status": "Enabled", "Filter": {}, "Expiration": {"Date": FAR}}
    bucket.put_bucket_lifecycle_configuration(LifecycleConfiguration={"Rules": [rule]})
    by_default = {"ApplyServerSideEncryptionByDefault": {"SSEAlgorithm": "AES256"}}
    bucket.put_bucket_encryption(ServerSideEncryptionConfiguration={"Rules": [by_default]})
    bucket.put("key", b"locked", ObjectLockMode="COMPLIANCE", ObjectLockRetainUntilDate=FAR)
    bucket.put("key", b"held", ObjectLockLegalHoldStatus="ON")
    bucket.delete_object(Key="key")
    return bucket


def fill(server, *, is_full):
    """Returns a user, who may read everything."""
    root, objects, versions = Caller(server), fill_objects(server), fill_versions(server)
    user = root.new_user(allow("s3:Get*"), name="ann")
    root.iam.create_group(GroupName="team")
    root.iam.add_user_to_group(GroupName="team", UserName="ann")
    managed = root.iam.create_policy(PolicyName="lists", PolicyDocument=policy(allow("s3:List*")))
    root.iam.attach_group_policy(GroupName="team", PolicyArn=managed["Policy"]["Arn"])
    root.new_role(trusting("*"), allow("s3:*"))
    root.new_account()
    root.admin("quota", "set", "objects", "--objects", "1000")
    if is_full:
        notify(versions, queue_rule("1:webhook"))
        rule = {"Status": "Enabled", "Priority": 1, "Filter": {}, "DeleteMarkerReplication": {"Status": "Enabled"}}
        rule["Destination"] = {"Bucket": "arn:stowd:replication::far:versions"}
        versions.put_bucket_replication(ReplicationConfiguration={"Role": "", "Rules": [rule]})
        versions.put("owed", b"to a webhook and to a target")
        versions.delete_object(Key="gone", VersionId=versions.put("gone")["VersionId"])
        objects.put("striped", noise(BLOB), StorageClass="STANDARD_IA")
    root.admin("scrub", "--wait")
    return user


def _answer(call, **arguments):
    try:
        answer = call(**arguments)
    except ClientError as error:
        return error.response["Error"]["Code"]
    del answer["ResponseMetadata"]
    return answer | ({"Body": etag(answer["Body"].read())} if "Body" in answer else {})


def _describe_bucket(bucket):
    seen = {setting: _answer(getattr(bucket, f"get_bucket_{setting}")) for setting in SETTINGS}
    seen |= {"lock": _answer(bucket.get_object_lock_configuration), "versions": _answer(bucket.list_object_versions)}
    for version in seen["versions"].get("Versions", []):
        names = {"Key": version["Key"], "VersionId": version["VersionId"]}
        key = CUSTOMER_KEY if version["Key"] == "customer" else {}
        version["object"] = _answer(bucket.get_object, **names, **key, ChecksumMode="ENABLED")
        assert "Body" in version["object"], version
        version["tags"] = _answer(bucket.get_object_tagging, **names)
        version["acl"] = _answer(bucket.get_object_acl, **names)
    seen["uploads"] = [_answer(bucket.list_parts, Key=it["Key"], UploadId=it["UploadId"]) for it in bucket.uploads()]
    return seen


def describe(server):
    root = Caller(server)
    seen = {it["Name"]: _describe_bucket(Bucket(server, it["Name"])) for it in server.s3.list_buckets()["Buckets"]}
    seen |= {kind: root.admin(kind, "list") for kind in ("account", "user", "group", "role", "key", "quota")}
    seen["owed events"] = [target["backlog"] for target in root.admin("events")]
    return json.loads(json.dumps(seen, default=str))

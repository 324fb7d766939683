"""Replication to a real MinIO and a real SeaweedFS, which number and order versions by themselves."""

import base64
import contextlib
import json
import secrets
import uuid
from datetime import UTC, datetime, timedelta

import pytest

from harness.adoption import imported
from harness.bucket import Bucket, fresh_name
from harness.content import KIB, MIB, MIN_PART, TWO_PARTS, multipart_etag, noise
from harness.identities import Caller
from harness.sites import Relay, link_status, replicate, replicated
from harness.stores import Minio, Seaweed
from harness.waiting import wait_until

TOMORROW = datetime.now(UTC).replace(microsecond=0) + timedelta(days=1)


class LossyRelay(Relay):
    """Over plain HTTP, it hangs up in place of the answer to the first request that starts with each of `doomed`."""

    def __init__(self):
        self.doomed, self._deaf = [], set()
        super().__init__()

    def _carries(self, data, source, sink):
        if self.doomed and data.startswith(self.doomed[0]):
            self.doomed.pop(0)
            self._deaf.add(source)
        return sink not in self._deaf


def running(store):
    try:
        store.start()
        # One for all tests, since SeaweedFS has room for few.
        store.copies = Bucket(store, "copies")
        store.copies.create_bucket(ObjectLockEnabledForBucket=True)
        yield store
    finally:
        store.kill()


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    store = Minio(tmp_path_factory.mktemp("minio"))
    store.environment["MINIO_KMS_SECRET_KEY"] = f"theirs:{base64.b64encode(secrets.token_bytes(32)).decode()}"
    yield from running(store)


@pytest.fixture(scope="module", autouse=True)
def seaweed(tmp_path_factory):
    """Starts first and is used last, because it makes large writes wait during its first 15 seconds."""
    yield from running(Seaweed(tmp_path_factory.mktemp("seaweed")))


@pytest.fixture(scope="module", params=["minio", "seaweed"])
def store(request):
    return request.getfixturevalue(request.param)


class Pair:
    """A bucket of a new server, and the store's bucket behind a relay. `key` is one that no other test has."""

    def __init__(self, launch, store, relay):
        self.relay, self.there, self.key = relay, store.copies, secrets.token_hex(4)
        relay.server = store
        far = {"accessKey": store.access_key, "secretKey": store.secret_key, "caFile": store.ca_bundle}
        far["endpoint"] = relay.url.replace("http", store.url.partition(":")[0])
        self.server = launch(config={"remoteTargets": {"far": far}, "sse": {"customerKeysOverHttp": True}})
        self.here = Bucket(self.server, fresh_name())
        self.here.create_bucket(ObjectLockEnabledForBucket=True)

    def link(self, *flags):
        replicate(self.here, f"far:{self.there.name}", *flags)

    def set_rule(self, **destination):
        destination["Bucket"] = f"arn:stowd:replication::far:{self.there.name}"
        rule = {"Status": "Enabled", "Prefix": "", "Destination": destination}
        self.here.put_bucket_replication(ReplicationConfiguration={"Role": "", "Rules": [rule]})

    def versions(self):
        """The ids of the key's objects at the target, oldest first."""
        listed = self.there.list_object_versions(Prefix=self.key).get("Versions", [])
        return [entry["VersionId"] for entry in reversed(listed) if entry["Key"] == self.key]

    def bodies(self):
        replicated(self.here)
        return [self.there.read(self.key, VersionId=each) for each in self.versions()]

    def markers(self):
        return self.there.list_object_versions(Prefix=self.key).get("DeleteMarkers", [])

    def uploads(self):
        return self.there.list_multipart_uploads(Prefix=self.key).get("Uploads", [])

    def failed(self):
        return Caller(self.server).admin("replication", "failed", self.here.name)

    def differences(self, *flags, succeeds=True):
        done = Caller(self.server).command("replication", "verify", self.here.name, "--json", *flags, succeeds=succeeds)
        return sorted((it["key"], it["difference"]) for it in json.loads(done.stdout) if self.key in it["key"])


@pytest.fixture
def pair(launch, store):
    with contextlib.closing(LossyRelay()) as relay:
        yield Pair(launch, store, relay)


def only(name):
    return pytest.mark.parametrize("store", [name], indirect=True)


def tagging(**tags):
    return {"TagSet": [{"Key": key, "Value": value} for key, value in tags.items()]}


def test_object_keeps_its_parts_metadata_tags_and_locks(pair):
    pair.set_rule(StorageClass="REDUCED_REDUNDANCY")
    kept = {"ContentType": "text/x-odd", "CacheControl": "no-cache", "Metadata": {"note": "two  words"}}
    kept |= {"ObjectLockMode": "GOVERNANCE", "ObjectLockRetainUntilDate": TOMORROW, "ObjectLockLegalHoldStatus": "ON"}
    pair.here.put(f"{pair.key}/empty", b"", Tagging="a=b%20c", **kept)
    pair.here.put_in_parts(f"{pair.key}/parts", TWO_PARTS, Tagging="a=b%20c", **kept)
    replicated(pair.here)
    for key, body in {f"{pair.key}/empty": b"", f"{pair.key}/parts": b"".join(TWO_PARTS)}.items():
        copy = pair.there.get_object(Key=key)
        assert (copy["Body"].read(), copy["ETag"]) == (body, pair.here.head_object(Key=key)["ETag"])
        assert {name: copy.get(name) for name in kept} == kept
        assert pair.there.get_object_tagging(Key=key)["TagSet"] == tagging(a="b c")["TagSet"]
    assert pair.there.head_object(Key=f"{pair.key}/empty")["StorageClass"] == "REDUCED_REDUNDANCY"
    assert pair.differences() == []


def test_changes_markers_and_deletes_reach_the_right_version(pair):
    pair.link("--deletes")
    here, there, key = pair.here, pair.there, pair.key
    ids = [here.put(key, body, Tagging="n=old")["VersionId"] for body in (b"1", b"2", b"3")]
    marker = here.delete_object(Key=key)["VersionId"]
    assert pair.bodies() == [b"1", b"2", b"3"]
    there.assert_absent(key)

    ours, theirs = {"Key": key, "VersionId": ids[0]}, {"Key": key, "VersionId": pair.versions()[0]}
    here.put_object_tagging(**ours, Tagging=tagging(n="new"))
    here.put_object_retention(**ours, Retention={"Mode": "GOVERNANCE", "RetainUntilDate": TOMORROW})
    here.put_object_legal_hold(**ours, LegalHold={"Status": "ON"})
    here.delete_object_tagging(Key=key, VersionId=ids[1])
    here.delete_object(Key=key, VersionId=marker)
    here.delete_object(Key=key, VersionId=ids[2])
    assert pair.bodies() == [b"1", b"2"]
    assert (there.read(key), there.get_object_tagging(Key=key)["TagSet"]) == (b"2", [])
    assert there.get_object_tagging(**theirs)["TagSet"] == tagging(n="new")["TagSet"]
    locked = there.head_object(**theirs)
    assert (locked["ObjectLockRetainUntilDate"], locked["ObjectLockLegalHoldStatus"]) == (TOMORROW, "ON")

    pair.relay.cut()
    here.put_object_legal_hold(**ours, LegalHold={"Status": "OFF"})
    here.delete_object(**ours, BypassGovernanceRetention=True)
    pair.relay.heal()
    assert pair.bodies() == [b"2"]


def test_awkward_key_arrives_as_it_is_or_is_set_aside(pair):
    pair.link()
    kept = [f"{pair.key}/{name}" for name in ("b", "a b+c%2F&?#é", " spaces ", "line\nbreak", "folder/")]
    changed = [f"{pair.key}/a/../b", f"{pair.key}//b", f"/{pair.key}/b"]
    for key in kept + changed:
        pair.here.put(key, b"" if key.endswith("/") else key.encode())
    wait_until(lambda: {it["key"] for it in pair.failed()} == set(changed), "those are set aside")
    wait_until(lambda: (link := link_status(pair.here)[0])["backlog"] == link["setAside"], "the others arrive")
    assert [pair.there.read(key) for key in kept] == [pair.here.read(key) for key in kept]


def test_existing_versions_end_up_below_a_newer_one_and_are_not_sent_twice(pair):
    for body in (b"1", noise(300 * KIB)):
        pair.here.put(pair.key, body)
    pair.set_rule()
    pair.here.put(pair.key, b"3")
    assert pair.bodies() == [b"3"]
    pair.link()
    assert pair.bodies() == [b"1", noise(300 * KIB), b"3"]

    before = pair.versions()
    pair.here.delete_bucket_replication()
    pair.server.restart()
    pair.link()
    replicated(pair.here)
    assert (pair.versions(), pair.there.read(pair.key)) == (before, b"3")


def test_verify_finds_what_was_changed_there_and_repairs_it(pair):
    pair.link()
    keys = [f"{pair.key}/{name}" for name in ("covered", "intact", "lost", "tagged")]
    for key in keys:
        pair.here.put(key, b"ours", Tagging="a=b")
    replicated(pair.here)
    pair.there.put(keys[0], b"theirs")
    pair.there.delete_object(Key=keys[2], VersionId=pair.there.head_object(Key=keys[2])["VersionId"])
    pair.there.put_object_tagging(Key=keys[3], Tagging=tagging(a="c"))
    stranger = (keys[0], "only there")
    found = [(keys[0], "different"), stranger, (keys[2], "missing"), (keys[3], "different")]
    assert pair.differences(succeeds=False) == found
    pair.differences("--apply")
    replicated(pair.here)
    assert (pair.differences(), [pair.there.read(key) for key in keys]) == ([stranger], [b"ours"] * 4)


def test_large_object_resumes_at_its_last_part_and_leaves_no_upload(pair):
    pair.link()
    parts = [noise(MIN_PART, 1), noise(MIN_PART, 2), b"end"]
    pair.relay.budget = 6 * MIB
    pair.here.put_in_parts(pair.key, parts)
    wait_until(lambda: pair.relay.is_cut, "the relay cuts the second part")
    pair.server.restart()
    pair.here.put_object_tagging(Key=pair.key, Tagging=tagging(set="meanwhile"))
    pair.relay.heal()
    assert pair.bodies() == [b"".join(parts)]
    assert pair.there.head_object(Key=pair.key)["ETag"] == multipart_etag(parts)
    assert pair.there.get_object_tagging(Key=pair.key)["TagSet"] == tagging(set="meanwhile")["TagSet"]
    assert pair.relay.carried < 12 * MIB

    pair.relay.budget = pair.relay.carried + MIB
    doomed = pair.here.put_in_parts(pair.key, TWO_PARTS)["VersionId"]
    wait_until(lambda: pair.relay.is_cut, "the relay cuts the first part")
    pair.here.delete_object(Key=pair.key, VersionId=doomed)
    pair.relay.heal()
    assert (len(pair.bodies()), pair.uploads()) == (1, [])


@only("minio")
def test_version_that_is_imported_again_before_its_deletion_travels_gets_its_new_tags(pair):
    pair.link("--deletes")
    version = str(uuid.uuid4())
    imported(pair.here, "PUT", pair.key, version, b"1", x_amz_tagging="n=old")
    assert pair.bodies() == [b"1"]
    pair.relay.cut()
    pair.here.delete_object(Key=pair.key, VersionId=version)
    imported(pair.here, "PUT", pair.key, version, b"1", x_amz_tagging="n=new")
    pair.relay.heal()
    assert pair.bodies() == [b"1"]
    assert pair.there.get_object_tagging(Key=pair.key)["TagSet"] == tagging(n="new")["TagSet"]


@only("seaweed")
def test_lost_answers_leave_no_second_version(pair):
    pair.link()
    requests = [("PUT", " "), ("POST", "?uploads"), ("POST", "?uploadId"), ("DELETE", " ")]
    pair.relay.doomed += [f"{method} /copies/{pair.key}{rest}".encode() for method, rest in requests]
    pair.here.put(pair.key, b"whole")
    pair.here.put_in_parts(pair.key, [b"one part"])
    pair.here.delete_object(Key=pair.key)
    assert pair.bodies() == [b"whole", b"one part"]
    assert (pair.relay.doomed, len(pair.markers()), pair.uploads()) == ([], 1, [])


@only("minio")
def test_encrypted_object_is_encrypted_there_and_one_with_a_customers_key_holds_up_nothing(pair):
    pair.set_rule(EncryptionConfiguration={"ReplicaKmsKeyID": "theirs"})
    pair.here.put(f"{pair.key}/s3", b"plain", ServerSideEncryption="AES256")
    pair.here.put_in_parts(f"{pair.key}/kms", TWO_PARTS, ServerSideEncryption="aws:kms")
    replicated(pair.here)
    copies = [pair.there.get_object(Key=f"{pair.key}/{name}") for name in ("s3", "kms")]
    found = [(copy["ServerSideEncryption"], copy["Body"].read()) for copy in copies]
    assert found == [("AES256", b"plain"), ("aws:kms", b"".join(TWO_PARTS))]
    assert pair.differences() == []

    pair.here.put(pair.key, b"hidden", SSECustomerAlgorithm="AES256", SSECustomerKey="k" * 32)
    pair.here.put(pair.key, b"later")
    wait_until(pair.versions, "the later version arrives")
    assert pair.there.read(pair.key) == b"later"
    assert "SSE-C" in json.dumps(wait_until(pair.failed, "the first is set aside"))


@only("minio")
def test_target_that_comes_back_empty_is_filled_again(pair):
    pair.link()
    for body in (b"1", b"2"):
        pair.here.put(pair.key, body)
    replicated(pair.here)
    pair.relay.cut()
    for each in pair.versions():
        pair.there.delete_object(Key=pair.key, VersionId=each)
    pair.relay.heal()
    wait_until(pair.versions, "the loss is noticed")
    assert pair.bodies() == [b"1", b"2"]


@only("minio")
def test_added_target_waits_for_the_vault_that_holds_its_key(launch, store, vault):
    vault.post("transit/keys/targets")
    auth = {"type": "approle", "approle": vault.approle(["transit/*"])}
    block = {"endpoint": vault.url, "caFile": vault.certificate.ca, "auth": auth, "key-id": {"name": "targets"}}
    server = launch(config={"kms": {"vault": block}})
    (server.folder / "secret").write_text(store.secret_key)
    flags = ["--access-key", store.access_key, "--secret-file", server.folder / "secret", "--ca-file", store.ca_bundle]
    Caller(server).admin("target", "add", "far", "--endpoint", store.url, *flags, "--bucket", "copies", "--lock")
    here, key = Bucket.create(server), secrets.token_hex(4)
    replicate(here, "far:copies")

    vault.post("sys/seal")
    server.restart()
    here.put(key, b"body")
    assert "secret key cannot be opened" in Caller(server).command("target", "test", "far", succeeds=False).stderr
    vault.unseal()
    replicated(here)
    assert store.copies.read(key) == b"body"

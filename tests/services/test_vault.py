"""Master keys in a real Vault's transit engine, reached over TLS with an AppRole."""

import contextlib
import secrets
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.bucket import Bucket
from harness.content import MIB
from harness.sdk import refused
from harness.waiting import wait_until

SSE = {"ServerSideEncryption": "AES256"}
MARKER = b"plain-text-marker-48213"


@pytest.fixture
def key(vault):
    name = f"key-{secrets.token_hex(4)}"
    vault.post(f"transit/keys/{name}")
    return name


def vault_block(vault, key, **role):
    approle = vault.approle([f"transit/encrypt/{key}*", f"transit/decrypt/{key}*"], **role)
    auth = {"type": "approle", "approle": approle}
    return {"endpoint": vault.url, "caFile": vault.certificate.ca, "auth": auth, "key-id": {"name": key}}


def bucket_on(launch, block, **settings):
    return Bucket.create(launch(config={"kms": {"vault": block}}, **settings))


def files_with(server, text):
    return [path for path in server.data.rglob("*") if path.is_file() and text in path.read_bytes()]


@contextlib.contextmanager
def killed(vault):
    vault.kill()
    try:
        yield
    finally:
        vault.start()


@contextlib.contextmanager
def sealed(vault):
    vault.post("sys/seal")
    try:
        yield
    finally:
        vault.unseal()


@pytest.mark.parametrize("outage", [killed, sealed])
def test_outage_fails_clearly_stores_no_plain_text_and_ends_without_a_restart(launch, vault, key, outage):
    block = vault_block(vault, key)
    bucket = bucket_on(launch, block)
    bucket.put("before", MARKER, **SSE)
    bucket.put("open", b"needs no key")
    upload = bucket.begin("parts", **SSE)
    rule = {"ApplyServerSideEncryptionByDefault": {"SSEAlgorithm": "aws:kms"}}
    bucket.put_bucket_encryption(ServerSideEncryptionConfiguration={"Rules": [rule]})
    large = MARKER * (MIB // len(MARKER))

    with outage(vault):
        for attempt in [
            lambda: bucket.read("before"),
            lambda: bucket.put("small", MARKER, **SSE),
            lambda: bucket.put("large-by-default", large),
            lambda: bucket.copy("open", "copy"),
            lambda: upload.send(1, large),
        ]:
            with refused(503) as response:
                attempt()
            assert "Vault" in response["Error"]["Message"]
        assert bucket.read("open") == b"needs no key"
        assert bucket.names() == ["before", "open"]

    assert bucket.read("before") == MARKER
    upload.send(1, large)
    upload.complete()
    assert bucket.read("parts") == large
    assert files_with(bucket.server, b"needs no key")
    assert not files_with(bucket.server, MARKER)
    assert block["auth"]["approle"]["secret"] not in bucket.server.log()


def test_server_starts_while_vault_is_down_and_makes_no_key_of_its_own(launch, vault, key):
    block = vault_block(vault, key)
    with killed(vault):
        bucket = bucket_on(launch, block)
        with refused(503):
            bucket.put("a", MARKER, **SSE)
    assert bucket.put("a", MARKER, ServerSideEncryption="aws:kms")["SSEKMSKeyId"] == key
    assert not (bucket.server.data / "master.key").exists()


def test_requests_do_not_queue_behind_a_vault_that_hangs(launch, vault, key):
    def attempt(name):
        with refused(503):
            bucket.put(name, MARKER, **SSE)

    block = vault_block(vault, key)
    vault.process.send_signal(signal.SIGSTOP)
    try:
        bucket = bucket_on(launch, block)
        began = time.monotonic()
        with ThreadPoolExecutor(12) as pool:
            list(pool.map(attempt, "abcdefghijkl"))
        assert time.monotonic() - began < 20
    finally:
        vault.process.send_signal(signal.SIGCONT)
    bucket.put("a", MARKER, **SSE)
    assert bucket.read("a") == MARKER


def test_token_is_renewed_while_the_server_is_idle(launch, vault, key):
    bucket = bucket_on(launch, vault_block(vault, key, token_ttl=4, secret_id_num_uses=1))
    bucket.put("a", MARKER, **SSE)
    first_lease_ends = time.monotonic() + 4
    wait_until(lambda: time.monotonic() > first_lease_ends + 2, "the first lease has ended")
    assert bucket.read("a") == MARKER


def test_token_at_the_end_of_its_life_is_replaced(launch, vault, key):
    bucket = bucket_on(launch, vault_block(vault, key, token_ttl=2, token_max_ttl=2))
    bucket.put("a", MARKER, **SSE)
    ends = time.monotonic() + 4
    while time.monotonic() < ends:
        assert bucket.read("a") == MARKER


def test_revoked_token_is_replaced_within_the_request(launch, vault, key):
    bucket = bucket_on(launch, vault_block(vault, key))
    bucket.put("a", MARKER, **SSE)
    vault.post("sys/leases/revoke-prefix/auth/approle/login", sync=True)
    assert bucket.read("a") == MARKER


def test_key_that_vaults_policy_forbids_costs_no_login(launch, vault, key):
    vault.post(f"transit/keys/{key}-derived", derived=True)
    block = vault_block(vault, key, secret_id_num_uses=1) | {"otherKeys": [f"{key}-derived", "forbidden"]}
    bucket = bucket_on(launch, block)
    with refused(503) as response:
        bucket.put("a", MARKER, ServerSideEncryption="aws:kms", SSEKMSKeyId="forbidden")
    assert "cannot encrypt with the key forbidden: it answered 403" in response["Error"]["Message"]
    bucket.put("a", MARKER, ServerSideEncryption="aws:kms", SSEKMSKeyId=f"{key}-derived")
    assert bucket.read("a") == MARKER


def test_rewrap_lets_an_old_key_version_retire_without_rewriting_data(launch, vault, key):
    moved = bucket_on(launch, vault_block(vault, key))
    server, left = moved.server, Bucket.create(moved.server)
    for bucket in moved, left:
        bucket.put("a", MARKER * 50_000, **SSE)
    blobs = server.blob_files()
    vault.post(f"transit/keys/{key}/rotate")
    server.run(server.command[0], "admin", "kms", "rewrap", moved.name, "--apply")
    vault.post(f"transit/keys/{key}/config", min_decryption_version=2)
    assert moved.read("a") == MARKER * 50_000
    assert server.blob_files() == blobs
    with pytest.raises(left.s3.exceptions.ClientError, match="cannot open"):
        left.read("a")


def test_pinned_key_version_wraps_new_objects(launch, vault, key):
    vault.post(f"transit/keys/{key}/rotate")
    bucket = bucket_on(launch, vault_block(vault, key) | {"key-id": {"name": key, "version": 1}})
    bucket.put("a", MARKER, **SSE)
    assert files_with(bucket.server, b"vault:v1:")
    assert not files_with(bucket.server, b"vault:v2:")


def test_vault_with_an_untrusted_certificate_is_not_used(launch, vault, key):
    bucket = bucket_on(launch, vault_block(vault, key) | {"caFile": ""})
    with refused(503) as response:
        bucket.put("a", MARKER, **SSE)
    assert "certificate" in response["Error"]["Message"]


def test_wrong_secret_id_is_reported_as_a_failed_login_without_being_shown(launch, vault, key):
    block = vault_block(vault, key)
    block["auth"]["approle"]["secret"] = "marker-secret-30561"
    bucket = bucket_on(launch, block)
    with refused(503) as response:
        bucket.put("a", MARKER, **SSE)
    assert "cannot log in to Vault" in response["Error"]["Message"]
    assert "marker-secret" not in str(response) + bucket.server.log()

"""Adding, testing and removing remote targets, and how they are reached."""

import contextlib
import shutil
import socket
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness import sdk
from harness.bucket import Bucket
from harness.content import KIB, noise
from harness.daemon import Certificate
from harness.identities import Caller, allow
from harness.sites import replicate, replicated
from harness.waiting import wait_until


class _Bare(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(200)
        self.send_header("Content-Length", str(len(self.server.body)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.server.body)

    def date_time_string(self, timestamp=None):
        return super().date_time_string(time.time() + self.server.skew)

    def log_message(self, *_):
        """Only the caller's view matters."""


@contextlib.contextmanager
def bare_server(*, tls=None, skew=0, body=b"<ListAllMyBucketsResult/>"):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Bare) as server:
        server.skew, server.body = skew, body
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def add(near, url, *flags, key="id", secret="secret", succeeds=True):
    (near.folder / "secret").write_text(f"{secret}\n")
    words = ["--endpoint", url, "--access-key", key, "--secret-file", near.folder / "secret", *flags]
    return Caller(near).command("target", "add", "far", *words, succeeds=succeeds)


def listed(server):
    return Caller(server).admin("target", "list")


def keys(holder):
    return {"key": holder.access_key, "secret": holder.secret_key}


def test_adding_names_what_is_wrong_and_stores_nothing(launch):
    near, far = launch(), launch(config={"region": "eu-west-3"})
    far.s3 = sdk.client(far, region="eu-west-3")
    plain, versioned = Bucket.create(far), Bucket.create(far)
    versioned.set_versioning("Enabled")
    reader = Caller(far).new_user(allow("s3:Get*"))

    def problem(url, *flags, **credential):
        return add(near, url, *flags, **keys(far) | credential, succeeds=False).stderr.partition("its test: ")[2]

    with socket.socket() as dead, bare_server(skew=3630) as late, bare_server(body=b"<html></html>") as website:
        dead.bind(("127.0.0.1", 0))
        assert problem(f"http://127.0.0.1:{dead.getsockname()[1]}").startswith("unreachable: ")
        assert problem(late).startswith("clock: the target's clock is 60 minutes ahead")
        assert problem(website).startswith("protocol: ")
    assert problem(far.url, key="nobody").startswith("credentials: ")
    assert problem(far.url, secret="not the secret").startswith("credentials: ")
    assert problem(far.url, "--bucket", "absent").startswith("bucket: ")
    assert problem(far.url, "--bucket", plain.name).startswith("versioning: ")
    to_bucket = [far.url, "--bucket", versioned.name]
    assert problem(*to_bucket, "--region", "us-west-2").startswith("region: the target is in eu-west-3")
    assert problem(*to_bucket, "--lock").startswith("lock: ")
    assert problem(*to_bucket, **keys(reader)).startswith("permission: cannot write")
    assert "must be http://HOST" in add(near, f"{far.url}/path", succeeds=False).stderr
    assert listed(near) == []

    add(near, *to_bucket, **keys(far))
    assert (versioned.uploads(), versioned.list_object_versions().get("Versions")) == ([], None)


def test_added_target_outlives_a_restart_and_stays_while_a_rule_names_it(launch, versioned):
    near, far = launch(), versioned.server
    add(near, far.url, **keys(far))
    assert "--replace" in add(near, far.url, **keys(far), succeeds=False).stderr
    add(near, far.url, "--replace", "--bandwidth", "1MiB", **keys(far))
    near.restart()
    assert [(it["name"], it["state"], it["bandwidthBytes"]) for it in listed(near)] == [("far", "up", 1 << 20)]
    files = [path for path in near.folder.rglob("*") if path.is_file() and path.name not in ("secret", "ballast")]
    assert not any(far.secret_key.encode() in path.read_bytes() for path in files)

    source = Bucket.create(near, versioned.name)
    replicate(source, "far")
    source.put("key", b"body")
    replicated(source)
    assert versioned.read("key") == b"body"
    assert source.name in Caller(near).command("target", "remove", "far", succeeds=False).stderr
    source.delete_bucket_replication()
    Caller(near).command("target", "remove", "far")
    near.restart()
    assert listed(near) == []


def test_target_of_the_config_may_be_down_and_cannot_be_removed(launch):
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        far = {"endpoint": f"http://127.0.0.1:{dead.getsockname()[1]}", "accessKey": "id", "secretKey": "secret"}
        near = launch(config={"remoteTargets": {"far": far}})
        wait_until(lambda: listed(near)[0]["state"] == "down", "the health check fails")
    assert "refused" in listed(near)[0]["lastError"]
    assert "is in the config" in Caller(near).command("target", "remove", "far", succeeds=False).stderr
    user = Caller(near).new_user(allow("s3:*"))
    assert "admin:GetBucketTarget" in user.command("target", "list", succeeds=False).stderr


def test_certificates_are_read_again_when_they_change(launch, tmp_path):
    right, wrong = Certificate(tmp_path / "right"), Certificate(tmp_path / "wrong")
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=right.ca)
    tls.load_cert_chain(right.cert, right.key)
    tls.verify_mode = ssl.CERT_REQUIRED
    files = {name: str(tmp_path / name) for name in ("caFile", "clientCert", "clientKey")}
    with bare_server(tls=tls) as url:
        far = {"endpoint": url, "accessKey": "id", "secretKey": "secret", "healthInterval": "100ms", **files}
        near = launch(config={"remoteTargets": {"far": far}})

        def install(authority, identity):
            for source, name in zip((authority.ca, identity.cert, identity.key), files.values(), strict=True):
                shutil.copy(source, name)

        def wait_for_error(words):
            wait_until(lambda: words in (listed(near)[0]["lastError"] or ""), f"the check says {words}")

        assert "certificate: " in Caller(near).command("target", "test", "far", succeeds=False).stderr
        install(wrong, wrong)
        wait_for_error("invalid peer certificate")
        assert "certificate: " in Caller(near).command("target", "test", "far", succeeds=False).stderr
        install(right, wrong)
        wait_for_error("alert")
        install(right, right)
        wait_until(lambda: listed(near)[0]["state"] == "up", "the target takes the client certificate")

        shutil.copy(right.key, files["caFile"])
        wait_until(lambda: "keeping the old certificates" in near.log().partition("is back")[2], "the bad file is seen")
        assert Caller(near).admin("target", "test", "far")["passed"]


@pytest.mark.parametrize("size", [100 * KIB, 300 * KIB], ids=["in a batch", "alone"])
def test_bandwidth_holds_back_a_copy_until_it_is_raised(launch, versioned, size):
    near, far = launch(), versioned.server
    add(near, far.url, "--bandwidth", "1KiB", **keys(far))
    source = Bucket.create(near, versioned.name)
    replicate(source, "far")
    source.put("key", noise(size))
    wait = ["replication", "wait", source.name, "--within", "500ms"]
    assert "still behind" in Caller(near).command(*wait, succeeds=False).stderr
    add(near, far.url, "--replace", "--bandwidth", "2MiB", **keys(far))
    replicated(source)
    assert versioned.read("key") == noise(size)

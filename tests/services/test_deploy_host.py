"""The image's commands, the Compose file with its nginx, the systemd unit, and the advice on a folder's permissions."""

import contextlib
import http.client
import json
import os
import re
import secrets
import shutil
import tempfile
from pathlib import Path

import pytest

from harness import databases, programs, sdk, wire
from harness.bucket import Bucket
from harness.deployment import CHART, DEPLOY, Nginx, replaced
from harness.identities import allow, policy
from harness.server import Server
from harness.waiting import wait_until

COMPOSE = ["docker-compose", "--env-file", os.devnull, "--file", DEPLOY / "compose/compose.yaml", "config"]
SECRETS = ("STOWD_ROOT_USER", "STOWD_ROOT_PASSWORD", "POSTGRES_PASSWORD", "POOL_SECRET_KEY")


@pytest.fixture
def environment(tmp_path):
    return programs.bare_environment(tmp_path)


@contextlib.contextmanager
def balanced(folder, server, *other_ports):
    nginx = Nginx(folder)
    nginx.access_key, nginx.secret_key = server.access_key, server.secret_key
    try:
        nginx.start([*other_ports, server.port])
        nginx.s3 = sdk.client(nginx)
        yield nginx
    finally:
        nginx.kill()


@pytest.fixture(scope="module")
def behind(launch_for_module):
    return launch_for_module(config={"domains": ["store.test"], "trustedProxies": ["127.0.0.1"]})


@pytest.fixture(scope="module")
def nginx(behind, tmp_path_factory):
    with balanced(tmp_path_factory.mktemp("nginx"), behind) as nginx:
        yield nginx


def test_nginx_passes_keys_hosts_and_metadata_unchanged(nginx, behind):
    bucket = Bucket.create(nginx)
    keys = ["a//b", "/first", "a/./b", "a/../b", "last/", "sp ace+%2F?#é", "é" * 512]
    for key in keys:
        bucket.put(key, key.encode())
    assert Bucket(behind, bucket.name).names() == sorted(keys)

    metadata = {"under_score": "1", "with.dot": "2", "long": "x" * 1900}
    by_host = bucket.through(sdk.client(nginx, domain="store.test", s3={"addressing_style": "virtual"}))
    by_host.put("key", Metadata=metadata, ContentDisposition="x" * 5000)
    assert by_host.head_object(Key="key")["Metadata"] == metadata


def test_nginx_refuses_a_key_that_climbs_above_the_root(nginx, behind):
    bucket = Bucket.create(behind)
    bucket.put("../../key")
    with sdk.refused(400):
        Bucket(nginx, bucket.name).read("../../key")


def test_nginx_streams_a_large_upload_and_logs_no_signature(nginx, behind):
    bucket, body = Bucket.create(nginx), secrets.token_bytes(16 << 20)
    url = nginx.s3.generate_presigned_url("put_object", {"Bucket": bucket.name, "Key": "large"})
    before = behind.blob_files()
    with contextlib.closing(wire.begin_upload(nginx, url, len(body), body[: 8 << 20])) as connection:
        wait_until(lambda: behind.blob_files() - before, "the first half reaches the server")
        connection.send(body[8 << 20 :])
        assert connection.getresponse().status == 200
    assert bucket.read("large") == body
    log = nginx.folder / "log"
    wait_until(lambda: f'PUT "/{bucket.name}/large" 200' in log.read_text(), "the upload is logged")
    assert "Signature" not in log.read_text()


def test_nginx_tells_the_clients_address_and_not_its_claim(nginx):
    bucket = Bucket.create(nginx)
    bucket.put("key")
    condition = {"IpAddress": {"aws:SourceIp": "127.0.0.2"}, "Bool": {"aws:SecureTransport": "false"}}
    statement = allow("s3:GetObject", f"arn:aws:s3:::{bucket.name}/*", Principal="*", Condition=condition)
    bucket.put_bucket_policy(Policy=policy(statement))
    claims = {"X-Forwarded-For": "127.0.0.2"}
    for source, headers, status in [("127.0.0.2", {"X-Forwarded-Proto": "https"}, 200), ("127.0.0.1", claims, 403)]:
        connection = http.client.HTTPConnection("127.0.0.1", nginx.port, source_address=(source, 0))
        with contextlib.closing(connection):
            connection.request("GET", f"/{bucket.name}/key", headers=headers)
            assert connection.getresponse().status == status


def test_nginx_goes_round_a_server_that_has_stopped(launch, behind, tmp_path):
    stopped = launch()
    with balanced(tmp_path / "nginx", behind, stopped.port) as nginx:
        stopped.stop()
        bucket = Bucket(nginx, Bucket.create(behind).name)
        for key in "abcd":
            bucket.put(key, key.encode() * 100_000)
        assert bucket.read("a") == b"a" * 100_000


@pytest.mark.parametrize("missing", SECRETS)
def test_compose_has_no_default_for_a_secret(environment, missing):
    given = {name: "long-enough" for name in SECRETS if name != missing}
    assert missing in programs.run(COMPOSE, environment | given, succeeds=False).stderr


def test_compose_publishes_only_nginx_and_gives_its_gateways_a_valid_config(environment):
    given = {name: secrets.token_hex(16) for name in SECRETS}
    services = json.loads(programs.run([*COMPOSE, "--format", "json"], environment | given).stdout)["services"]
    ports = [(name, port["host_ip"]) for name, service in services.items() for port in service.get("ports", [])]
    assert ports == [("nginx", "127.0.0.1")]
    upstreams = re.findall(r"server (\S+):9000", (DEPLOY / "compose/nginx.conf").read_text())
    assert upstreams == [name for name in services if name.startswith("gateway")]

    gateway = services[upstreams[0]]
    (config,) = [mount["source"] for mount in gateway["volumes"] if mount["target"] == gateway["command"][2]]
    programs.run([programs.stowd_binary(), "config", "check", config], environment | gateway["environment"])


@pytest.mark.parametrize("tls", [False, True])
def test_image_check_follows_the_server_with_and_without_tls(launch, environment, tls):
    check = json.loads(re.search(r"^HEALTHCHECK .* CMD (.*)", (DEPLOY / "Containerfile").read_text(), re.MULTILINE)[1])
    server = launch(tls=tls)
    words = {"stowd": programs.stowd_binary(), "9000": server.port}
    check = [words.get(word, word) for word in check]
    assert programs.run(check, environment).stdout == f"{server.url} is ready\n"
    server.stop()
    assert "is not ready" in programs.run(check, environment, succeeds=False).stderr


def test_chart_has_the_version_of_the_binary(environment):
    version = programs.run([programs.stowd_binary(), "--version"], environment).stdout.split()[1]
    assert f"\nversion: {version}\nappVersion: {version}\n" in (CHART / "Chart.yaml").read_text()


def test_unit_is_valid_and_hardened(environment, tmp_path):
    text = (DEPLOY / "systemd/stowd.service").read_text()
    unit = tmp_path / "stowd.service"
    unit.write_text(replaced(text, "/usr/local/bin/stowd", str(programs.stowd_binary())))
    # A key that it does not know is only a warning.
    assert "stowd.service" not in programs.run(["systemd-analyze", "verify", unit], environment).stderr
    programs.run(["systemd-analyze", "security", "--offline=true", "--threshold=15", unit], environment)


@pytest.fixture(scope="module")
def open_folder():
    """Another user can enter it, unlike pytest's, and finds the binary there."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        shutil.copy(programs.stowd_binary(), f"{name}/stowd")
        yield Path(name)


@pytest.mark.skipif(not databases.UNPRIVILEGED, reason="needs root, to be two users")
@pytest.mark.parametrize("case", ["absent", "empty", "closed", "used", "absent drive", "closed drive"])
def test_permission_error_prints_a_command_that_mends_it(open_folder, launch, tmp_path, case):
    home = open_folder / case
    environment, folder = programs.bare_environment(home), home / "the folder"
    arguments = ["--data", folder]
    if "drive" in case:
        (home / "stowd.json").write_text(json.dumps({"version": "34", "pools": {"default": {"drives": [str(folder)]}}}))
        arguments = ["--data", home / "data", "--config", home / "stowd.json"]
        (home / "data").mkdir()
        shutil.chown(home / "data", "nobody")
    if case == "used":
        launch(data=folder).stop()
    elif "absent" not in case:
        folder.mkdir(0o700 if "closed" in case else 0o755)

    command = [*databases.UNPRIVILEGED, open_folder / "stowd", "serve", "--address", "127.0.0.1:0", *arguments]
    message = programs.run(command, environment, succeeds=False).stderr
    assert "runs as UID 65534 and GID 65534" in message
    assert f"{home if 'absent' in case else folder} belongs to 0:0" in message
    assert "fsGroup to 65534" in message

    programs.run(["sh", "-c", re.search("`(.*)`", message)[1]], environment)
    assert home.stat().st_uid == 0
    server = Server(tmp_path)
    server.command = command
    try:
        server.start()
        Bucket.create(server).put("key", bytes(100_000))
    finally:
        server.kill()

import shutil
import stat

import pytest

from harness import programs, wire
from harness.bucket import Bucket


@pytest.mark.parametrize(("tls", "start"), [(False, "first"), (True, "first"), (False, "second")])
def test_printed_lines_work_when_pasted_into_a_shell(launch, tmp_path, tls, start):
    server = launch(data=tmp_path / "it's my data", credentials=False, tls=tls)
    if start == "second":
        server.restart()
    commands = ["aws s3 mb s3://first", "echo hello | aws s3 cp - s3://first/k", "aws s3 cp s3://first/k -"]
    script = "\n".join([server.printed(), 'test -n "$AWS_ENDPOINT_URL"', *commands])
    done = programs.run(["sh", "-ec", script], programs.bare_environment(tmp_path / "home"))
    assert done.stdout.endswith("hello\n")


def test_generated_credentials_are_private_and_kept(launch):
    server = launch(credentials=False)
    stored = server.data / "credentials.env"
    assert stat.S_IMODE(stored.stat().st_mode) == 0o600
    assert server.secret_key in stored.read_text()
    server.restart()
    assert server.s3.list_buckets()["Buckets"] == []
    assert server.secret_key not in server.printed() + server.log()


def test_each_store_generates_its_own_secret(launch):
    assert launch(credentials=False).secret_key != launch(credentials=False).secret_key


def test_given_secret_is_never_shown_or_stored(launch):
    server = launch()
    Bucket.create(server).put("k")
    server.stop()
    assert server.secret_key not in server.printed() + server.log()
    assert not (server.data / "credentials.env").exists()


def test_named_buckets_exist_once_ready_and_are_kept_at_the_next_start(launch):
    provision = {"provision": {"buckets": {"history": {"versioning": True}}}}
    server = launch(arguments=["--bucket", "one", "--bucket", "two"], config=provision)
    assert [entry["Name"] for entry in server.s3.list_buckets()["Buckets"]] == ["history", "one", "two"]
    assert Bucket(server, "history").get_bucket_versioning()["Status"] == "Enabled"
    Bucket(server, "one").put("k", b"kept")
    server.restart()
    assert Bucket(server, "one").read("k") == b"kept"


def test_self_signed_certificate_is_kept_across_restarts(launch):
    server = launch(tls=True)
    trusted = server.folder / "trusted.pem"
    shutil.copyfile(server.ca_bundle, trusted)
    server.restart()
    server.ca_bundle = str(trusted)
    assert wire.send(server, "GET", "/_stowd/health/live").status == 200

"""The journal of requests: `stowd admin explain` and `trace`, and the metrics of requests."""

import contextlib

import pytest
from botocore.exceptions import ClientError

from harness import programs, wire
from harness.bucket import Bucket, fresh_name
from harness.content import KIB, noise
from harness.identities import Caller, allow, deny


def explain_refusal(root, request):
    with pytest.raises(ClientError) as refusal:
        request()
    return root.admin("explain", refusal.value.response["ResponseMetadata"]["RequestId"])


def test_a_refusal_names_its_caller_and_the_statement(bucket, root):
    user = root.new_user(allow("s3:*"), deny("s3:PutObject", Sid="NoWrites"))
    told = explain_refusal(root, lambda: bucket.through(user.s3).put("key", b"body"))
    assert (told["status"], told["code"], told["api"]) == (403, "AccessDenied", "PutObject")
    assert (told["caller"], told["principal"], told["source"]) == (user.access_key, user.arn, "127.0.0.1")
    (verdict,) = told["access"]
    assert (verdict["action"], verdict["resource"]) == ("s3:PutObject", f"arn:aws:s3:::{bucket.name}/key")
    assert verdict["decision"].startswith('denied by statement 2 (Sid "NoWrites") of ')
    assert "NoWrites" in root.command("explain", told["id"]).stdout
    assert "admin:ServerTrace" in user.command("explain", told["id"], succeeds=False).stderr

    told = explain_refusal(root, user.iam.list_users)
    assert (told["api"], told["access"][0]["action"]) == ("IAM", "iam:ListUsers")


def test_a_lock_a_quota_and_a_wrong_secret_are_named(server, root):
    bucket = Bucket(server, fresh_name())
    bucket.create_bucket(ObjectLockEnabledForBucket=True)
    held = bucket.put("key", b"held", ObjectLockLegalHoldStatus="ON")["VersionId"]
    told = explain_refusal(root, lambda: bucket.delete_object(Key="key", VersionId=held))
    assert ("legal hold" in told["message"], told["access"][0]["decision"]) == (True, "allowed as the owner")
    root.admin("quota", "set", bucket.name, "--objects", "1")
    assert "a quota of 1 objects" in explain_refusal(root, lambda: bucket.put("other"))["message"]
    told = explain_refusal(root, lambda: bucket.through(Caller(server, secret_key="wrong").s3).head_object(Key="key"))
    assert (told["code"], told["api"], told["caller"]) == ("SignatureDoesNotMatch", "HeadObject", None)


def test_the_stages_of_a_write_add_up_to_its_time(bucket, root):
    told = root.admin("explain", bucket.put("key", noise(200 * KIB))["ResponseMetadata"]["RequestId"])
    assert all(told["stages"][stage] > 0 for stage in ("authenticate", "upload", "commit"))
    assert sum(told["stages"].values()) == pytest.approx(told["ms"], abs=0.01)
    assert "knows that request" in root.command("explain", "0123456789ABCDEF", succeeds=False).stderr
    assert "16 hex digits" in root.command("explain", "nonsense", succeeds=False).stderr


def test_a_failure_is_kept_while_thousands_succeed_and_no_credential_is(launch):
    bucket, root = Bucket.create(server := launch()), Caller(server)
    bucket.put("key")
    missing = bucket.presign("get_object", "missing").removeprefix(server.url)
    assert wire.send(server, "GET", missing).status == 404
    assert wire.send(server, "GET", missing.replace("?", "%3F")).status == 403
    path = f"/{bucket.name}/key"
    headers = wire.sign(server, "HEAD", path)
    with contextlib.closing(wire.connect(server)) as connection:
        for _ in range(4100):
            connection.request("HEAD", path, headers=headers)
            connection.getresponse().read()
    assert [each["status"] for each in root.admin("trace")] == [200] * 4096
    failed = [each for each in root.admin("trace", "--notable") if each["status"] != 200]
    assert [each["path"] for each in failed] == [f"/{bucket.name}/missing"] * 2
    assert all("Signature" not in root.command("explain", each["id"]).stdout for each in failed)


def test_metrics_count_requests_under_labels_that_no_client_chooses(launch):
    bucket, root = Bucket.create(server := launch()), Caller(server)
    bucket.put("key", bytes(1000))
    bucket.read("key")
    bucket.assert_absent("other")
    assert wire.send(server, "BREW", "/coffee/pot").status >= 400

    def samples():
        text = wire.send(server, "GET", "/_stowd/metrics", b"", root.sign("s3", "/_stowd/metrics", b"", method="GET"))
        return dict(line.rsplit(" ", 1) for line in text.body.decode().splitlines() if not line.startswith("#"))

    seen = samples()
    assert seen['stowd_requests_total{api="GetObject",status="200"}'] == "1"
    assert seen['stowd_requests_total{api="GetObject",status="404"}'] == "1"
    assert seen['stowd_request_duration_seconds_bucket{api="GetObject",le="+Inf"}'] == "2"
    assert seen['stowd_sent_bytes_total{api="GetObject"}'] == "1000"
    assert seen['stowd_received_bytes_total{api="PutObject"}'] == "1000"
    assert {name.split('"')[1] for name in seen if "api=" in name} == {
        "CreateBucket",
        "PutObject",
        "GetObject",
        "Unknown",
    }


def test_bash_completes_a_command(tmp_path):
    ask = 'source <("$0" completions bash); COMP_WORDS=(stowd admin rew); COMP_CWORD=2; _stowd stowd rew admin'
    command = ["bash", "-c", f'{ask}; echo "${{COMPREPLY[@]}}"', programs.stowd_binary()]
    assert programs.run(command, programs.bare_environment(tmp_path)).stdout == "rewind\n"


def test_a_client_cannot_make_a_record_large_or_put_a_secret_in_it(bucket, root):
    def latest():
        return root.command("explain", root.admin("trace", "--notable")[-1]["id"], "--json").stdout

    form = {"Content-Type": "application/x-www-form-urlencoded"}
    root.new_user().post("iam", "/", f"Action=GetUser&Version=2010-05-08&UserName={'u' * 500_000}".encode(), form)
    assert 1000 < len(latest()) < 5000
    wire.send(bucket.server, "M" * 20_000, "/")
    assert len(latest()) < 5000

    listing = bucket.s3.generate_presigned_url("list_objects", {"Bucket": bucket.name})
    wire.send(bucket.server, "GET", listing.replace("?", "%3F"))
    assert "Signature" not in latest()
    conditions = [{"x-amz-server-side-encryption-customer-key": "the-customer-key"}]
    post = bucket.s3.generate_presigned_post(bucket.name, "key", Conditions=conditions)
    parts = [*(f'name="{name}"\r\n\r\n{value}' for name, value in post["fields"].items()), 'name="file"\r\n\r\nx']
    body = "".join(f"--b\r\nContent-Disposition: form-data; {part}\r\n" for part in parts) + "--b--\r\n"
    wire.send(bucket.server, "POST", post["url"], body.encode(), {"Content-Type": "multipart/form-data; boundary=b"})
    assert ("Policy Condition failed" in latest(), "the-customer-key" in latest()) == (True, False)


def test_only_true_probes_and_allowed_scrapes_are_left_out(launch):
    server = launch(config={"domains": ["example.net"]})
    bucket = Bucket.create(server)
    assert server.is_ready()
    wire.send_signed(server, "GET", "/_stowd/metrics")
    wire.send(server, "GET", "/_stowd/metrics")
    wire.send(server, "GET", f"http://{bucket.name}.example.net/_stowd/health/ready")
    seen = [(each["api"], each["status"]) for each in Caller(server).admin("trace")]
    assert seen == [("CreateBucket", 200), ("Admin", 403), ("GetObject", 403)]

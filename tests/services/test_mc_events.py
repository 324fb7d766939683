"""`mc event` and `mc watch`."""

import subprocess

from harness import programs
from harness.bucket import Bucket
from harness.programs import mc_environment
from harness.stand_in import stand_in
from harness.waiting import wait_until


def test_mc_adds_a_notification_rule_and_watches(launch, tmp_path):
    with stand_in(lambda _: (200, b"")) as hook:
        server = launch(config={"notify": {"webhook": {"1": {"enable": True, "endpoint": hook.url}}}})
        bucket, environment = Bucket.create(server), programs.bare_environment(server.home) | mc_environment(server)
        remote, arn, output = f"stowd/{bucket.name}", "arn:minio:sqs::1:webhook", tmp_path / "watched"
        rule = [remote, arn, "--event", "put,delete", "--suffix", ".jpg"]
        programs.run(["mc", "event", "add", *rule], environment)
        assert 'suffix=".jpg"' in programs.run(["mc", "event", "list", remote], environment).stdout
        with output.open("w") as out, subprocess.Popen(["mc", "watch", remote], env=environment, stdout=out) as watch:
            try:
                wait_until(lambda: bucket.put("a b.jpg") and "a b.jpg" in output.read_text(), "mc shows an event")
            finally:
                watch.kill()
        wait_until(lambda: hook.requests, "the webhook is called")
        programs.run(["mc", "event", "remove", *rule], environment)
        assert "QueueConfigurations" not in bucket.get_bucket_notification_configuration()

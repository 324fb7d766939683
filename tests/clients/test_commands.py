"""The subcommands that talk to a running server."""

import json

import pytest

from harness.programs import stowd_binary
from harness.variants import also_on_tls

BRIEFLY = ["--duration", "200ms", "--connections", "4", "--objects", "20", "--json"]


def bench(server, *arguments):
    total = json.loads(server.run(stowd_binary(), "bench", *arguments, *BRIEFLY).stdout)["total"]
    assert total["requests"] > 0
    assert total["errors"] == 0


@pytest.mark.parametrize("workload", ["put", "get", "head", "list", "mixed"])
def test_bench_runs_and_removes_its_bucket(server, workload):
    before = server.s3.list_buckets()["Buckets"]
    bench(server, workload)
    assert server.s3.list_buckets()["Buckets"] == before


@also_on_tls
def test_bench_in_a_given_bucket_removes_only_its_own_objects(server, bucket):
    bucket.put("mine")
    bench(server, "mixed", "--bucket", bucket.name, "--size", "200KiB", "--signed-payload")
    assert bucket.names() == ["mine"]


def test_bench_in_a_versioned_bucket_leaves_no_versions(server, versioned):
    bench(server, "mixed", "--bucket", versioned.name)
    assert not versioned.list_object_versions().keys() & {"Versions", "DeleteMarkers"}


def test_bench_with_a_wrong_secret_says_so(server):
    wrong = {"AWS_SECRET_ACCESS_KEY": "not-the-right-one"}
    done = server.run(stowd_binary(), "bench", "put", *BRIEFLY, environment=wrong, succeeds=False)
    assert "SignatureDoesNotMatch" in done.stderr


@also_on_tls
def test_health_needs_no_credentials(server):
    none = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}
    assert server.run(stowd_binary(), "health", environment=none).stdout == f"{server.url} is ready\n"


def test_health_fails_once_the_server_has_stopped(launch):
    server = launch()
    server.stop()
    assert "is not ready" in server.run(stowd_binary(), "health", succeeds=False).stderr

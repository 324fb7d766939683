"""The subcommands that talk to a running server."""

import json

import pytest

from harness.programs import stowd_binary
from harness.variants import also_on_tls

BRIEFLY = {"--duration": "200ms", "--connections": "4", "--objects": "20"}


def bench(server, *arguments):
    defaults = [f"{flag}={value}" for flag, value in BRIEFLY.items() if flag not in arguments]
    total = json.loads(server.run(stowd_binary(), "bench", *arguments, *defaults, "--json").stdout)["total"]
    assert total["requests"] > 0
    assert total["errors"] == 0
    return total


@pytest.mark.parametrize("workload", ["put", "get", "head", "list", "delete", "mixed"])
def test_bench_runs_and_removes_its_bucket(server, workload):
    before = server.s3.list_buckets()["Buckets"]
    bench(server, workload)
    assert server.s3.list_buckets()["Buckets"] == before


@also_on_tls
def test_bench_in_a_given_bucket_removes_only_its_own_objects(server, bucket):
    bucket.put("mine")
    bench(server, "mixed", "--bucket", bucket.name, "--size", "200KiB", "--signed-payload")
    assert bucket.names() == ["mine"]


@also_on_tls
@pytest.mark.parametrize(
    "arguments",
    [
        "get --size 5MiB --objects 4 --trailing-checksum",
        "get --size 0 --trailing-checksum",
        "get --size 6MiB --objects 2 --part-size 5MiB --signed-payload --encrypt",
        "get --size 200KiB --range 1000",
    ],
)
def test_bench_reads_back_what_it_wrote_in_every_way(server, arguments):
    bench(server, *arguments.split())


def test_bench_reads_each_object_once_when_told(server):
    assert bench(server, "get", "--once", "--duration", "1m")["requests"] == 20


def test_bench_keeps_its_objects_when_told(server, bucket):
    bench(server, "head", "--bucket", bucket.name, "--keep")
    assert len(bucket.names()) == 20


def test_bench_deletes_in_pages(server):
    assert bench(server, "delete", "--objects", "1001", "--size", "1", "--duration", "1m")["requests"] == 2


@pytest.mark.parametrize("arguments", ["put --once", "head --range 1", "get --range 5KiB", "put --part-size 0"])
def test_bench_refuses_an_option_that_it_cannot_use(server, arguments):
    workload, option, *value = arguments.split()
    assert option in server.run(stowd_binary(), "bench", workload, option, *value, succeeds=False).stderr


def test_bench_in_a_versioned_bucket_leaves_no_versions(server, versioned):
    bench(server, "mixed", "--bucket", versioned.name)
    assert not versioned.list_object_versions().keys() & {"Versions", "DeleteMarkers"}


def test_bench_with_a_wrong_secret_says_so(server):
    wrong = {"AWS_SECRET_ACCESS_KEY": "not-the-right-one"}
    done = server.run(stowd_binary(), "bench", "put", environment=wrong, succeeds=False)
    assert "SignatureDoesNotMatch" in done.stderr


@also_on_tls
def test_health_needs_no_credentials(server):
    none = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}
    assert server.run(stowd_binary(), "health", environment=none).stdout == f"{server.url} is ready\n"


def test_health_fails_once_the_server_has_stopped(launch):
    server = launch()
    server.stop()
    assert "is not ready" in server.run(stowd_binary(), "health", succeeds=False).stderr

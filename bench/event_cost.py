"""Measure what a rule for a webhook that is down costs in PUT rate and in memory. Needs Linux."""

import argparse
import dataclasses
import hashlib
import hmac
import json
import re
import socket
import statistics
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import compare

PLAIN, RULED = "plain", "ruled"
# A machine's speed drifts, so each short run is compared with its neighbour.
ROUNDS = 10
SECONDS = 1.5
WAITING = 1_000_000
LOAD = ["put", "--connections", "32", "--objects", "1000"]
RULE = (
    b"<NotificationConfiguration><QueueConfiguration><Queue>arn:stowd:sqs::1:webhook</Queue>"
    b"<Event>s3:ObjectCreated:*</Event></QueueConfiguration></NotificationConfiguration>"
)


def add_rule(url: str) -> None:
    """Signs with SigV4 by hand, since the benchmarks install no SDK."""
    now, digest, host = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime()), hashlib.sha256(RULE).hexdigest(), url[7:]
    headers = {"host": host, "x-amz-content-sha256": digest, "x-amz-date": now}
    lines = "".join(f"{name}:{value}\n" for name, value in headers.items())
    canonical = "\n".join(["PUT", f"/{RULED}", "notification=", lines, ";".join(headers), digest])
    scope = [now[:8], "us-east-1", "s3", "aws4_request"]
    text = "\n".join(["AWS4-HMAC-SHA256", now, "/".join(scope), hashlib.sha256(canonical.encode()).hexdigest()])
    key = f"AWS4{compare.PASSWORD}".encode()
    for part in [*scope, text]:
        key = hmac.digest(key, part.encode(), "sha256")
    credential = f"Credential={compare.USER}/{'/'.join(scope)}, SignedHeaders={';'.join(headers)}"
    headers["authorization"] = f"AWS4-HMAC-SHA256 {credential}, Signature={key.hex()}"
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    opener.open(urllib.request.Request(f"{url}/{RULED}?notification", RULE, headers, method="PUT")).close()


def resident_mib(process: int) -> float:
    found = re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
    return int(found[1]) / 1024 if found else float("nan")


def measure(stowd: Path, url: str, process: int) -> None:
    add_rule(url)
    waiting, costs = 0, []
    for number in range(ROUNDS):
        totals = {
            bucket: compare.bench(stowd, url, [*LOAD, "--size", "4KiB", "--bucket", bucket, "--duration", str(SECONDS)])
            for bucket in sorted([PLAIN, RULED], reverse=number % 2 == 1)
        }
        costs.append(1 - totals[RULED]["requestsPerSecond"] / totals[PLAIN]["requestsPerSecond"])
        waiting += totals[RULED]["requests"]
    low, middle, high = statistics.quantiles(costs)
    print(f"\nA rule for a dead webhook costs {middle:.1%} of the 4 KiB PUT rate (quartiles {low:.1%} and {high:.1%}).")
    while waiting < WAITING:
        waiting += compare.bench(stowd, url, [*LOAD, "--size", "1", "--bucket", RULED, "--duration", "15"])["requests"]
        print(f"{waiting:>9,} events wait: {resident_mib(process):.0f} MiB resident")


def main(stowd: Path) -> None:
    compare.SCRATCH.mkdir(parents=True, exist_ok=True)
    # A port that is bound and not listening refuses every connection, and nothing else can take it.
    with socket.socket() as dead, tempfile.NamedTemporaryFile("w") as config:
        dead.bind((compare.HOST, 0))
        hook = {"enable": True, "endpoint": f"http://{compare.HOST}:{dead.getsockname()[1]}/"}
        buckets: dict[str, object] = {PLAIN: {}, RULED: {}}
        json.dump({"version": "34", "notify": {"webhook": {"1": hook}}, "provision": {"buckets": buckets}}, config)
        config.flush()
        plain = compare.stowd_server(stowd)
        server = dataclasses.replace(
            plain, arguments=lambda *given: [*plain.arguments(*given), "--config", config.name]
        )
        with compare.running(server) as (url, process):
            measure(stowd, url, process)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stowd", type=compare.executable, help="a release build of stowd")
    try:
        main(parser.parse_args().stowd)
    except compare.BenchError as error:
        sys.exit(f"error: {error}")

"""Measure what a rule for a webhook that is down costs in PUT rate and in memory. Needs Linux."""

import argparse
import re
import socket
import statistics
from pathlib import Path

import rig
from signing import Client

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


def resident_mib(process: int) -> float:
    found = re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
    return int(found[1]) / 1024 if found else float("nan")


def measure(stowd: Path, url: str, process: int) -> None:
    with Client(url) as client:
        client.call("PUT", f"/{RULED}?notification=", RULE)
    waiting, costs = 0, []
    for number in range(ROUNDS):
        totals = {
            bucket: rig.bench(stowd, url, [*LOAD, "--size", "4KiB", "--bucket", bucket, "--duration", str(SECONDS)])
            for bucket in sorted([PLAIN, RULED], reverse=number % 2 == 1)
        }
        costs.append(1 - totals[RULED]["requestsPerSecond"] / totals[PLAIN]["requestsPerSecond"])
        waiting += totals[RULED]["requests"]
    low, middle, high = statistics.quantiles(costs)
    print(f"\nA rule for a dead webhook costs {middle:.1%} of the 4 KiB PUT rate (quartiles {low:.1%} and {high:.1%}).")
    while waiting < WAITING:
        waiting += rig.bench(stowd, url, [*LOAD, "--size", "1", "--bucket", RULED, "--duration", "15"])["requests"]
        print(f"{waiting:>9,} events wait: {resident_mib(process):.0f} MiB resident")


def main(arguments: argparse.Namespace) -> None:
    # A port that is bound and not listening refuses every connection, and nothing else can take it.
    with socket.socket() as dead:
        dead.bind((rig.HOST, 0))
        hook = {"enable": True, "endpoint": f"http://{rig.HOST}:{dead.getsockname()[1]}/"}
        config = {"notify": {"webhook": {"1": hook}}, "provision": {"buckets": {PLAIN: {}, RULED: {}}}}
        with rig.running(rig.stowd_server(arguments.stowd, config=config)) as (url, process):
            measure(arguments.stowd, url, process)


if __name__ == "__main__":
    rig.run(main, rig.command_line(__doc__).parse_args())

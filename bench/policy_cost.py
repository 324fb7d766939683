"""Measure what a typical policy adds to stowd's CPU time for each 4 KiB GET. Needs Linux."""

import argparse
import statistics
from pathlib import Path

import rig

BUCKET = "shared"
APP = "app"
# A machine's speed drifts by more than a policy costs, so each short run is compared with its neighbour.
ROUNDS = 30
SECONDS = 0.5
# Writing and removing the objects is counted too, so there are few of them.
LOAD = ["get", "--size", "4KiB", "--connections", "32", "--objects", "32", "--bucket", BUCKET]

POLICY = {
    "Version": "2012-10-17",
    "Statement": [
        {"Effect": "Allow", "Action": ["s3:ListBucket*", "s3:GetBucket*"], "Resource": f"arn:aws:s3:::{BUCKET}"},
        {
            "Effect": "Allow",
            "Action": ["s3:PutObject", "s3:DeleteObject*", "s3:GetObject"],
            "Resource": ["arn:aws:s3:::home/${aws:username}/*", f"arn:aws:s3:::{BUCKET}/*"],
            "Condition": {"IpAddress": {"aws:SourceIp": ["10.0.0.0/8", "127.0.0.0/8"]}},
        },
        {"Effect": "Deny", "Action": "s3:*", "Resource": f"arn:aws:s3:::{BUCKET}/secret/*"},
    ],
}


def microseconds_per_get(stowd: Path, url: str, process: int, user: str) -> float:
    before = rig.cpu_seconds(process)
    total = rig.bench(stowd, url, [*LOAD, "--duration", str(SECONDS)], user)
    return (rig.cpu_seconds(process) - before) * 1e6 / float(total["requests"])


def main(arguments: argparse.Namespace) -> None:
    user = {"accessKey": APP, "secretKey": rig.PASSWORD, "policies": ["typical"]}
    provision = {"buckets": {BUCKET: {}}, "policies": {"typical": POLICY}, "users": {APP: user}}
    samples: dict[str, list[float]] = {rig.USER: [], APP: []}
    with rig.running(rig.stowd_server(arguments.stowd, config={"provision": provision})) as (url, process):
        for number in range(ROUNDS):
            for name in sorted(samples, reverse=number % 2 == 1):
                samples[name].append(microseconds_per_get(arguments.stowd, url, process, name))
    added = [app / root - 1 for root, app in zip(samples[rig.USER], samples[APP], strict=True)]
    low, middle, high = statistics.quantiles(added)
    print(f"\nServer CPU for a 4 KiB GET: {statistics.median(samples[rig.USER]):.1f} µs as root.")
    print(f"A policy adds {middle:+.1%} (quartiles {low:+.1%} and {high:+.1%}).")


if __name__ == "__main__":
    rig.run(main, rig.command_line(__doc__).parse_args())

#!/usr/bin/env python3
"""Measure stowd against other S3 servers and nginx on this machine, and print Markdown tables. Needs Linux.

One server runs at a time, on loopback, with a fresh data folder on the same disk. The order alternates from round
to round and each figure is a median, so that a slow spell of the machine falls on all.
"""

import argparse
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import contenders
import rig
import sampling
from contenders import Contender
from results import Results
from rig import Row

LAYOUTS = {1: "One drive", 6: f"Six drives, as folders on one disk, at {rig.PARITY}"}
PEERS = ["minio", "seaweedfs", "garage", "nginx"]

COMMON = (
    Row("put-4k", "PUT 4 KiB", "put", "4KiB", 32),
    Row("get-4k", "GET 4 KiB", "get", "4KiB", 32),
    Row("head", "HEAD", "head", "4KiB", 32),
    Row("list", "List 1,000 keys", "list", "4KiB", 4),
    Row("put-128k", "PUT 128 KiB", "put", "128KiB", 32),
    Row("get-128k", "GET 128 KiB", "get", "128KiB", 32),
    Row("put-1m", "PUT 1 MiB", "put", "1MiB", 16),
    Row("get-1m", "GET 1 MiB", "get", "1MiB", 16),
    Row("put-64m", "PUT 64 MiB", "put", "64MiB", 4),
    Row("get-64m", "GET 64 MiB", "get", "64MiB", 4),
)
FURTHER = (
    Row("cold", "GET 1 MiB, cold cache", "get", "1MiB", 16, "--once --objects 600"),
    Row("multipart", "PUT 64 MiB in 8 parts", "put", "64MiB", 4, "--part-size 8MiB"),
    Row("range", "GET 4 KiB of 64 MiB", "get", "64MiB", 32, "--range 4KiB"),
    Row("sse-put", "PUT 1 MiB, SSE-S3", "put", "1MiB", 16, "--encrypt"),
    Row("sse-get", "GET 1 MiB, SSE-S3", "get", "1MiB", 16, "--encrypt"),
    Row("delete", "Delete 1,000 keys", "delete", "16", 4, "--objects 12000"),
    Row("tls-signed", "PUT 1 MiB, TLS, signed", "put", "1MiB", 16, "--signed-payload"),
    Row("tls-trailer", "PUT 1 MiB, TLS, trailing CRC32", "put", "1MiB", 16, "--trailing-checksum"),
    Row("tls-get", "GET 1 MiB, TLS", "get", "1MiB", 16),
)


def field_of(arguments: argparse.Namespace, drives: int) -> list[Contender]:
    makers: dict[str, Callable[[], Contender]] = {
        "minio": lambda: contenders.minio(arguments.minio or rig.install("minio-server"), drives),
        "seaweedfs": lambda: contenders.seaweed(arguments.weed or rig.install("seaweedfs")),
        "garage": lambda: contenders.garage(arguments.garage or rig.install("garage")),
        "nginx": lambda: contenders.nginx(arguments.nginx or contenders.nginx_program()),
    }
    # Only MinIO also spreads one object over the drives of one machine.
    peers = [make() for name, make in makers.items() if name in arguments.against and (drives == 1 or name == "minio")]
    return [contenders.stowd(arguments.stowd, drives), *peers]


def take_turn(arguments: argparse.Namespace, server: Contender, results: Results, label: str) -> None:
    for tls in (False, True):
        rows = [row for row in results.rows if server.can_run(row) and contenders.needs_tls(row) == tls]
        if not rows:
            continue
        with server.start(tls) as site:
            at_start = rig.private_mib(site.process)
            for row in rows:
                print(f"{label}  {server.name:10} {row.title:32}", end="", file=sys.stderr, flush=True)
                sample = sampling.measure(arguments.stowd, site, row, arguments.duration)
                print(f"{rig.figure(sample.rate):>8}/s {rig.figure(sample.cpu_us):>9} µs", file=sys.stderr)
                results.samples[row, server.name].append(sample)
            if not tls:
                results.memory[server.name].append((at_start, rig.private_mib(site.process)))


def run_rounds(arguments: argparse.Namespace, servers: Sequence[Contender], rows: Sequence[Row]) -> Results:
    results = Results(rows, [server.name for server in servers])
    for number in range(1, arguments.rounds + 1):
        for server in servers if number % 2 else reversed(servers):
            take_turn(arguments, server, results, f"round {number}/{arguments.rounds}")
    return results


def compare(arguments: argparse.Namespace) -> None:
    if sys.platform != "linux":
        raise rig.BenchError("the comparison reads each server's CPU time and memory from /proc, so it needs Linux")
    for drives in arguments.drives:
        wanted = arguments.only or [row.name for row in (COMMON + FURTHER if drives == 1 else COMMON)]
        servers, rows = field_of(arguments, drives), [row for row in COMMON + FURTHER if row.name in wanted]
        results = run_rounds(arguments, servers, rows)
        print(f"{LAYOUTS[drives]}:", results.rates(), results.costs(), results.footprints(), sep="\n\n", end="\n\n")
        print("; ".join(server.version for server in servers), end="\n\n", flush=True)
        if drives == 1:
            arguments.chart.write_text(results.chart([row for row in rows if row in COMMON] or rows))
    print(f"Rounds: {arguments.rounds} of {arguments.duration:g} s; figures are medians.")
    print("Unless a row says otherwise: plain HTTP on loopback, unsigned payloads, and a warm cache.")
    print(f"Hardware, shared with the load generator: {rig.hardware()}.")


def parse_arguments() -> argparse.Namespace:
    parser = rig.command_line(__doc__)
    for name in ("minio", "weed", "garage"):
        about = f"default: conda-forge's, put in .tools/{name}"
        parser.add_argument(f"--{name}", type=rig.executable, metavar="PATH", help=about)
    parser.add_argument("--nginx", type=rig.executable, metavar="PATH", help="default: the one that is installed")
    parser.add_argument("--against", nargs="*", choices=PEERS, default=PEERS, metavar="PEER", help="any of %(choices)s")
    parser.add_argument("--rounds", type=int, default=3, metavar="N", help="default: %(default)s")
    parser.add_argument(
        "--duration", type=float, default=5, metavar="SECONDS", help="of each row; default: %(default)s"
    )
    names = [row.name for row in COMMON + FURTHER]
    parser.add_argument("--only", nargs="+", choices=names, metavar="ROW", help="any of %(choices)s")
    parser.add_argument(
        "--drives", nargs="+", type=int, choices=LAYOUTS, default=list(LAYOUTS), metavar="N", help="1, 6, or both"
    )
    chart = rig.SCRATCH / "chart.svg"
    parser.add_argument("--chart", type=Path, default=chart, metavar="FILE", help="of one drive; default: %(default)s")
    arguments = parser.parse_args()
    if arguments.rounds < 1 or not arguments.duration > 0:
        parser.error("--rounds and --duration must be above zero")
    return arguments


if __name__ == "__main__":
    rig.run(compare, parse_arguments())

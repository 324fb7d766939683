"""Measure gateways on PostgreSQL: round trips, rates, CPU time and the size of the index. Needs Linux.

Beside them runs one server on fjall. All keep their objects in the same SeaweedFS, so only the index differs. One shape
runs at a time, on an empty store. The order alternates from round to round, and each rate is a median.
"""

import argparse
import contextlib
import json
import os
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, dataclass
from pathlib import Path

import backing
import rig
from rig import Row, figure
from signing import Client

BUCKET = "measured"
CONNECTIONS = 32
# The largest body that PostgreSQL holds itself, and one that neither index does.
INLINE, POOLED = os.urandom(4 << 10), os.urandom(128 << 10)
# Writes come last, since the collector has work after them.
ROWS = (
    Row("get-4k", "GET 4 KiB, inline", "get", "4KiB", CONNECTIONS),
    Row("get-128k", "GET 128 KiB", "get", "128KiB", CONNECTIONS),
    Row("put-4k", "PUT 4 KiB, inline", "put", "4KiB", CONNECTIONS),
    Row("put-128k", "PUT 128 KiB", "put", "128KiB", CONNECTIONS),
)
# The number of gateways on PostgreSQL.
SHAPES = {"One server on fjall": 0, "One gateway": 1, "Two gateways": 2}
# CPU time is counted after this share of a run, by when `stowd bench` has written the objects that it reads.
LEAD_IN = 0.25

MOST_TRIPS = {"PUT": 2, "GET": 1}
LONE_REQUESTS = 300
IDLE_SECONDS = 3
COUNTED = "counted"
STATEMENTS = (
    "SELECT coalesce(sum(calls), 0), extract(epoch FROM clock_timestamp()) FROM pg_stat_statements"
    f" WHERE userid = '{COUNTED}'::regrole AND query ~ 'stowd\\.' AND query !~ 'stowd\\.(beat|advance_log|tidy)'"
)

KEY_BYTES = 40
# The log is trimmed in steps of at least this many changes.
TRIM_STEP = 1024
# fjall numbers its keyspaces as they are made, and stowd makes the log's third.
FJALL_LOG = "fjall/keyspaces/3"
PATIENCE_SECONDS = 60


@dataclass(frozen=True)
class Backing:
    stowd: Path
    postgres: backing.Database
    store: backing.Store

    def server(self, pool: Mapping[str, str], database: str | None, **more: object) -> rig.Server:
        config = {"pools": {"default": pool}, "provision": {"buckets": {BUCKET: {}}}, **more}
        if database:
            config["metadata"] = {"engine": "postgres", "url": database}
        return rig.stowd_server(self.stowd, config=config)


@dataclass(frozen=True)
class Sample:
    rate: float
    p99_ms: float
    # CPU time for each request, in microseconds.
    stowd: float
    postgres: float
    store: float


def wait_until(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise rig.BenchError(f"waited {PATIENCE_SECONDS} s in vain until {what}")
        time.sleep(0.2)


def statements_during(database: backing.Database, work: Callable[[], object]) -> tuple[float, float]:
    """How many there were, and in how many seconds."""
    calls, began = map(float, database.ask(STATEMENTS).split("|"))
    work()
    more_calls, ended = map(float, database.ask(STATEMENTS).split("|"))
    return more_calls - calls, ended - began


def mean_trips(database: backing.Database, client: Client, method: str, body: bytes, idle_rate: float) -> float:
    """Rounded to a tenth, which hides the error of `idle_rate` and the one commit that reserves 256 names for blobs."""

    def send() -> None:
        for number in range(LONE_REQUESTS):
            client.call(method, f"/{BUCKET}/{len(body)}/{number}", body if method == "PUT" else b"")

    calls, seconds = statements_during(database, send)
    return round((calls - idle_rate * seconds) / LONE_REQUESTS, 1)


def round_trips(backed: Backing) -> None:
    """Counts the statements of a gateway that does not lead, and so runs no background jobs."""
    backed.postgres.ask(f"CREATE ROLE {COUNTED} SUPERUSER LOGIN PASSWORD '{rig.PASSWORD}'")
    backed.postgres.ask("CREATE EXTENSION pg_stat_statements")
    pool = backed.store.new_pool()
    with backed.postgres.another() as database, rig.running(backed.server(pool, database.url())):
        wait_until(lambda: database.ask("SELECT bool_or(leads) FROM stowd.gateways") == "t", "a gateway leads")
        with rig.running(backed.server(pool, database.url(COUNTED))) as (url, _), Client(url) as client:
            # Its timed look for other gateways' read events is the same statement as a request's read.
            calls, seconds = statements_during(backed.postgres, lambda: time.sleep(IDLE_SECONDS))
            trips = {
                method: [
                    mean_trips(backed.postgres, client, method, body, calls / seconds) for body in (INLINE, POOLED)
                ]
                for method in MOST_TRIPS
            }
    lines = [[method, *(f"{mean:.1f}" for mean in trips[method]), str(most)] for method, most in MOST_TRIPS.items()]
    print(f"\nRound trips to PostgreSQL for a lone client, as the mean of {LONE_REQUESTS} requests:\n")
    print(rig.markdown(["Request", "4 KiB, inline", "128 KiB", "Limit"], lines), flush=True)
    for method, most in MOST_TRIPS.items():
        if max(trips[method]) > most:
            raise rig.BenchError(f"a {method} takes {max(trips[method]):.1f} round trips, and may take {most}")
        if min(trips[method]) < 1:
            raise rig.BenchError(f"the statements of a {method} were not counted")


@contextlib.contextmanager
def shape(backed: Backing, gateways: int) -> Iterator[list[tuple[str, int]]]:
    with contextlib.ExitStack() as stack:
        url = stack.enter_context(backed.postgres.another()).url() if gateways else None
        server = backed.server(backed.store.new_pool(), url)
        yield [stack.enter_context(rig.running(server)) for _ in range(max(gateways, 1))]


def cores_in_use(groups: Sequence[Sequence[int]], seconds: float) -> list[float]:
    """Watches each group of processes for that long."""

    def spent() -> list[float]:
        return [sum(map(rig.cpu_seconds, group)) for group in groups]

    began, before = time.monotonic(), spent()
    time.sleep(seconds)
    elapsed, after = time.monotonic() - began, spent()
    return [(late - early) / elapsed for early, late in zip(before, after, strict=True)]


def measure(backed: Backing, servers: Sequence[tuple[str, int]], row: Row, seconds: float) -> Sample:
    """Each server gets a `stowd bench` of its own, with an equal share of the connections."""
    groups = [[process for _, process in servers], [backed.postgres.process], [backed.store.process]]
    connections = str(row.connections // len(servers))
    load = [row.workload, "--size", row.size, "--connections", connections, "--duration", str(seconds)]
    load += ["--bucket", BUCKET, *(["--objects", connections] if row.workload == "get" else [])]
    # One row should not pay for the writes and deletions of the row before.
    wait_until(lambda: sum(cores_in_use(groups, 0.2)) < 0.25, "the servers are idle")
    os.sync()
    with ThreadPoolExecutor() as threads:
        runs = [threads.submit(rig.bench, backed.stowd, url, load) for url, _ in servers]
        time.sleep(seconds * LEAD_IN)
        cores = cores_in_use(groups, seconds * (1 - LEAD_IN))
        totals = [run.result() for run in runs]
    rate = sum(total["requestsPerSecond"] for total in totals)
    return Sample(rate, max(total["latencyMs"]["p99"] for total in totals), *(each * 1e6 / rate for each in cores))


def rates(backed: Backing, rounds: int, seconds: float) -> None:
    samples: dict[tuple[Row, str], list[Sample]] = defaultdict(list)
    for number in range(1, rounds + 1):
        for name in SHAPES if number % 2 else reversed(SHAPES):
            with shape(backed, SHAPES[name]) as servers:
                for row in ROWS:
                    samples[row, name].append(sample := measure(backed, servers, row, seconds))
                    progress = f"round {number}/{rounds}  {name:20} {row.title:18}{figure(sample.rate):>8}/s"
                    print(progress, file=sys.stderr)
    lines = []
    for row in ROWS:
        for name, gateways in SHAPES.items():
            rate, p99, stowd, postgres, store = (
                figure(statistics.median(column)) for column in zip(*map(astuple, samples[row, name]), strict=True)
            )
            lines.append([row.title, name, rate, p99, stowd, postgres if gateways else "", store])
    titles = ["Workload", "Shape", "req/s", "p99 ms", "stowd µs", "PostgreSQL µs", "SeaweedFS µs"]
    print(f"\nRates at {CONNECTIONS} connections, and CPU time per request:\n\n{rig.markdown(titles, lines, 2)}\n")
    print(f"Rounds: {rounds} of {seconds:g} s. Of two gateways, the p99 is the worse one and the CPU time their sum.")
    print("All servers and the load generator share the cores.", flush=True)


def fill(backed: Backing, url: str, objects: int) -> None:
    """Returns once the log has let go of these writes."""

    def write(first: int) -> None:
        with Client(url) as client:
            for number in range(first, objects, CONNECTIONS):
                # Keys in ascending order would flatter an index, and so would keys that compress well.
                key = f"photos/{os.urandom(KEY_BYTES).hex()}"[: KEY_BYTES - 4]
                client.call("PUT", f"/{BUCKET}/{key}.jpg", POOLED + str(number).encode())

    def is_trimmed() -> bool:
        try:
            return rig.command_output(backed.stowd, url, ["admin", "changes", BUCKET]).count("\n") < TRIM_STEP
        except rig.BenchError as error:
            # A trim came between two pages.
            if "ChangesGone" in str(error):
                return False
            raise

    with ThreadPoolExecutor(CONNECTIONS) as threads:
        list(threads.map(write, range(CONNECTIONS)))
    with Client(url) as client:
        # The collector holds the log back until it next saves its place, which it does after freeing a blob.
        client.call("PUT", f"/{BUCKET}/last", POOLED)
        client.call("PUT", f"/{BUCKET}/last")
    wait_until(is_trimmed, "the log is trimmed")


def bytes_on_postgres(backed: Backing, objects: int) -> tuple[int, int]:
    """What the rows grew by, with their index, and what all other tables did."""
    with backed.postgres.another() as database:

        def sizes() -> dict[str, int]:
            database.ask("VACUUM")
            each = "SELECT json_object_agg(relname, pg_total_relation_size(relid)) FROM pg_stat_user_tables"
            return dict(json.loads(database.ask(each)))

        server = backed.server(backed.store.new_pool(), database.url(), events={"retention": "1s"})
        with rig.running(server) as (url, _):
            before = sizes()
            fill(backed, url, objects)
            is_tidy = "SELECT NOT EXISTS (SELECT FROM stowd.log, stowd.store WHERE last <= log_trimmed)"
            wait_until(lambda: database.ask(is_tidy) == "t", "the trimmed changes are deleted")
        growth = {table: size - before[table] for table, size in sizes().items()}
    return growth.pop("rows"), sum(growth.values())


def bytes_on_fjall(backed: Backing, objects: int) -> tuple[int, int]:
    """What the index's folder grew by without the log, and what the log did. A stop empties the journal."""

    def size(folder: Path) -> int:
        return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())

    server, wholes, logs = backed.server(backed.store.new_pool(), None, events={"retention": "1s"}), [], []
    with rig.scratch_folder(server.name) as folder:
        for count in (0, objects):
            with rig.running_in(folder, server) as (url, _):
                fill(backed, url, count)
            wholes.append(size(folder / "data/index"))
            logs.append(size(folder / "data/index" / FJALL_LOG))
    log = logs[1] - logs[0]
    return wholes[1] - wholes[0] - log, log


def index_sizes(backed: Backing, objects: int) -> None:
    sizes = {"PostgreSQL": bytes_on_postgres(backed, objects), "fjall": bytes_on_fjall(backed, objects)}
    lines = [[name, figure(rows / objects), figure(max(rest, 0) / 1024)] for name, (rows, rest) in sizes.items()]
    print(f"\nThe index of {objects:,} objects in the pool, with keys of {KEY_BYTES} bytes, once the log is trimmed:\n")
    print(rig.markdown(["Index", "Bytes per object", "KiB that the log and queues keep"], lines))
    print("\nThe last column is room that is used again, and grows with the rate of writes.")


def main(arguments: argparse.Namespace) -> None:
    rounds, seconds, objects = (1, 1.0, 2000) if arguments.quick else (3, 2.0, 10_000)
    with backing.postgres() as postgres, backing.seaweed(arguments.weed or rig.install("seaweedfs")) as store:
        backed = Backing(arguments.stowd, postgres, store)
        round_trips(backed)
        rates(backed, rounds, seconds)
        index_sizes(backed, objects)
        print(f"PostgreSQL {postgres.ask('SHOW server_version').split()[0]}, with its default settings and no standby.")
    print(f"Hardware: {rig.hardware()}.")


if __name__ == "__main__":
    parser = rig.command_line(__doc__)
    parser.add_argument("--weed", type=rig.executable, metavar="PATH", help="default: conda-forge's SeaweedFS")
    parser.add_argument("--quick", action="store_true", help="one short round and fewer objects, for rough figures")
    rig.run(main, parser.parse_args())

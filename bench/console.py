"""Compare the time that the console takes for a bucket's page, with ten objects and with a million."""

import argparse
import contextlib
import http.client
import json
import statistics
import time
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import rig

ROOT = "/_stowd/console/"
# A page has 100 rows, so the middle size tells the cost of more rows from that of a larger bucket.
BUCKETS = {"ten": 10, "hundred": 100, "million": 1_000_000}
ROUNDS = 200


def admin(stowd: Path, url: str, *words: str) -> list[dict[str, str]]:
    rows: list[dict[str, str]] = json.loads(rig.command_output(stowd, url, ["admin", *words]))
    return rows


def fill(stowd: Path, url: str, bucket: str, count: int) -> list[str]:
    """Returns the folders on the way to the first object."""
    rig.bench(stowd, url, f"head --size 1 --objects {count} --bucket {bucket} --keep --duration 1ms".split())
    folders = [""]
    while (first := admin(stowd, url, "object", "list", bucket, folders[-1])[0])["kind"] == "folder":
        folders.append(first["key"])
    return folders


def main(arguments: argparse.Namespace) -> None:
    config: dict[str, object] = {"provision": {"buckets": {name: {} for name in BUCKETS}}}
    with rig.running(rig.stowd_server(arguments.stowd, config=config)) as (url, _):
        folders = {name: fill(arguments.stowd, url, name, count) for name, count in BUCKETS.items()}
        samples: dict[tuple[str, str], list[float]] = {(name, at): [] for name in BUCKETS for at in folders[name]}
        with contextlib.closing(http.client.HTTPConnection(urlsplit(url).netloc)) as connection:
            form = urlencode({"accessKey": rig.USER, "secretKey": rig.PASSWORD})
            connection.request("POST", f"{ROOT}login", form)
            with connection.getresponse() as login:
                cookie = {"Cookie": login.headers["Set-Cookie"].partition(";")[0]}
            for _ in range(ROUNDS):
                for (name, prefix), times in samples.items():
                    began = time.perf_counter()
                    connection.request(
                        "GET", f"{ROOT}objects?{urlencode({'bucket': name, 'prefix': prefix})}", None, cookie
                    )
                    rows = connection.getresponse().read().count(b"data-choice")
                    times.append(time.perf_counter() - began)
                    if rows < (min(BUCKETS[name], 100) if prefix == folders[name][-1] else 1):
                        raise rig.BenchError(f"the page of {name} has {rows} rows")
    print("\n| Objects | The bucket | A folder on the way | The folder that holds them |\n|---|---|---|---|")
    for name, count in BUCKETS.items():
        cells = (f"{statistics.median(samples[name, at]) * 1000:.2f} ms" for at in folders[name])
        print(f"| {count:,} | {' | '.join(cells)} |")


if __name__ == "__main__":
    rig.run(main, rig.command_line(__doc__).parse_args())

"""Measure a page of 1,000 keys in a plain bucket, with many versions of each, and behind deleted keys."""

import argparse
import statistics
import subprocess
import time
from pathlib import Path

import contenders
import replication
import rig
from contenders import Site
from signing import Client

KEYS, PAGES = 1000, 101
LOAD = ["--size", "16", "--connections", "128"]
PATIENCE_SECONDS = 60


def pile_up(stowd: Path, site: Site, bucket: str, versions: int) -> None:
    """Overwrite the same keys in turn until each has so many versions."""
    flags = ["--bucket", bucket, "--keep", "--objects", str(KEYS), "--duration", "3600"]
    settings, quiet = rig.environment(contenders.credentials(site)), subprocess.DEVNULL
    with subprocess.Popen([stowd, "bench", "put", *LOAD, *flags], env=settings, stdout=quiet, stderr=quiet) as load:
        try:
            while rig.objects_in(stowd, site.url, bucket) < KEYS * versions:
                if load.poll() is not None:
                    raise rig.BenchError("the writes of versions ended too soon")
                time.sleep(0.5)
        finally:
            load.terminate()


def page_ms(client: Client, bucket: str) -> float:
    began = time.perf_counter()
    page = client.call("GET", f"/{bucket}?list-type=2")
    took = time.perf_counter() - began
    if page.count(b"<Key>") != KEYS:
        raise rig.BenchError(f"the first page of {bucket} is not full")
    return took * 1000


def compared(url: str, title: str, bucket: str) -> list[str]:
    with Client(url) as client:
        pairs = [(page_ms(client, bucket), page_ms(client, "plain")) for _ in range(PAGES)]
    own, plain = map(statistics.median, zip(*pairs, strict=True))
    return [title, f"{own:.2f}", f"{plain:.2f}", f"{own / plain:.2f}"]


def recovery(url: str, bucket: str) -> tuple[float, float]:
    """The time of the first page, and the seconds until one is fast. Writes go on, so the server is never quiet."""
    with Client(url) as client:
        began = time.monotonic()
        first = last = page_ms(client, bucket)
        while last > 2 * page_ms(client, "plain") and time.monotonic() < began + PATIENCE_SECONDS:
            client.call("PUT", "/plain/zz")
            last = page_ms(client, bucket)
    return first, time.monotonic() - began


def main(arguments: argparse.Namespace) -> None:
    stowd = arguments.stowd
    server = rig.stowd_server(stowd, config={"provision": {"buckets": {"plain": {}, "deleted": {}, "versions": {}}}})
    with rig.scratch_folder("listings") as folder, rig.running_in(folder, server) as (url, process):
        with Client(url) as client:
            client.call("PUT", "/versions?versioning=", replication.VERSIONING)
            # These sort after the keys of the load generator.
            for number in range(KEYS):
                for bucket in ("plain", "deleted"):
                    client.call("PUT", f"/{bucket}/z/{number:038}", bytes(16))
        pile_up(stowd, Site(url, process, folder), "versions", arguments.versions)
        versions = f"With {arguments.versions:,} versions of each key"
        lines = [compared(url, f"{versions}, just written", "versions")]
        flags = ["--bucket", "deleted", "--keep", "--objects", str(arguments.deletions), "--duration", "3600"]
        rig.bench(stowd, url, ["delete", *LOAD, *flags])
        first_ms, seconds = recovery(url, "deleted")
        lines.append(compared(url, f"{versions}, after a compaction", "versions"))
        lines.append(compared(url, f"Behind {arguments.deletions:,} deleted keys", "deleted"))
    print(rig.markdown(["A page of 1,000 keys", "ms", "In a plain bucket", "Ratio"], lines))
    print(f"\nThe first page after the deletions took {first_ms:.0f} ms, and pages were slow for {seconds:.1f} s.")


if __name__ == "__main__":
    parser = rig.command_line(__doc__)
    parser.add_argument("--versions", type=int, default=1000, metavar="N", help="default: %(default)s")
    parser.add_argument("--deletions", type=int, default=1_000_000, metavar="N", help="default: %(default)s")
    rig.run(main, parser.parse_args())

"""Three sites take random writes through partitions, crashes and a skewed clock, and converge."""

import collections
import contextlib
import datetime
import os
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from botocore.exceptions import BotoCoreError, ClientError

from harness.content import KIB, noise
from harness.sites import Sites, history, link_status, replicate, replicated

SEED = int(os.environ.get("STOWD_SEED", "0"))
ROUNDS, WRITES = 9, 25
FAR_OFF = datetime.datetime(2100, 1, 1, tzinfo=datetime.UTC)


class Ledger:
    """What was acknowledged, and what was only tried, by key and version."""

    def __init__(self):
        self.bodies, self.markers = {}, set()
        self.deleted, self.delete_tried, self.lock_tried = set(), set(), set()
        self.held, self.release_tried = set(), set()
        self.retained = collections.defaultdict(list)

    def write(self, bucket, chance):
        key, act = (
            f"key-{chance.randrange(6)}",
            chance.choice(["put"] * 3 + ["hide", "tag", "hold", "retain", "delete"]),
        )
        if act == "put":
            body = noise(chance.choice([0, 100, 70 * KIB, 300 * KIB]), chance.random())
            self.bodies[key, bucket.put(key, body)["VersionId"]] = body
            return
        if act == "hide":
            self.markers.add((key, bucket.delete_object(Key=key)["VersionId"]))
            return
        listed = bucket.list_object_versions(Prefix=key)
        known = listed.get("Versions", []) + (listed.get("DeleteMarkers", []) if act == "delete" else [])
        if not known:
            return
        # The oldest are known to most sites, so that they meet each other's changes.
        version = key, chance.choice(known[-3:])["VersionId"]
        if act == "delete" and chance.random() < 0.3 and self.bodies:
            # It may not have arrived here yet.
            key, _ = version = chance.choice(list(self.bodies)[-10:])
        named = {"Key": key, "VersionId": version[1]}
        if act == "tag":
            bucket.put_object_tagging(**named, Tagging={"TagSet": [{"Key": "t", "Value": str(chance.random())}]})
        elif act == "delete":
            self.delete_tried.add(version)
            bucket.delete_object(**named)
            self.deleted.add(version)
        elif act == "hold" and chance.random() < 0.5:
            self.release_tried.add(version)
            bucket.put_object_legal_hold(**named, LegalHold={"Status": "OFF"})
        elif act == "hold":
            self.lock_tried.add(version)
            bucket.put_object_legal_hold(**named, LegalHold={"Status": "ON"})
            self.held.add(version)
        elif chance.random() < 0.3:
            until = FAR_OFF + datetime.timedelta(days=chance.randrange(99))
            self.lock_tried.add(version)
            bucket.put_object_retention(**named, Retention={"Mode": "COMPLIANCE", "RetainUntilDate": until})
            self.retained[version].append(until)


def state(bucket):
    found = {}
    for entry in history(bucket):
        named = {"Key": entry["Key"], "VersionId": entry["VersionId"]}
        if "ETag" in entry:
            got = bucket.get_object(**named)
            entry |= {"body": got["Body"].read(), "tags": bucket.get_object_tagging(**named)["TagSet"]}
            entry |= {"hold": got.get("ObjectLockLegalHoldStatus"), "until": got.get("ObjectLockRetainUntilDate")}
        found[entry["Key"], entry["VersionId"]] = entry
    return found


def test_three_sites_converge_and_lose_nothing(launch):
    (library,) = map(str, Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))
    chance, ledger = random.Random(SEED), Ledger()
    with Sites(launch, "a", "b", "c") as sites:
        for name, skew in zip("abc", ["+0", "+5m", "-5m"], strict=True):
            sites.start(name, environment={"LD_PRELOAD": library, "FAKETIME": skew, "DONT_FAKE_MONOTONIC": "1"})
        buckets = dict(zip("abc", sites.buckets(lock=True), strict=True))
        for source, target in sites.relays:
            replicate(buckets[source], target, "--deletes")
        early, late = (buckets[name].put("clock") and buckets[name].head_object(Key="clock") for name in "cb")
        assert late["LastModified"] - early["LastModified"] > datetime.timedelta(minutes=9)

        def work(bucket, seed):
            own = random.Random(seed)
            for _ in range(WRITES):
                with contextlib.suppress(BotoCoreError, ClientError):
                    ledger.write(bucket, own)

        for number in range(ROUNDS):
            for relay in sites.relays.values():
                chance.choice([relay.heal, relay.heal, relay.cut])()
            victim = sites[chance.choice("abc")]
            with ThreadPoolExecutor(3) as pool:
                writers = [pool.submit(work, bucket, chance.random()) for bucket in buckets.values()]
                writers[0].result()
                if number % 3 == 2:
                    victim.kill()
                [writer.result() for writer in writers]
            if number % 3 == 2:
                victim.start()

        sites.heal()
        for _ in range(5):
            for bucket in buckets.values():
                replicated(bucket)
            # A lock that undoes a delete makes new debts, which may be booked at a site that was level before.
            if not any(link["backlog"] for bucket in [*buckets.values()] * 2 for link in link_status(bucket)):
                break
        a, b, c = map(state, buckets.values())

    assert list(a.items()) == list(b.items()) == list(c.items())
    assert len(ledger.bodies) > 100
    assert len(ledger.deleted) > 10
    assert ledger.retained
    assert a.keys() >= (ledger.bodies.keys() | ledger.markers) - ledger.delete_tried
    assert all(a[version]["body"] == body for version, body in ledger.bodies.items() if version in a)
    assert not a.keys() & (ledger.deleted - ledger.lock_tried)
    assert all(a[version]["until"] >= max(dates) for version, dates in ledger.retained.items())
    assert all(a[version]["hold"] == "ON" for version in ledger.held - ledger.release_tried)
    print(f"{len(a)} versions; {len(a.keys() & ledger.deleted)} deletes were undone by a lock")

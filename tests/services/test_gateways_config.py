"""Gateways that provision and reload over one database."""

from concurrent.futures import ThreadPoolExecutor

from harness.bucket import Bucket
from harness.fleet import Fleet

EXPIRY = {"Rules": [{"Status": "Enabled", "Filter": {"Prefix": "tmp/"}, "Expiration": {"Days": 7}}]}


def buckets(*names):
    return {"buckets": {name: {"lifecycle": EXPIRY, "objectLock": True} for name in names}}


def test_gateways_that_start_and_reload_at_once_make_each_bucket_once(launch, pool_store):
    fleet = Fleet(launch, pool_store, 3, config={"provision": buckets("first")})
    names = [f"later-{number}" for number in range(10)]
    with ThreadPoolExecutor() as pool:
        reports = list(pool.map(lambda it: it.reload(provision=buckets("first", *names)), fleet.gateways))
    assert sorted(key for it in reports for key in it["applied"]) == [f"provision.buckets.{name}" for name in names]
    assert all("each reloads its own config" in it["warnings"][0] for it in reports)
    for gateway in fleet.gateways:
        for name in ("first", *names):
            assert Bucket(gateway, name).get_bucket_lifecycle_configuration()["Rules"][0]["ID"] == "config-1"

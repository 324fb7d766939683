"""Prometheus scrapes real servers, and evaluates the shipped alert rules and the dashboard's queries."""

import collections
import contextlib
import json
import math
import re
import secrets
import shutil
from types import SimpleNamespace

import pytest
import yaml

from harness import wire
from harness.bucket import Bucket
from harness.certificates import certified
from harness.content import MIB, noise
from harness.drives import pool_config
from harness.events import notify, queue_rule, webhook
from harness.group import formed
from harness.identities import Caller
from harness.prometheus import SHIPPED, scraping, shipped_job
from harness.sdk import refused
from harness.sites import Sites, replicate
from harness.stand_in import stand_in
from harness.waiting import wait_until


def job_for(server, folder):
    """The shipped job, with a user that is made as the manual says."""
    root, job = Caller(server), shipped_job()
    (folder / "stowd-secret").write_text(secrets.token_hex(16))
    shutil.copy(server.ca_bundle, folder / "stowd-ca.pem")
    root.admin("policy", "put", "scraper", SHIPPED / "scraper-policy.json")
    root.admin("user", "add", "prometheus", "--key-id", "prometheus", "--secret-file", folder / "stowd-secret")
    root.admin("policy", "attach", "scraper", "--user", "prometheus")
    return job | {"static_configs": [{"targets": [f"127.0.0.1:{server.port}"]}]}


def plain_job(name, port, **more):
    return {"job_name": f"stowd-{name}", "static_configs": [{"targets": [f"127.0.0.1:{port}"]}], **more}


def scrape(server):
    return wire.send_signed(server, "GET", "/_stowd/metrics").body.decode()


@contextlib.contextmanager
def equipped(launch, folder):
    """A healthy server with TLS, drives, a remote pool, an event target and an audit log."""
    store = Bucket.create(launch())
    keys = {"accessKey": store.server.access_key, "secretKey": store.server.secret_key}
    drives = [folder / f'd"{number}\\' for number in range(4)]
    with webhook() as hook, stand_in(lambda _: (200, b"")) as audit:
        config = pool_config(
            drives,
            notify={"webhook": {"1": {"enable": True, "endpoint": hook.url}}},
            logger={"audit": {"main": {"enabled": True, "endpoint": audit.url}}},
        )
        config["pools"]["cold"] = {"url": f"s3://{store.name}", "endpoint": store.server.url, "region": "here", **keys}
        config["storageclass"]["classes"] = {"STANDARD_IA": {"pool": "cold"}}
        with certified(folder / "server", **config) as server:
            bucket = Bucket.create(server)
            notify(bucket, queue_rule("1:webhook"))
            bucket.put("k", noise(MIB))
            yield SimpleNamespace(server=server, bucket=bucket, drives=drives, store=store, hook=hook, audit=audit)


@pytest.fixture(scope="module")
def healthy(launch_for_module, tmp_path_factory):
    """That server, one that replicates, and a site of a group: between them they have every metric."""
    launch = launch_for_module
    with (
        equipped(launch, tmp_path_factory.mktemp("healthy")) as it,
        Sites(launch, "here", "there") as sites,
        formed(launch, "paris", "lyon") as group,
    ):
        source, _ = sites.start("here"), sites.start("there")
        replicate(bucket := sites.buckets()[0], "there")
        bucket.put("k", noise(MIB))
        wait_until(lambda: re.search(r"^stowd_replication_lag_seconds\S+ 0$", scrape(source), re.M), "it is replicated")
        source.blob_files().pop().unlink()
        with refused(500, "InternalError"):
            bucket.read("k")
        it.others = {"source": source, "site": group["paris"]}
        yield it


def test_every_query_of_the_dashboard_returns_data(healthy, tmp_path):
    jobs = [job_for(healthy.server, tmp_path)]
    for name, server in healthy.others.items():
        login = {"username": server.access_key, "password": server.secret_key}
        jobs.append(plain_job(name, server.port, metrics_path="/_stowd/metrics", basic_auth=login))
    dashboard = json.loads((SHIPPED / "dashboard.json").read_text())
    panels = [panel for panel in dashboard["panels"] if panel["type"] != "row"]
    assert all(panel["targets"] for panel in panels)

    with scraping(tmp_path, jobs) as prometheus:
        wait_until(lambda: prometheus.values("up") == [1, 1, 1], "all are scraped")
        variable = re.fullmatch(r"label_values\((\w+), (\w+)\)", dashboard["templating"]["list"][1]["query"])
        instances = prometheus.get(f"label/{variable[2]}/values", **{"match[]": variable[1]})
        assert len(instances) == 3
        for target in (target for panel in panels for target in panel["targets"]):
            query = target["expr"].replace("$instance", "|".join(instances)).replace("$__rate_interval", "1m")

            def series(query=query):
                healthy.bucket.read("k")
                found = prometheus.get("query", query=query)["result"]
                return [each["metric"] for each in found if math.isfinite(float(each["value"][1]))]

            labels = wait_until(series, f"{query} returns data")[0]
            assert set(re.findall(r"{{(\w+)}}", target["legendFormat"])) <= labels.keys()
        assert prometheus.values('stowd_held_bytes{job="stowd",kind="objects"}') == [MIB]


def test_buckets_keys_and_callers_add_no_series(launch):
    server = launch()

    def series_after_use():
        bucket = Bucket.create(server)
        bucket.put(secrets.token_hex(4))
        bucket.begin(secrets.token_hex(4))
        wire.send(server, "GET", f"/{secrets.token_hex(4)}/{secrets.token_hex(4)}")
        Caller(server).admin("usage")
        Caller(server).new_user()
        return {line.rpartition(" ")[0] for line in scrape(server).splitlines()}

    assert series_after_use() == series_after_use()


def test_real_troubles_raise_their_alerts(launch, tmp_path):
    with equipped(launch, tmp_path) as it, scraping(tmp_path, [job_for(it.server, tmp_path)]) as prometheus:

        def await_alerts(*names):
            def active():
                # The disk under the tests may well be short of space.
                return {alert["labels"]["alertname"].removeprefix("Stowd") for alert in prometheus.alerts()} - {
                    "SpaceLow"
                }

            wait_until(lambda: active() == set(names), f"the alerts are {names}")

        wait_until(lambda: prometheus.values("stowd_drive_up") == [1] * 4, "it is scraped")
        await_alerts()
        it.server.renew(days_old=80, days_left=10)
        await_alerts("CertificateExpiring")
        it.server.renew(days_old=88, days_left=2)
        await_alerts("CertificateExpiring", "CertificateAboutToExpire")
        # One that is made to last a week is not near its end after two days.
        it.server.renew(days_old=2, days_left=5)
        await_alerts()

        it.hook.status = 503
        it.bucket.put("owed")
        await_alerts("EventTargetDown")
        it.hook.status = 200
        it.drives[0].rename(tmp_path / "away-0")
        await_alerts("DriveOut")
        assert any(str(it.drives[0]) in alert["annotations"]["summary"] for alert in prometheus.alerts())
        it.drives[1].rename(tmp_path / "away-1")
        await_alerts("DriveOut", "PoolWithoutRedundancy")
        for number in range(2):
            (tmp_path / f"away-{number}").rename(it.drives[number])
        await_alerts()

        it.store.server.kill()
        Caller(it.server).admin("usage")
        await_alerts("RemotePoolDown")
        it.audit.answer = lambda _: (400, b"")
        it.bucket.read("k")
        await_alerts("RemotePoolDown", "AuditEntriesLost")
        it.server.kill()
        await_alerts("Down", "AuditEntriesLost")


RISING = object()
# For each rule, the sample to change in a real scrape, and a value on either side of the threshold.
SAMPLES = {
    "RequestsFailing": ('requests_total{api="GetObject",status="500"', 1, RISING),
    "LoggerDown": ("logger_up", 1, 0),
    "SpaceLow": ("capacity_free_bytes", 101, 99),
    "SpaceExhausted": ("capacity_exhausted", 0, 1),
    "ObjectsDamaged": ("scrub_damaged_objects", 0, 1),
    "HealIncomplete": ("heal_failed_blobs", 0, 1),
    "BackupOverdue": ("backup_overdue", 0, 1),
    "EventsLagging": ("events_oldest_age_seconds", 899, 901),
    "EventBacklogNearLimit": ("events_backlog_ratio", 0.79, 0.81),
    "DeadLetters": ("events_dead_letters", 0, 1),
    "ReplicationTargetDown": ("replication_target_up", 1, 0),
    "ReplicationLagging": ("replication_lag_seconds", 899, 901),
    "ReplicationFailing": ("replication_set_aside", 0, 1),
    "SiteProblems": ("site_problems", 0, 1),
}
RAISED_BY_REAL_TROUBLES = {
    *("Down", "CertificateExpiring", "CertificateAboutToExpire", "AuditEntriesLost"),
    *("DriveOut", "PoolWithoutRedundancy", "RemotePoolDown", "EventTargetDown"),
}


def with_value(text, sample, value):
    return re.sub(rf"^(stowd_{re.escape(sample)}.*) \S+$", rf"\1 {value}", text, flags=re.M)


def test_the_other_rules_fire_just_past_their_thresholds(healthy, tmp_path):
    groups = yaml.safe_load((SHIPPED / "alerts.yml").read_text())["groups"]
    names = {rule["alert"].removeprefix("Stowd") for group in groups for rule in group["rules"]}
    assert names == SAMPLES.keys() | RAISED_BY_REAL_TROUBLES
    texts = [scrape(server) for server in (healthy.server, *healthy.others.values())]
    texts = [with_value(with_value(text, "capacity_bytes", 1000), "capacity_free_bytes", 500) for text in texts]
    scrapes = collections.Counter()

    def answer(request):
        _, name, side = request.path.split("/")
        sample, value = SAMPLES[name][0], SAMPLES[name][1 if side == "calm" else 2]
        scrapes[request.path] += 1
        text = next(text for text in texts if f"\nstowd_{sample}" in text)
        return 200, with_value(text, sample, scrapes[request.path] if value is RISING else value).encode()

    with stand_in(answer) as replay:
        cases = [(name, side) for name in SAMPLES for side in ("calm", "past")]
        jobs = [plain_job(f"{name}-{side}", replay.server_port, metrics_path=f"/{name}/{side}") for name, side in cases]
        with scraping(tmp_path, jobs) as prometheus:

            def raised():
                return {(alert["labels"]["alertname"], alert["labels"]["job"]) for alert in prometheus.alerts()}

            expected = {(f"Stowd{name}", f"stowd-{name}-past") for name in SAMPLES}
            wait_until(lambda: len(prometheus.values("count_over_time(up[1m]) > 3")) == len(jobs), "all are scraped")
            wait_until(lambda: raised() >= expected, "every rule fires")
            assert raised() == expected
            for alert in prometheus.alerts():
                assert not re.search("{{|<error|<no value>|  ", alert["annotations"]["summary"])
            assert {rule["health"] for group in prometheus.get("rules")["groups"] for rule in group["rules"]} == {"ok"}

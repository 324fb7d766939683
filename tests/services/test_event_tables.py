"""Bucket events in real databases, in both formats."""

import random
import string
from urllib.parse import quote

import pytest

from harness import wire
from harness.bucket import Bucket
from harness.databases import PASSWORD, Mariadb, Opensearch, Postgresql, Redis, running
from harness.events import (
    AWKWARD_KEYS,
    assert_outlasts_outage,
    delivered,
    key_of,
    notify,
    notifying,
    queue_rule,
    target_status,
)
from harness.waiting import wait_until

KINDS = ("redis", "postgresql", "mysql", "elasticsearch")
# A run of one letter would be compressed to fit any index.
KEYS = (*AWKWARD_KEYS, "nul%00byte", "Case", "case", "".join(random.Random(0).choices(string.ascii_letters, k=1024)))
AGENT = "a" * 4096


def served(kind):
    @pytest.fixture(scope="module")
    def fixture():
        with running(kind) as database:
            yield database

    return fixture


redis, postgresql, mysql, elasticsearch = map(served, (Redis, Postgresql, Mariadb, Opensearch))


def records(database, name):
    return {key: document["Records"][0] for key, document in database.entries(name).items()}


def assert_only_bad_is_rejected(bucket, database, name):
    """The events wait out an outage, so that they go in one batch."""
    database.stop()
    for key in ("first", "bad", "last", "gone"):
        bucket.put(key, b"1", Metadata={"count": "many" if key == "bad" else "1"})
    bucket.delete_object(Key="gone")
    database.start()
    assert delivered(bucket.server)["deadLetters"] == 1
    assert sorted(map(key_of, records(database, name).values())) == ["first", "last"]


@pytest.mark.parametrize("kind", KINDS)
def test_access_format_outlasts_an_outage(launch, request, kind):
    database = request.getfixturevalue(kind)
    bucket = notifying(launch, kind, database.block("log") | {"format": "access"})
    assert_outlasts_outage(bucket, database.stop, database.start, lambda: database.log("log"))


@pytest.mark.parametrize("kind", KINDS)
def test_namespace_format_keeps_one_entry_for_each_object(launch, request, kind):
    database = request.getfixturevalue(kind)
    bucket = notifying(launch, kind, database.block("objects"))
    for key in KEYS:
        bucket.put(key, b"1")
        bucket.put(key, b"22")
    put = wire.send_signed(bucket.server, "PUT", f"/{bucket.name}/agent", b"22", headers={"User-Agent": AGENT})
    assert put.status == 200
    assert delivered(bucket.server)["deadLetters"] == 0

    found = records(database, "objects")
    assert sorted(map(key_of, found.values())) == sorted([*KEYS, "agent"])
    assert {record["s3"]["object"]["size"] for record in found.values()} == {2}
    if kind != "elasticsearch":
        paths = {key: f"{bucket.name}/{key}" for key in (*KEYS, "agent")}
        if kind == "postgresql":
            paths["nul\0byte"] = f"{bucket.name}%2Fnul%00byte"
        assert {key_of(record): path for path, record in found.items()} == paths

    for key in KEYS:
        bucket.delete_object(Key=key)
    assert delivered(bucket.server)["deadLetters"] == 0
    assert [record["source"]["userAgent"] for record in records(database, "objects").values()] == [AGENT]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("fault", ["password", "authority"])
def test_events_wait_while_the_login_or_the_certificate_is_wrong(launch, request, kind, fault):
    block = request.getfixturevalue(kind).block("never")
    if fault == "authority":
        block["caFile"] = request.getfixturevalue("postgresql" if kind == "redis" else "redis").certificate.ca
    else:
        block = {
            key: text.replace(PASSWORD, "mistaken") if isinstance(text, str) else text for key, text in block.items()
        }
    bucket = notifying(launch, kind, block)
    bucket.put("key")
    status = wait_until(lambda: (now := target_status(bucket.server))["state"] == "down" and now, "the target is down")
    assert (status["backlog"], status["deadLetters"]) == (1, 0)
    assert ("certificate" in str(status)) == (fault == "authority"), status
    assert not any(secret in f"{status}{bucket.server.log()}" for secret in (PASSWORD, "mistaken"))


def test_postgresql_fills_a_table_of_another_schema_around_a_refused_row(launch, postgresql):
    postgresql.ask(
        "create schema app; create table app.files (key varchar primary key check (key !~ '/bad'), value jsonb)"
    )
    block = {"connectionString": postgresql.url(), "table": "App.Files", "caFile": postgresql.certificate.ca}
    assert_only_bad_is_rejected(notifying(launch, "postgresql", block), postgresql, "app.files")


def test_mysql_fills_a_table_of_the_older_layout_around_a_refused_row(launch, mysql):
    mysql.ask("create table s3.old (key_name varchar(700) primary key check (key_name not like '%/bad'), value json)")
    assert_only_bad_is_rejected(notifying(launch, "mysql", mysql.block("s3.old")), mysql, "old")


def test_elasticsearch_fills_an_index_around_a_refused_document(launch, elasticsearch):
    fields = {"Records.s3.object.userMetadata.X-Amz-Meta-Count": {"type": "long"}}
    elasticsearch.ask("PUT", "/typed", {"mappings": {"properties": fields}})
    url = f"https://events:{quote(PASSWORD, safe='')}@127.0.0.1:{elasticsearch.gate_port}"
    block = {"url": url, "index": "typed", "caFile": elasticsearch.certificate.ca}
    assert_only_bad_is_rejected(notifying(launch, "elasticsearch", block), elasticsearch, "typed")


def test_elasticsearch_id_is_the_one_that_minio_gives(launch, elasticsearch):
    bucket = Bucket.create(notifying(launch, "elasticsearch", elasticsearch.block("ids")).server, "photos")
    notify(bucket, queue_rule("1:elasticsearch"))
    bucket.put("a b+c.txt")
    delivered(bucket.server)
    # Observed from MinIO's release of 2025-01-20.
    assert list(elasticsearch.entries("ids")) == ["lOSfQ54xAJsGqIV1uVG3IWpr9fZDR9QC5BFoeNRPQRI="]


@pytest.mark.parametrize(
    ("kind", "block", "named"),
    [
        ("postgresql", {"connectionString": "host=127.0.0.1 password=hidden krbsrvname=x"}, "krbsrvname"),
        ("postgresql", {"connectionString": "postgres://me:hidden@127.0.0.1/s3?sslmode=allow"}, "sslmode"),
        ("postgresql", {"connectionString": "password=hidden", "table": 'a"; drop table b'}, "SCHEMA.TABLE"),
        ("mysql", {"dsnString": "me:hidden@tcp(127.0.0.1)/s3?tls=skip-verify"}, "always verified"),
        ("mysql", {"dsnString": "me:hidden@tcp(127.0.0.1)/s3?allowAllFiles=true"}, "allowAllFiles"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(launch, kind, block, named):
    with pytest.raises(AssertionError, match=named) as refusal:
        launch(config={"notify": {kind: {"1": {"enable": True, "table": "events"} | block}}})
    assert "hidden" not in str(refusal.value)

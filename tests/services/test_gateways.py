"""Several gateways over PostgreSQL and SeaweedFS are one server, also while gateways and the database fail."""

import collections
import http.client
import itertools
import re
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from harness import wire
from harness.bucket import Bucket
from harness.content import KIB, MIB, MIN_PART, noise
from harness.databases import running
from harness.events import delivered, key_of, notify, queue_rule
from harness.fleet import Fleet
from harness.identities import Caller, allow, deny, policy
from harness.postgres import Postgres
from harness.sdk import refused
from harness.stand_in import stand_in
from harness.stores import Seaweed
from harness.waiting import wait_until


@pytest.fixture(scope="module")
def seaweed(tmp_path_factory):
    yield from Seaweed(tmp_path_factory.mktemp("seaweed")).while_running()


@pytest.fixture(scope="module")
def pair(launch_for_module, seaweed):
    return Fleet(launch_for_module, seaweed)


def test_a_write_on_one_gateway_binds_the_next_read_and_listing_on_the_other(pair):
    views = pair.bucket()
    for turn, size in enumerate([10, 20 * KIB, 0, 4 * KIB, 30 * KIB] * 4):
        writer, reader = views[turn % 2], views[1 - turn % 2]
        writer.put("key", noise(size, turn))
        assert reader.read("key") == noise(size, turn)
        assert [entry["Size"] for entry in reader.listing()] == [size]
        if turn % 3 == 0:
            reader.delete_object(Key="key")
            writer.assert_absent("key")


def test_a_bucket_that_is_made_anew_or_changed_is_not_served_from_memory(pair):
    one, other = pair.bucket()
    other.put("key", b"old")
    assert other.read("key") == b"old"
    one.delete_all()
    one.delete_bucket()
    with refused(404, "NoSuchBucket"):
        other.put("key", b"lost")
    one.create_bucket()
    one.put("key", b"new")
    assert other.read("key") == b"new"
    one.set_versioning("Enabled")
    assert other.put("key", b"newer")["VersionId"] != "null"
    assert len(one.list_object_versions()["Versions"]) == 2


def test_revoking_a_key_or_a_right_on_one_gateway_binds_the_next_request_on_the_other(pair):
    one, other = pair.bucket()
    one.put("key", b"secret")
    root = Caller(pair[0])
    user = root.new_user(allow("s3:*"))
    elsewhere = other.through(Caller(pair[1], user.access_key, user.secret_key).s3)
    assert elsewhere.read("key") == b"secret"
    one.put_bucket_policy(Policy=policy(deny("s3:GetObject", f"arn:aws:s3:::{one.name}/*", Principal="*")))
    with refused(403, "AccessDenied"):
        elsewhere.read("key")
    one.delete_bucket_policy()
    assert elsewhere.read("key") == b"secret"
    root.iam.delete_access_key(UserName=user.name, AccessKeyId=user.access_key)
    with refused(403, "InvalidAccessKeyId"):
        elsewhere.read("key")


def test_a_lock_holds_on_every_gateway(pair):
    one, other = (Bucket(gateway, "locked") for gateway in pair.gateways)
    one.create_bucket(ObjectLockEnabledForBucket=True)
    version = {"Key": "key", "VersionId": other.put("key", b"kept")["VersionId"]}
    until = datetime.now(UTC) + timedelta(days=1)
    one.put_object_retention(**version, Retention={"Mode": "COMPLIANCE", "RetainUntilDate": until})
    with refused(403, "AccessDenied"):
        other.delete_object(**version)


def test_a_quota_is_exact_across_gateways_and_either_explains_a_refusal(pair):
    views = pair.bucket()
    Caller(pair[0]).admin("quota", "set", views[0].name, "--objects", "10")

    def put(number):
        return wire.send_signed(pair[number % 2], "PUT", f"/{views[0].name}/{number}", b"body")

    with ThreadPoolExecutor(16) as pool:
        assert sorted(answer.status for answer in pool.map(put, range(40))) == [200] * 10 + [403] * 30
    told = Caller(pair[1]).admin("explain", put(40).headers["x-amz-request-id"])
    assert (told["code"], told["server"].endswith(f":{pair[0].port}")) == ("QuotaExceeded", True)


def test_generated_secrets_are_the_same_on_gateways_that_start_at_once(launch, seaweed):
    first = Fleet(launch, seaweed, 0)
    with ThreadPoolExecutor(3) as pool:
        servers = list(pool.map(lambda _: launch(config=first.config, credentials=False, tls=True), range(3)))
    for name in ("credentials.env", "master.key", "tls/ca.crt"):
        assert len({(server.data / name).read_text() for server in servers}) == 1
    assert sum("export AWS_SECRET_ACCESS_KEY=" in server.printed() for server in servers) == 1
    bucket = Bucket.create(servers[0])
    bucket.put("key", b"sealed", ServerSideEncryption="AES256")
    assert Bucket(servers[2], bucket.name).read("key") == b"sealed"


def test_a_gateway_whose_first_start_failed_takes_the_master_key_of_the_others(launch, seaweed, tmp_path):
    settings, data = {"config": Fleet(launch, seaweed, 0).config, "credentials": False}, tmp_path / "data"
    data.mkdir()
    # It is read after the master key has been generated.
    (data / "credentials.env").touch()
    with pytest.raises(AssertionError, match="remove the file to get a new credential"):
        launch(data=data, **settings)
    other = launch(**settings)
    launch(data=data, **settings)
    assert (data / "master.key").read_text() == (other.data / "master.key").read_text()


def test_each_step_of_a_multipart_upload_can_go_to_another_gateway(pair):
    one, other = pair.bucket()
    upload, parts = one.begin("key"), [noise(MIN_PART), noise(1000)]
    for number, (upload.bucket, part) in enumerate(zip([other, one], parts, strict=True), 1):
        upload.send(number, part)
    upload.bucket = other
    upload.complete()
    assert one.read("key") == b"".join(parts)


def test_a_download_survives_a_delete_on_another_gateway_and_the_space_returns_after_it(launch, seaweed):
    fleet = Fleet(launch, seaweed)
    name, body = fleet.bucket()[0].name, noise(30 * MIB)
    deleter, reader = Bucket(fleet.leader(), name), Bucket(fleet.followers()[0], name)
    deleter.put("large", body)
    large = fleet.pool_objects()
    download = reader.get_object(Key="large")["Body"]
    start = download.read(KIB)
    deleter.delete_object(Key="large")
    # Once a later deletion is collected, the collector has been past this one.
    deleter.put("later", noise(20 * KIB))
    deleter.delete_object(Key="later")
    wait_until(lambda: fleet.pool_objects().keys() <= large.keys(), "the later object is collected")
    assert fleet.pool_objects() == large
    assert start + download.read() == body
    wait_until(lambda: not fleet.pool_objects(), "the space returns")


def test_what_a_killed_gateway_was_uploading_is_collected_and_what_a_live_one_is_uploading_is_not(launch, seaweed):
    fleet = Fleet(launch, seaweed)
    name, body = fleet.bucket()[0].name, noise(10 * MIB)
    victim, survivor = Bucket(fleet.leader(), name), Bucket(fleet.followers()[0], name)

    def begin(bucket):
        before = fleet.pool_objects().keys()
        upload = wire.begin_upload(bucket.server, bucket.presign("put_object", "key"), len(body), body[: 9 * MIB])
        return upload, wait_until(lambda: fleet.pool_objects().keys() - before, "the first piece is in the pool")

    (_cut, orphans), (going_on, _) = begin(victim), begin(survivor)
    victim.server.kill()
    wait_until(lambda: not orphans & fleet.pool_objects().keys(), "the orphan is collected")
    going_on.send(body[9 * MIB :])
    assert going_on.getresponse().status == 200
    assert survivor.read("key") == body


def test_a_gateway_that_stops_hands_over_the_lead_without_waiting_for_its_lease(launch, seaweed):
    fleet = Fleet(launch, seaweed, lease="1h")
    leader, (follower,) = fleet.leader(), fleet.followers()
    leader.stop()
    assert fleet.leader([follower]) is follower
    assert len(fleet.members(follower)) == 1


def test_a_put_takes_two_round_trips_and_a_get_one(launch, seaweed):
    with running(Postgres) as database:
        database.ask(f"CREATE ROLE counted SUPERUSER LOGIN PASSWORD '{database.environment['PGPASSWORD']}'")
        database.ask("ALTER ROLE counted SET log_statement = 'all'")
        fleet = Fleet(launch, seaweed, 1, url=database.url(), lease="1m")
        fleet.leader()
        # A follower, so that only its heartbeat and its timed looks at the log, listeners and questions are left out.
        url = database.url().replace("//stowd:", "//counted:")
        bucket = Bucket.create(fleet.add({"metadata": {"engine": "postgres", "url": url}}))
        background = re.compile(rf'stowd\.beat|stowd\.advance_log|\\x({b"El".hex()}|{b"Xq".hex()})"')

        def calls():
            entries = (database.folder / "log").read_text().split("LOG:  execute ")[1:]
            return sum("stowd." in entry and not background.search(entry) for entry in entries)

        def count(request):
            before = calls()
            request()
            return calls() - before

        def trips(request):
            """The first request fills caches, and other background work can add to any."""
            return min(count(request) for _ in range(4))

        keys = map(str, itertools.count())
        for versioning, body in itertools.product(["", "Enabled"], [noise(4 * KIB), noise(100 * KIB)]):
            if versioning:
                bucket.set_versioning(versioning)
            assert trips(lambda body=body: bucket.put("key", body)) == 2
            assert trips(lambda body=body: bucket.put(next(keys), body, IfNoneMatch="*")) == 2
            assert trips(lambda: bucket.read("key")) == 1
            assert trips(lambda: bucket.head_object(Key="key")) == 1


class Load:
    """Writers on every gateway, which remember what was acknowledged. All of them enter each create-only race."""

    def __init__(self, gateways, bucket):
        self.bucket, self.is_over = bucket, threading.Event()
        self.kept, self.deleted, self.winners = {}, set(), collections.defaultdict(list)
        self.answers = {gateway: collections.Counter() for gateway in gateways}
        self.pool = ThreadPoolExecutor(2 * len(gateways))
        self.writers = [self.pool.submit(self.write, each, number) for number, each in enumerate(gateways * 2)]

    def call(self, gateway, method, key, body=b"", headers=None):
        try:
            status = wire.send_signed(gateway, method, f"/{self.bucket}/{key}", body, headers).status
        except (OSError, http.client.HTTPException):
            status = None
        self.answers[gateway][status] += 1
        if status in (None, 503):
            self.is_over.wait(0.05)
        return status

    def write(self, gateway, number):
        for turn in itertools.takewhile(lambda _: not self.is_over.is_set(), itertools.count()):
            key = f"own-{number}-{turn}"
            body = noise(20 * KIB if turn % 2 else 100, key)
            if self.call(gateway, "PUT", key, body) == 200:
                if turn % 3:
                    self.kept[key] = body
                elif self.call(gateway, "DELETE", key) == 204:
                    self.deleted.add(key)
            race = f"race-{len(self.kept) // 4}"
            if self.call(gateway, "PUT", race, body, {"If-None-Match": "*"}) == 200:
                self.winners[race].append(body)

    def goes_on(self, gateways, status=200):
        goals = {gateway: self.answers[gateway][status] + 20 for gateway in gateways}
        wait_until(lambda: all(self.answers[each][status] >= goal for each, goal in goals.items()), f"{status} comes")

    def end(self):
        self.is_over.set()
        for writer in self.writers:
            writer.result()


def blob_names(fleet):
    return {key.rpartition("/")[2].partition(".")[0] for key in fleet.pool_objects()}


def run_of(fleet, view):
    """The start of the name of each blob that this gateway writes. Nothing else may write meanwhile."""
    before = blob_names(fleet)
    view.put(f"from-{view.server.port}", noise(20 * KIB))
    (name,) = blob_names(fleet) - before
    return name.partition("-")[0]


def listed_for_deletion(database):
    """The names of the blobs that the sweeper is to delete now, and of those that it is to delete later."""
    now, later = set(), set()
    for key in database.ask("SELECT encode(key, 'hex') FROM stowd.rows WHERE key LIKE 't%'").split():
        milliseconds, run, serial = struct.unpack(">3Q", bytes.fromhex(key)[-24:])
        (later if milliseconds > time.time() * 1000 else now).add(f"{run:016x}-{serial:x}")
    return now, later


def test_nothing_is_lost_to_a_kill_a_freeze_and_a_failover_under_load(launch, seaweed):
    with (
        running(Postgres) as primary,
        primary.synchronous_standby() as standby,
        stand_in(lambda _: (200, b"")) as hook,
    ):
        config = {"notify": {"webhook": {"1": {"enable": True, "endpoint": hook.url}}}}
        fleet = Fleet(launch, seaweed, 3, url=primary.url(also=[standby]), config=config)
        views = fleet.bucket()
        notify(views[0], queue_rule("1:webhook"))
        runs = {view.server: run_of(fleet, view) for view in views}
        load = Load(fleet.gateways, views[0].name)
        try:
            load.goes_on(fleet.gateways)

            victim, others = fleet.leader(), fleet.followers()
            victim.kill()
            sleeper = fleet.leader(others)
            load.goes_on(others)
            victim.start()
            with fleet.frozen(sleeper):
                awake = [each for each in fleet.gateways if each is not sleeper]
                fleet.leader(awake)
                load.goes_on(awake)
            load.goes_on(fleet.gateways)

            processes = [gateway.process.pid for gateway in fleet.gateways]
            primary.kill()
            for gateway in fleet.gateways:
                wait_until(lambda gateway=gateway: not gateway.is_ready(), "the gateway misses the database")
                assert wire.send_signed(gateway, "GET", f"/{load.bucket}/key").error() == (503, "ServiceUnavailable")
                assert wire.send(gateway, "GET", "/_stowd/health/live").status == 200
            standby.promote()
            load.goes_on(fleet.gateways)
        finally:
            load.end()

        assert processes == [gateway.process.pid for gateway in fleet.gateways]
        assert not any("starting again" in gateway.log() for gateway in fleet.gateways)
        assert set().union(*load.answers.values()) <= {200, 204, 412, 503, None}
        assert all(len(bodies) == 1 for bodies in load.winners.values())
        assert sum(answers[412] for answers in load.answers.values()) > len(load.winners) > 10

        # Until its next heartbeat, a gateway that wakes writes under names that were revoked while it slept.
        # Each such name is deleted once more, much later. All other garbage has to go now.
        listing = views[0].listing()
        large = sum(entry["Size"] > 4 * KIB for entry in listing)

        def is_collected():
            blobs, (now, later) = blob_names(fleet), listed_for_deletion(standby)
            return not now and len(blobs - {name for name in later if name.startswith(runs[sleeper])}) == large

        wait_until(is_collected, "the garbage is collected")
        acknowledged = load.kept | {race: body for race, (body,) in load.winners.items()}
        stored = {entry["Key"]: view.read(entry["Key"]) for entry, view in zip(listing, itertools.cycle(views))}
        assert {key: stored.get(key) for key in acknowledged} == acknowledged
        assert not load.deleted & stored.keys()

        delivered(fleet[0])
        records = [request.json["Records"][0] for request in hook.requests if request.json]
        heard = {(record["eventName"], key_of(record)) for record in records}
        assert {("s3:ObjectCreated:Put", key) for key in stored.keys() | load.deleted} <= heard
        assert {("s3:ObjectRemoved:Delete", key) for key in load.deleted} <= heard
        print(
            f"{len(acknowledged)} kept, {len(load.deleted)} deleted, {len(load.winners)} races, {len(records)} events"
        )

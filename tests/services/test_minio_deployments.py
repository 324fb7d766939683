"""`stowd server` where `minio server` was: its flags and variables, probes, metrics and Veeam's objects."""

import base64
import hashlib
import hmac
import json
import shutil
import socket
import time
from types import SimpleNamespace

import pytest
import yaml

from harness import programs, wire
from harness.bucket import Bucket
from harness.daemon import Certificate
from harness.drives import Pool, shard_files
from harness.identities import Caller, allow
from harness.prometheus import scraping
from harness.server import Server
from harness.stand_in import stand_in
from harness.stores import Minio
from harness.waiting import DEADLINE_SECONDS, wait_until

LOOPBACK = "127.0.0.1:0"
CLUSTER = "/minio/v2/metrics/cluster"
VEEAM = ".system-d26a9498-cb7c-4a87-a44a-8ae204f5ba6c"


@pytest.fixture
def prepare(tmp_path):
    """Takes what follows `stowd server`, and MinIO's variables without their prefix."""
    servers = []

    def prepare(*arguments, credentials=True, **variables):
        server = Server(tmp_path / f"server-{len(servers)}", credentials=credentials)
        server.command = [programs.stowd_binary(), "server", *arguments]
        server.own_environment = {name.replace("STOWD_", "MINIO_"): it for name, it in server.own_environment.items()}
        server.own_environment |= {f"MINIO_{name}": str(it) for name, it in {"ADDRESS": LOOPBACK, **variables}.items()}
        servers.append(server)
        return server

    yield prepare
    for server in servers:
        server.kill()


@pytest.fixture
def start(prepare):
    def start(*arguments, **variables):
        server = prepare(*arguments, **variables)
        server.start()
        return server

    return start


def refusal(server):
    return programs.run(server.command, server.own_environment, succeeds=False).stderr


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in [folder, *folder.rglob("*")]}


def test_one_folder_is_a_store_that_serve_opens_too(start, launch, tmp_path):
    server = start(tmp_path / "data", credentials=False)
    Bucket.create(server, "kept").put("a", b"text")
    server.stop()
    assert Bucket(launch(data=tmp_path / "data", engine="fjall"), "kept").read("a") == b"text"


@pytest.mark.parametrize("has_home", [True, False])
def test_a_range_is_a_pool_that_survives_the_loss_of_a_drive_and_of_the_home(prepare, tmp_path, has_home):
    server = prepare(VOLUMES=f"{tmp_path}/d{{1...3}} {tmp_path}/other", STORAGE_CLASS_STANDARD="EC:1")
    if not has_home:
        server.own_environment |= {"HOME": str(tmp_path / "absent"), "TMPDIR": str(tmp_path)}
    server.start()
    bucket = Bucket.create(server)
    bucket.put("a", b"x" * 300_000)
    assert all(shard_files(tmp_path / name) for name in ("d1", "d2", "d3", "other"))
    server.stop()
    assert (server.home / ".stowd").exists() == has_home
    shutil.rmtree(server.home)
    server.home.mkdir()
    shutil.rmtree(tmp_path / "d1")
    server.start()
    assert bucket.read("a") == b"x" * 300_000


@pytest.mark.parametrize(
    ("arguments", "variables", "words"),
    [
        ([], {}, "expected a folder"),
        (["http://127.0.0.{1...4}/data"], {}, "docs/scale-out.md"),
        (["d{1..4}"], {}, "three dots"),
        (["d{1...4}"], {"STORAGE_CLASS_STANDARD": "EC:3"}, "at most EC:2"),
        (["d", "-S", "/dev/null"], {}, "certificates in /dev/null"),
        (["d"], {"CONSOLE_ADDRESS": "9001"}, "MINIO_CONSOLE_ADDRESS: expected HOST:PORT"),
        (["d"], {"CONFIG_ENV_FILE": "absent"}, "MINIO_CONFIG_ENV_FILE: cannot read absent"),
        (["d"], {"DEFAULT_BUCKETS": "media:open"}, "MINIO_DEFAULT_BUCKETS: expected none"),
        (["d"], {"PROMETHEUS_AUTH_TYPE": "basic"}, "expected jwt or public"),
    ],
)
def test_a_wrong_start_names_its_cause_and_makes_nothing(prepare, arguments, variables, words):
    server = prepare(*arguments, **variables)
    assert words in refusal(server)
    assert list(server.home.iterdir()) == []


def test_the_data_of_a_real_minio_is_left_as_it_is(prepare, tmp_path):
    (tmp_path / "minio").mkdir()
    for minio in Minio(tmp_path / "minio").while_running():
        drives = [str(tmp_path / "minio/new"), str(minio.data)]
    config = tmp_path / "stowd.json"
    config.write_text(json.dumps({"version": "34", "pools": {"second": {"drives": drives}}}))
    before = snapshot(tmp_path / "minio")
    for arguments in (
        ["server", drives[1]],
        ["server", *drives],
        ["serve", "--data", drives[1]],
        ["serve", "--config", config],
    ):
        server = prepare()
        server.command[1:] = [*arguments, "--address", LOOPBACK]
        said = refusal(server)
        assert f"{drives[1]} holds MinIO's data" in said
        assert "`stowd import http://OLD:9000 --apply`" in said
        assert "docs/migration.md" in said
        assert (snapshot(tmp_path / "minio"), list(server.home.iterdir())) == (before, [])


def test_certificates_come_from_the_flag_or_the_home(prepare, tmp_path):
    certificate = Certificate(tmp_path / "issued")
    for by_flag in True, False:
        port, flags = free_port(), ["-S", tmp_path / "certs"] if by_flag else []
        server = prepare(tmp_path / "data", "--address", f"127.0.0.1:{port}", *flags)
        folder = tmp_path / "certs" if by_flag else server.home / ".minio/certs"
        folder.mkdir(parents=True)
        shutil.copy(certificate.cert, folder / "public.crt")
        assert "both public.crt and private.key" in refusal(server)
        shutil.copy(certificate.key, folder / "private.key")
        server.spawn()
        wait_until(server.printed, "stowd is ready")
        secure = SimpleNamespace(tls=True, port=port, ca_bundle=certificate.ca)
        assert wire.send(secure, "GET", "/minio/health/live").status == 200
        server.stop()


@pytest.mark.parametrize("flag", ["--quiet", "--json", "--anonymous"])
def test_flags_that_keep_the_secret_out_of_the_output(prepare, tmp_path, flag):
    server = prepare(flag, tmp_path / "data", credentials=False)
    server.spawn()
    wait_until(lambda: "credentials.env" in server.log(), "stowd tells where the credential is")
    server.stop()
    secret = (tmp_path / "data/credentials.env").read_text().split("=")[-1].strip()
    assert secret not in server.printed() + server.log()
    assert ("AWS_ENDPOINT_URL" in server.printed()) == (flag == "--anonymous")
    assert all(line.startswith("{") == (flag == "--json") for line in server.log().splitlines())


def test_a_unit_is_told_of_the_start_and_needs_neither_certificates_nor_a_console(prepare, tmp_path):
    with (
        socket.socket(type=socket.SOCK_DGRAM, family=socket.AF_UNIX) as systemd,
        socket.create_server(("127.0.0.1", 0)) as taken,
    ):
        systemd.bind(str(tmp_path / "notify"))
        systemd.settimeout(DEADLINE_SECONDS)
        server = prepare(
            tmp_path / "data",
            "-S",
            tmp_path / "absent",
            BROWSER="off",
            CONSOLE_ADDRESS=f"127.0.0.1:{taken.getsockname()[1]}",
        )
        server.own_environment["NOTIFY_SOCKET"] = systemd.getsockname()
        server.start()
        assert systemd.recv(100) == b"READY=1"
    assert "so it gives no TLS" in server.log()


def test_root_access_and_cors_come_from_variables(start, tmp_path):
    origin = "https://example.net"
    server = start(
        tmp_path / "data", API_ROOT_ACCESS="off", API_CORS_ALLOW_ORIGIN=origin, DEFAULT_BUCKETS="media:download"
    )
    assert wire.send_signed(server, "GET", "/").status == 403
    assert (
        wire.send(server, "GET", "/media", headers={"Origin": origin}).headers["Access-Control-Allow-Origin"] == origin
    )


def test_console_address_moves_the_console_alone(start, tmp_path):
    console = SimpleNamespace(tls=False, port=free_port())
    server = start(tmp_path / "data", "--console-address", f"127.0.0.1:{console.port}", PROMETHEUS_AUTH_TYPE="public")
    answer = wire.send(console, "GET", "/")
    assert (answer.status, answer.headers["Location"]) == (302, "/_stowd/console/")
    assert [wire.send(port, "GET", "/_stowd/console/login").status for port in (console, server)] == [200, 403]
    statuses = [
        wire.send(server, "GET", path).status for path in ("/minio/health/live", CLUSTER, "/_stowd/metrics", "/")
    ]
    assert statuses == [200, 200, 403, 403]
    server.run(programs.stowd_binary(), "admin", "user", "list")


def test_an_env_file_with_buckets_a_target_and_encryption(start, tmp_path):
    with stand_in(lambda _: (200, b"")) as hook:
        lines = [
            "# As in /etc/default/minio",
            f'MINIO_VOLUMES="{tmp_path}/data"',
            "export MINIO_DEFAULT_BUCKETS='logs,media:download;drop:upload'",
            "MINIO_NOTIFY_WEBHOOK_ENABLE_PRIMARY=on",
            f"MINIO_NOTIFY_WEBHOOK_ENDPOINT_PRIMARY={hook.url}",
            "MINIO_NOTIFY_WEBHOOK_AUTH_TOKEN_PRIMARY=token",
            "MINIO_KMS_AUTO_ENCRYPTION=on",
            "MINIO_SCANNER_SPEED=slow",
        ]
        (tmp_path / "env").write_text("\n".join(lines))
        server = start(CONFIG_ENV_FILE=tmp_path / "env", DEFAULT_BUCKETS="overruled", ROOT_USER_FILE="access_key")
        assert "have no effect: MINIO_SCANNER_SPEED\n" in server.log()
        names = [bucket["Name"] for bucket in server.s3.list_buckets()["Buckets"]]
        assert names == ["drop", "logs", "media"]
        rule = {"QueueArn": "arn:minio:sqs::PRIMARY:webhook", "Events": ["s3:ObjectCreated:*"]}
        logs = Bucket(server, "logs")
        logs.put_bucket_notification_configuration(NotificationConfiguration={"QueueConfigurations": [rule]})
        assert [Bucket(server, name).put("a", b"text")["ServerSideEncryption"] for name in names] == ["aws:kms"] * 3
        assert logs.put("b", ServerSideEncryption="AES256")["ServerSideEncryption"] == "AES256"
        statuses = [[wire.send(server, method, f"/{name}/a").status for method in ("GET", "PUT")] for name in names]
        assert statuses == [[403, 200], [403, 403], [200, 403]]
        (sent,) = wait_until(lambda: [it for it in hook.requests if it.json.get("Key") == "logs/a"], "the event comes")
        assert sent.headers["Authorization"] == "Bearer token"


def test_probes_follow_the_quorum_of_the_drives(launch, tmp_path):
    pool = Pool(launch, tmp_path, count=4, parity=2)

    def statuses():
        routes = ["live", "ready", "cluster/read", "cluster", "cluster?maintenance=true"]
        return [wire.send(pool.server, "HEAD", f"/minio/health/{route}").status for route in routes]

    assert statuses() == [200, 200, 200, 200, 412]
    assert wire.send(pool.server, "GET", "/minio/health/cluster").headers["X-Minio-Write-Quorum"] == "3"
    pool.server.stop()
    for path in pool.paths[:2]:
        shutil.rmtree(path)
    pool.server.start()
    assert statuses() == [200, 200, 200, 503, 412]


def test_prometheus_scrapes_with_the_jobs_that_mc_generates(launch, tmp_path):
    server = launch()
    bucket = Bucket.create(server)
    bucket.put("a", b"12345")
    bucket.assert_absent("b")
    environment, jobs = programs.bare_environment(server.home) | programs.mc_environment(server), []
    for words in [], ["node"], ["bucket"], ["resource"], ["--api-version", "v3"], ["api", "--api-version", "v3"]:
        printed = programs.run(["mc", "admin", "prometheus", "generate", "stowd", *words], environment).stdout
        jobs.append(yaml.safe_load(printed)["scrape_configs"][0] | {"job_name": f"job{len(jobs)}"})
    (tmp_path / "prometheus").mkdir()
    with scraping(tmp_path / "prometheus", jobs) as prometheus:
        wait_until(lambda: prometheus.values("up") == [1] * len(jobs), "every job is scraped")
        for query, value in {
            "minio_cluster_usage_total_bytes": 5,
            "minio_cluster_usage_object_total": 1,
            "minio_cluster_bucket_total": 1,
            "minio_cluster_health_status": 1,
            "minio_cluster_drive_offline_total": 0,
            "minio_cluster_capacity_usable_total_bytes": shutil.disk_usage(server.data).total,
            'minio_node_drive_total_bytes{job="job3"}': shutil.disk_usage(server.data).total,
            'minio_s3_requests_total{job="job0",api="putobject"}': 1,
            'minio_s3_requests_4xx_errors_total{job="job1",api="getobject"}': 1,
            f'minio_bucket_usage_total_bytes{{bucket="{bucket.name}"}}': 5,
            "minio_cluster_usage_objects_count": 1,
            'minio_api_requests_total{job="job5",name="PutObject"}': 1,
        }.items():
            assert prometheus.values(query) == [value], query


def test_metrics_need_a_sound_token_of_someone_with_the_right(server):
    def status(holder, secret=None, algorithm="HS512", path=CLUSTER, **claims):
        def encode(data):
            return base64.urlsafe_b64encode(data).rstrip(b"=")

        claims = {"iss": "prometheus", "sub": holder.access_key, "exp": int(time.time()) + 60} | claims
        message = b".".join(encode(json.dumps(part).encode()) for part in ({"alg": algorithm}, claims))
        token = message + b"." + encode(hmac.digest((secret or holder.secret_key).encode(), message, "sha512"))
        return wire.send(server, "GET", path, headers={"Authorization": f"Bearer {token.decode()}"}).status

    root = Caller(server)
    scraper, writer = root.new_user(allow("admin:Prometheus")), root.new_user(allow("s3:*"))
    assert (status(scraper), status(writer), wire.send(server, "GET", CLUSTER).status) == (200, 403, 403)
    for fault in {"secret": "wrong"}, {"algorithm": "none"}, {"iss": "other"}, {"exp": 1}, {"exp": None}, {"sub": "x"}:
        assert status(scraper, **fault) == 403, fault
    assert status(scraper, path="/minio/metrics/v3/debug/go") == 501


def test_veeam_reads_the_system_and_the_capacity(launch):
    server = launch(config={"provision": {"buckets": {"plain": {}, "small": {"quota": {"bytes": 1000}}}}})

    def get(bucket, name):
        return wire.send_signed(server, "GET", f"/{bucket}/{VEEAM}/{name}.xml")

    system, small = get("plain", "system"), Bucket(server, "small")
    assert (system.field("ProtocolVersion"), system.field("CapacityInfo")) == ('"1.0"', "true")
    head = small.head_object(Key=f"{VEEAM}/system.xml")
    assert (head["ContentLength"], head["ETag"]) == (len(system.body), f'"{hashlib.md5(system.body).hexdigest()}"')
    assert small.read(f"{VEEAM}/system.xml", Range="bytes=2-4") == b"xml"
    small.put("a", b"x" * 300)
    assert [get("small", "capacity").field(it) for it in ("Capacity", "Available", "Used")] == ["1000", "700", "300"]
    assert get("plain", "capacity").field("Capacity") == str(shutil.disk_usage(server.data).total)
    assert (small.names(), get("absent", "system").status) == (["a"], 404)
    assert wire.send(server, "GET", f"/plain/{VEEAM}/capacity.xml").status == 403

"""The recipes of docs/recipes.md. Each application runs as a user who has only the policy shown there."""

import contextlib
import hashlib
import http.client
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import programs, team
from harness.bucket import Bucket
from harness.content import MIB, noise
from harness.waiting import DEADLINE_SECONDS, wait_until

RECIPES = (Path(__file__).parents[2] / "docs" / "recipes.md").read_text()
AS_APP = {"AWS_ACCESS_KEY_ID": team.USER["accessKey"], "AWS_SECRET_ACCESS_KEY": team.USER["secretKey"]}


def recipe(heading, language, server=None):
    section = RECIPES.partition(f"## {heading}\n")[2].partition("\n## ")[0]
    text = re.search(rf"```{language}\n(.*?)```", section, re.DOTALL)[1]
    return text.replace("127.0.0.1:9000", f"127.0.0.1:{server.port}") if server else text


@pytest.fixture
def apps(launch):
    statements = json.loads(recipe("The user", "json"))["Statement"]
    bucket = Bucket.create(launch(config=team.config(*statements)), "apps")
    with team.denied():
        team.as_user(Bucket.create(bucket.server)).list_objects_v2()
    return bucket


def python(server, code):
    return server.run(sys.executable, "-c", code, environment=AS_APP).stdout.strip()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def test_pyarrow_and_duckdb_write_and_query_each_others_parquet(apps):
    server = apps.server
    assert python(server, recipe("pyarrow", "python", server)) == "100000"
    # conda-forge builds the extension itself, so DuckDB has not signed it.
    script = "SET autoinstall_known_extensions = false;" + recipe("DuckDB", "sql", server)
    assert (
        server.run("duckdb", "-unsigned", "-csv", "-noheader", "-c", script, environment=AS_APP).stdout.split()[-1]
        == "100000,4999950000"
    )
    read = (
        recipe("pyarrow", "python", server).partition("table =")[0]
        + "print(ds.dataset('apps/data/summary.parquet', filesystem=s3).count_rows())"
    )
    assert python(server, read) == "4"


def test_two_delta_writers_lose_no_commit(apps):
    start, _, append = recipe("Delta Lake", "python", apps.server).rstrip().rpartition("\n")
    python(apps.server, f"{start}\n{append}")
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(python, [apps.server] * 2, [f"{start}\nfor _ in range(10): {append}"] * 2))
    count = "table = deltalake.DeltaTable(path, storage_options=options)\n"
    # With the other engine, pyarrow's threads call into Python while it exits, and now and then abort it.
    count += "print(table.version(), table.to_pyarrow_table(engine='datafusion').num_rows)"
    assert python(apps.server, f"{start}\n{count}") == "20 63"


def test_registry_pushes_and_pulls_a_layer_in_parts(apps, tmp_path):
    port, layer = free_port(), noise(23 * MIB)
    digest = f"sha256:{hashlib.sha256(layer).hexdigest()}"
    config = tmp_path / "registry.yml"
    config.write_text(
        recipe("A container registry", "yaml", apps.server).replace("127.0.0.1:5000", f"127.0.0.1:{port}")
    )

    def call(method, path, body=None):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=DEADLINE_SECONDS)) as connection:
            connection.request(method, path.removeprefix(f"http://127.0.0.1:{port}"), body)
            response = connection.getresponse()
            return response.status, response.headers["Location"], response.read()

    def is_up():
        with contextlib.suppress(OSError):
            return call("GET", "/v2/")[0] == 200

    environment = programs.bare_environment(tmp_path / "home") | AS_APP
    with subprocess.Popen(["docker-registry", "serve", config], env=environment) as registry:
        try:
            wait_until(is_up, "the registry answers")
            location = call("POST", "/v2/app/blobs/uploads/")[1]
            location = call("PATCH", location, layer[: 11 * MIB])[1]
            assert call("PUT", f"{location}&digest={digest}", layer[11 * MIB :])[0] == 201
            assert call("GET", f"/v2/app/blobs/{digest}")[2] == layer
        finally:
            registry.kill()
    assert any(entry["Size"] == len(layer) and "-" in entry["ETag"] for entry in apps.listing())


@pytest.fixture
def cluster_folder():
    """PostgreSQL does not run as root, and its user cannot enter pytest's folders."""
    with tempfile.TemporaryDirectory() as folder:
        if os.geteuid() == 0:
            shutil.chown(folder, "nobody")
        yield Path(folder)


def test_barman_backs_up_and_restores_postgresql_with_its_wal(apps, cluster_folder):
    tools = max(Path("/usr/lib/postgresql").glob("*/bin"))
    environment = AS_APP | {
        "PATH": f"{tools}:/usr/bin:/bin",
        "HOME": str(cluster_folder),
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    environment |= {"PGHOST": str(cluster_folder), "PGUSER": "postgres", "PGDATA": str(cluster_folder / "live")}

    def shell(command):
        user = "nobody" if os.geteuid() == 0 else None
        done = subprocess.run(
            ["sh", "-ec", command], env=environment, user=user, cwd=cluster_folder, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    backup, restore = recipe("PostgreSQL backups", "sh", apps.server).strip().splitlines()
    start = f'pg_ctl start --log log --options "-c listen_addresses= -k {cluster_folder}"'
    shell("initdb --username postgres --no-sync")
    with (cluster_folder / "live" / "postgresql.conf").open("a") as settings:
        settings.write(recipe("PostgreSQL backups", "ini", apps.server))
    try:
        shell(f"{start} && psql -c 'create table t as select generate_series(1, 1000) n' && {backup}")
        shell("psql -c 'insert into t values (0)' -c 'select pg_switch_wal()' && pg_ctl stop && rm -r live")
        [backup_id] = {name.split("/")[4] for name in apps.names() if "/base/" in name}
        shell(f"{restore.replace('BACKUP_ID', backup_id)} && chmod 700 live && touch live/recovery.signal && {start}")
        wait_until(lambda: shell("psql -Atc 'select pg_is_in_recovery()'") == "f", "recovery has ended")
        assert shell("psql -Atc 'select count(*) from t'") == "1001"
    finally:
        shell("pg_ctl stop --mode immediate || true")


def test_opentofu_makes_a_user_and_a_bucket_and_reads_them_back_unchanged(launch):
    server = launch()
    (server.home / "main.tf").write_text(recipe("OpenTofu", "hcl", server))
    plugins = Path(shutil.which("tofu")).parents[1] / "plugins"

    # The provider is taken from beside the program, under the name that it has there.
    source = next(plugins.glob("*/hashicorp/aws")).relative_to(plugins)
    providers = {"terraform": {"required_providers": {"aws": {"source": str(source)}}}}
    (server.home / "providers.tf.json").write_text(json.dumps(providers))

    def tofu(*arguments):
        return server.run("tofu", *arguments, "-no-color", environment={"CHECKPOINT_DISABLE": "1"}).stdout

    tofu("init", "-plugin-dir", plugins)
    assert "10 added" in tofu("apply", "-auto-approve")
    assert "No changes" in tofu("plan", "-detailed-exitcode")
    assert Bucket(server, "archive").get_object_lock_configuration()["ObjectLockConfiguration"]["Rule"]
    assert "10 destroyed" in tofu("destroy", "-auto-approve")

"""The shell blocks of the README and the manual, run as written but for the names that stand for the reader's own."""

import re
import shutil
from datetime import datetime, timezone
from pathlib import Path

import pytest

from harness import programs, wire
from harness.bucket import Bucket
from harness.events import webhook
from harness.identities import allow, policy

ROOT = Path(__file__).parents[2]
RUN = "README access admin backup browsers encryption events identity lifecycle locks operations remote-targets"
RUN += " replication s3 storage upgrades"
# Their walk-throughs have tests of their own, or need Docker, a cluster, Vault, MinIO or an idle machine.
ELSEWHERE = "benchmarks compatibility deploy keys kubernetes mc migration monitoring recipes running sites targets"
# They build the project, or never end.
LEFT_OUT = re.compile(r"^make |--follow", re.M)
FOR_A_STOPPED_STORE = re.compile(r"^stowd (restore|fsck|migrate)", re.M)


def blocks(page):
    path = ROOT / "README.md" if page == "README" else ROOT / "docs" / f"{page}.md"
    return re.findall(r"```sh\n(.*?)```", path.read_text(), re.DOTALL)


def test_no_page_with_commands_is_overlooked():
    assert {page.stem for page in (ROOT / "docs").glob("*.md") if blocks(page.stem)} <= {*f"{RUN} {ELSEWHERE}".split()}


@pytest.fixture(scope="module")
def tokyo(launch_for_module):
    server = launch_for_module()
    for name in ("media", "photos"):
        Bucket.create(server, name).set_versioning("Enabled")
    return server


def config_for(page, tokyo, hook):
    keys = {"endpoint": tokyo.url, "accessKey": tokyo.access_key, "secretKey": tokyo.secret_key}
    pools = {name: {"url": f"s3://media/{page}/{name}", **keys} for name in ("default", "cold", "colder")}
    return {
        "events": {"notify": {"webhook": {"1": {"enable": True, "endpoint": hook.url}}}},
        "replication": {"remoteTargets": {"tokyo": keys}},
        "s3": {"pools": pools, "storageclass": {"classes": {"GLACIER": {"pool": "cold"}}}},
        "storage": {"pools": pools},
    }.get(page)


@pytest.mark.parametrize("page", RUN.split())
def test_the_commands_of_a_page_succeed_in_order(launch, tokyo, page):
    with webhook() as hook:
        server = launch(config=config_for(page, tokyo, hook))
        for name in ("site", "private", "logs", "photos"):
            Bucket.create(server, name).set_versioning("Enabled")
        Bucket(server, "photos").put("key", b"a photo")
        shutil.copy(ROOT / "README.md", server.home)
        (server.home / "data").symlink_to(server.data)
        (server.home / "policy.json").write_text(policy(allow("s3:*", "arn:aws:s3:::logs*")))
        (server.home / "tokyo.secret").write_text(tokyo.secret_key)
        own = {
            "BUCKET": "photos",
            "KEY": "key",
            "REQUEST_ID": wire.send(server, "GET", "/photos/key").headers["x-amz-request-id"],
            "2030-01-31T12:00:00Z": datetime.now(timezone.utc).isoformat(),
            "https://tokyo.example.net": tokyo.url,
            "replicator": tokyo.access_key,
        }
        scripts = [block for block in blocks(page) if not LEFT_OUT.search(block)]
        assert scripts
        for script in scripts:
            if FOR_A_STOPPED_STORE.search(script):
                server.stop()
            if "stowd restore" in script:
                shutil.rmtree(server.data / "index")
            for name, value in own.items():
                script = script.replace(name, value)
            server.run("bash", "-ec", f'PATH="{programs.stowd_binary().parent}:$PATH"\n{script}')

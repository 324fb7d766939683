"""A real Prometheus on loopback, with the config and the rules of `deploy/monitoring`."""

import contextlib
import json
import shutil
from pathlib import Path
from urllib.parse import urlencode

import yaml

from harness import wire
from harness.daemon import Daemon
from harness.waiting import wait_until

SHIPPED = Path(__file__).parents[2] / "deploy" / "monitoring"


class Prometheus(Daemon):
    tls = False

    def get(self, route, **query):
        answer = wire.send(self, "GET", f"/api/v1/{route}?{urlencode(query)}")
        assert answer.status == 200, (query, answer.body)
        return json.loads(answer.body)["data"]

    def values(self, query):
        return [float(each["value"][1]) for each in self.get("query", query=query)["result"]]

    def alerts(self):
        """Those whose condition holds, also if it has not yet for as long as their `for`."""
        return self.get("alerts")["alerts"]


def shipped_job():
    (job,) = yaml.safe_load((SHIPPED / "prometheus.yml").read_text())["scrape_configs"]
    return job


@contextlib.contextmanager
def scraping(folder, jobs):
    """Files that the jobs name are looked for in `folder`."""
    prometheus = Prometheus(folder)
    config = yaml.safe_load((SHIPPED / "prometheus.yml").read_text())
    config |= {"global": dict.fromkeys(config["global"], "1s"), "scrape_configs": jobs}
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    shutil.copy(SHIPPED / "alerts.yml", folder)
    flags = [f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/series"]
    try:
        prometheus.spawn("prometheus", *flags, f"--web.listen-address=127.0.0.1:{prometheus.port}")
        wait_until(lambda: wire.send(prometheus, "GET", "/-/ready").status == 200, "Prometheus is ready")
        yield prometheus
    finally:
        prometheus.kill()

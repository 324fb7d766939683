"""Sites that form a group. Each has a root credential of its own, under the same access key."""

import contextlib
import re

from harness import wire
from harness.bucket import Bucket, fresh_name
from harness.identities import Caller
from harness.sdk import client, headers
from harness.sites import Sites
from harness.waiting import wait_until

PLACES = {
    "paris": ("us-east-1", "a"),
    "lyon": ("us-east-1", "b"),
    "tokyo": ("ap-northeast-1", "a"),
}


class Group(Sites):
    """The first site is the primary."""

    def join(self, name, config=None, site=None, **settings):
        region, zone = PLACES[name]
        block = {"name": name, "zone": zone, "primary": self.names[0], "peers": [*self.names]} | (site or {})
        return self.start(name, {"region": region, "site": block} | (config or {}), **settings)

    def admin(self, name, *words):
        return Caller(self[name]).admin(*words)

    def status(self, name):
        return self.admin(name, "site", "status")

    def settle(self, *names):
        """Waits until these sites, or all, know the same."""
        names = names or self.names

        def is_in_step(name):
            states = {row["site"]: row["state"] for row in self.status(name)["sites"]}
            return all(states[other] in ("this site", "in step") for other in names)

        wait_until(lambda: all(is_in_step(name) for name in names), "the sites are in step")

    def at(self, site, name):
        """The bucket through a client that is set to the region of the site that it calls."""
        return Bucket(self[site], name, client(self[site], region=PLACES[site][0]))

    def create(self, site, name=None):
        bucket = self.at(site, name or fresh_name())
        bucket.create_bucket()
        return bucket

    def names_at(self, site):
        return [bucket["Name"] for bucket in self[site].s3.list_buckets()["Buckets"]]

    def metric(self, site, name, distance):
        text = wire.send_signed(self[site], "GET", "/_stowd/metrics").body.decode()
        return int(re.search(rf'^stowd_site_{name}{{distance="{distance}"}} (\d+)$', text, re.MULTILINE)[1])


@contextlib.contextmanager
def formed(launch, *names, **settings):
    with Group(launch, *names) as group:
        for name in names:
            group.join(name, **settings)
        group.settle()
        yield group


def served_by(response):
    """`None` if it was the site that was asked."""
    return headers(response).get("x-stowd-site")

"""Gateways that share one database and one remote pool, and so are one server."""

import contextlib
import json
import secrets
import signal
from concurrent.futures import ThreadPoolExecutor

from harness import postgres, programs
from harness.bucket import Bucket
from harness.waiting import wait_until


class Fleet:
    """`store` is a running `stores.Store`. Without `url` the fleet gets a new database on the tests' shared server."""

    def __init__(self, launch, store, count=2, *, url=None, lease="2s", config=None, **settings):
        self.launch = launch
        self.store = store
        self.prefix = f"fleet/{secrets.token_hex(4)}"
        self.url = url or postgres.new_metadata()["url"]
        metadata = {"engine": "postgres", "url": self.url, "lease": lease}
        self.config = {"metadata": metadata, "pools": {"default": store.pool(self.prefix)}} | (config or {})
        self.settings = {"secret_key": secrets.token_hex(16)} | settings
        self.gateways = []
        # All at once, as a Deployment starts them.
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda _: self.add(), range(count)))

    def add(self, config=None):
        gateway = self.launch(config=self.config | (config or {}), **self.settings)
        self.gateways.append(gateway)
        return gateway

    def __getitem__(self, index):
        return self.gateways[index]

    def bucket(self, name=None):
        """A new bucket, as each gateway serves it."""
        name = Bucket.create(self[0], name).name
        return [Bucket(gateway, name) for gateway in self.gateways]

    def members(self, through):
        return json.loads(through.run(programs.stowd_binary(), "admin", "gateways", "--json").stdout)

    def leader(self, among=None):
        """Waits until one of these gateways leads. They must all be running."""
        among = among or self.gateways

        def leading():
            ports = [int(each["name"].rpartition(":")[2]) for each in self.members(among[0]) if each["leads"]]
            return next((gateway for gateway in among if gateway.port in ports), None)

        return wait_until(leading, "one of the gateways leads")

    def followers(self):
        leader = self.leader()
        return [gateway for gateway in self.gateways if gateway is not leader]

    def pool_objects(self):
        return self.store.sizes(self.prefix)

    @contextlib.contextmanager
    def frozen(self, gateway):
        """Enters once the others have ended its lease, and waits at the end until it has joined again."""
        other = next(each for each in self.gateways if each is not gateway and each.process.poll() is None)

        def is_member():
            return any(each["name"].endswith(f":{gateway.port}") for each in self.members(other))

        gateway.process.send_signal(signal.SIGSTOP)
        try:
            wait_until(lambda: not is_member(), "the frozen gateway's lease ends")
            yield
        finally:
            gateway.process.send_signal(signal.SIGCONT)
        wait_until(is_member, "the gateway has joined again")

"""Several stowd processes that reach each other through relays, which can cut, hold and count their traffic."""

import contextlib
import itertools
import json
import secrets
import socket
import threading

from harness import wire
from harness.bucket import Bucket, fresh_name
from harness.identities import Caller
from harness.waiting import DEADLINE_SECONDS


class Relay:
    """A fixed loopback port in front of `self.server`, whatever port that has now."""

    def __init__(self):
        self.server = None
        self.carried = 0
        """Bytes toward the server."""
        self.budget = None
        """Cuts itself once it has carried this many."""
        self._is_cut = False
        self._flowing = threading.Event()
        self._flowing.set()
        self._sockets = set()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        """Ends all connections, and each new one at once."""
        self._is_cut = True
        for each in list(self._sockets):
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def hold(self):
        """Carries nothing, and tells nobody."""
        self._flowing.clear()

    def heal(self):
        self._is_cut, self.budget = False, None
        self._flowing.set()

    @property
    def is_cut(self):
        return self._is_cut

    def close(self):
        self.cut()
        self._flowing.set()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=(self._listener.accept()[0],), daemon=True).start()

    def _serve(self, client):
        # A port that a stopped server has left may belong to another test by now.
        server = self.server
        with contextlib.suppress(OSError), client:
            if self._is_cut or not server or server.process.poll() is not None:
                return
            with socket.create_connection(("127.0.0.1", server.port)) as upstream:
                self._sockets |= {client, upstream}
                back = threading.Thread(target=self._pump, args=(upstream, client, False), daemon=True)
                back.start()
                self._pump(client, upstream, True)
                back.join()
                self._sockets -= {client, upstream}

    def _carries(self, data, source, sink):
        """Whether to pass this on. If not, the relay hangs up."""
        return True

    def _altered(self, data):
        return data

    def _pump(self, source, sink, counts):
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while (data := source.recv(1 << 16)) and self._flowing.wait() and not self._is_cut:
                if not self._carries(data, source, sink):
                    break
                self.carried += len(data) * counts
                if self.budget is not None and self.carried > self.budget:
                    self.cut()
                sink.sendall(self._altered(data))
            if not data and not self._is_cut:
                # A server that refuses early closes only its own half, and goes on reading.
                sink.shutdown(socket.SHUT_WR)
                return
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


class Sites:
    """Each site has every other as a remote target of its name. `relays[a, b]` carries what a asks of b."""

    def __init__(self, launch, *names):
        self.launch, self.names, self.servers = launch, names, {}
        self.relays = {pair: Relay() for pair in itertools.permutations(names, 2)}
        self.secrets = {name: secrets.token_hex(16) for name in names}

    def __getitem__(self, name):
        return self.servers[name]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for relay in self.relays.values():
            relay.close()

    def start(self, name, config=None, target=None, **settings):
        """Starts a site, with a new store unless `data` names one. `target` adds keys to each of its remote targets."""
        targets = {
            other: {"endpoint": self.relays[name, other].url, "accessKey": "tester", "secretKey": self.secrets[other]}
            | (target or {})
            for other in self.names
            if other != name
        }
        config = {"remoteTargets": targets} | (config or {})
        self.servers[name] = server = self.launch(config=config, secret_key=self.secrets[name], **settings)
        for other in targets:
            self.relays[other, name].server = server
        return server

    def isolate(self, name):
        for pair, relay in self.relays.items():
            if name in pair:
                relay.cut()

    def heal(self):
        for relay in self.relays.values():
            relay.heal()

    def buckets(self, *, lock=False):
        """A versioned bucket of one name at each of some sites that form no group."""
        name = fresh_name()
        made = [Bucket(self[site], name) for site in self.names]
        for bucket in made:
            bucket.create_bucket(ObjectLockEnabledForBucket=lock)
            bucket.set_versioning("Enabled")
        return made


def replicate(bucket, target, *flags):
    return Caller(bucket.server).admin("replication", "add", bucket.name, "--to", target, *flags)


def replicated(bucket):
    """Waits until all that was written to the bucket is at its targets, and returns their status."""
    return Caller(bucket.server).admin("replication", "wait", bucket.name, "--within", f"{DEADLINE_SECONDS}s")


def link_status(bucket):
    body = json.dumps({"bucket": bucket.name}).encode()
    return json.loads(wire.send_signed(bucket.server, "POST", "/_stowd/admin/v1/replication/status", body).body)[
        "items"
    ]


def history(bucket):
    """Every version and delete marker as it is listed."""
    pages = bucket.pages("list_object_versions")
    return [entry for kind in ("Versions", "DeleteMarkers") for page in pages for entry in page.get(kind, [])]

"""A real Vault over TLS, with its data in files so that it can be killed and started again."""

import json
import secrets
import ssl
import urllib.request

from harness.daemon import Daemon
from harness.waiting import DEADLINE_SECONDS


class Vault(Daemon):
    def __init__(self, folder):
        super().__init__(folder)
        self.url = f"https://127.0.0.1:{self.port}"
        self.environment["CHECKPOINT_DISABLE"] = "1"
        self.root_token = self.unseal_key = ""
        tls = {"tls_cert_file": self.certificate.cert, "tls_key_file": self.certificate.key}
        settings = {
            "storage": {"file": {"path": str(folder / "data")}},
            "listener": {"tcp": {"address": f"127.0.0.1:{self.port}", **tls}},
            "api_addr": self.url,
            "disable_mlock": True,
            "disable_clustering": True,
        }
        (folder / "vault.json").write_text(json.dumps(settings))
        trust = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=self.certificate.ca))
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), trust)

    def start(self):
        self.spawn("vault", "server", "-config", self.folder / "vault.json")
        if self.unseal_key:
            self.unseal()
            return
        keys = self.post("sys/init", secret_shares=1, secret_threshold=1)
        self.root_token, [self.unseal_key] = keys["root_token"], keys["keys"]
        self.unseal()
        self.post("sys/mounts/transit", type="transit")
        self.post("sys/auth/approle", type="approle")

    def unseal(self):
        assert not self.post("sys/unseal", key=self.unseal_key)["sealed"]

    def call(self, path, body, token):
        request = urllib.request.Request(f"{self.url}/v1/{path}", body, {"X-Vault-Token": token or self.root_token})
        with self._opener.open(request, timeout=DEADLINE_SECONDS) as response:
            return json.loads(response.read() or "{}")

    def get(self, path, token=None):
        return self.call(path, None, token)["data"]

    def public(self, path):
        return self.call(path, None, None)

    def post(self, path, /, **fields):
        return self.call(path, json.dumps(fields).encode(), None)

    def approle(self, paths, **role):
        """Make a role that may use `paths` and nothing else. Returns its id and secret."""
        name = secrets.token_hex(6)
        rules = {path: {"capabilities": ["read", "update"]} for path in paths}
        self.post(f"sys/policies/acl/{name}", policy=json.dumps({"path": rules}))
        self.post(f"auth/approle/role/{name}", token_policies=[name], **role)
        return {
            "id": self.get(f"auth/approle/role/{name}/role-id")["role_id"],
            "secret": self.post(f"auth/approle/role/{name}/secret-id")["data"]["secret_id"],
        }

"""The real `mc`, with one server under the alias `stowd`."""

import json
import secrets
from types import SimpleNamespace

from harness import programs


def allow(actions, *resources, **condition):
    """A statement. `actions` has spaces between them, and a resource is what follows `arn:aws:s3:::`."""
    statement = {"Effect": "Allow", "Action": actions.split(), "Resource": [f"arn:aws:s3:::{it}" for it in resources]}
    return statement | ({"Condition": condition} if condition else {})


def deny(actions, *resources, **condition):
    return allow(actions, *resources, **condition) | {"Effect": "Deny"}


class Mc:
    def __init__(self, server):
        self.server = server
        self.environment = programs.bare_environment(server.folder / "home") | programs.mc_environment(server)
        self.url = self.environment["MC_HOST_stowd"]

    def as_user(self, access_key, secret_key, port=None):
        old, port = self.server, port or self.server.port
        place = {"url": f"{old.url.rpartition(':')[0]}:{port}", "port": port, "tls": old.url.startswith("https")}
        keys = {"access_key": access_key, "secret_key": secret_key}
        return Mc(SimpleNamespace(folder=old.folder, ca_bundle=old.ca_bundle, **place, **keys))

    def text(self, line):
        return programs.run(["mc", *line.split()], self.environment).stdout

    def json(self, line):
        return [json.loads(each) for each in self.text(f"--json {line}").splitlines()]

    def refusal(self, line):
        done = programs.run(["mc", *line.split()], self.environment, succeeds=False)
        return done.stdout + done.stderr

    def policy_file(self, *statements):
        path = self.server.folder / f"{secrets.token_hex(4)}.json"
        path.write_text(json.dumps({"Version": "2012-10-17", "Statement": statements}))
        return path

    def create_policy(self, name, *statements):
        self.text(f"admin policy create stowd {name} {self.policy_file(*statements)}")

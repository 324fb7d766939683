"""The files under deploy/, run as far as they can be without a container engine. Everything listens on loopback."""

import base64
import contextlib
import json
import re
import secrets
import socket
from pathlib import Path

import yaml

from harness import programs, wire
from harness.daemon import Certificate, Daemon
from harness.server import Server
from harness.waiting import DEADLINE_SECONDS, wait_until

DEPLOY = Path(__file__).parents[2] / "deploy"
CHART = DEPLOY / "helm/stowd"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def replaced(text, old, new):
    assert old in text, f"{old!r} is no longer in the file"
    return text.replace(old, new)


class Helm:
    """Each set of values is the name of an example or a dictionary, and later ones override earlier ones."""

    def __init__(self, folder):
        self.folder = folder
        self.environment = programs.bare_environment(folder)
        self.environment["KUBECONFIG"] = str(folder / "kubeconfig")

    def run(self, *words, values=(), succeeds=True):
        flags = []
        for number, each in enumerate(values):
            if isinstance(each, dict):
                path = self.folder / f"values-{number}.json"
                path.write_text(json.dumps(each))
            else:
                path = CHART / f"examples/{each}.yaml"
            flags += ["--values", path]
        return programs.run(["helm", *words, CHART, *flags], self.environment, succeeds=succeeds)

    def render(self, *values):
        return Manifests(self.run("template", "store", values=values).stdout)


class Manifests:
    def __init__(self, text):
        self.text = text
        self.objects = [each for each in yaml.safe_load_all(text) if each]

    def all(self, *kinds):
        return [each for each in self.objects if each["kind"] in kinds]

    def one(self, *kinds):
        (only,) = self.all(*kinds)
        return only

    @property
    def pod(self):
        return self.one("StatefulSet", "Deployment")["spec"]["template"]

    @property
    def config(self):
        return json.loads(self.one("ConfigMap")["data"]["stowd.json"])


class Pod(Server):
    """Does a kubelet's part: each mount becomes a folder, and the container's arguments and variables are used as they
    are, but for those paths and the address. `existing` has the user's own Secrets, by name and key."""

    def __init__(self, folder, manifests, existing, *, port=0, authority=None):
        super().__init__(folder, credentials=False)
        self.existing = dict(existing)
        for secret in manifests.all("Secret"):
            data = {key: base64.b64decode(value).decode() for key, value in secret["data"].items()}
            self.existing[secret["metadata"]["name"]] = data
        self.authority, self.tls = authority, authority is not None

        spec = manifests.pod["spec"]
        (self.container,) = spec["containers"]
        volumes = {volume["name"]: volume for volume in spec["volumes"]}
        self.mounts = {mount["mountPath"]: volumes[mount["name"]] for mount in self.container["volumeMounts"]}
        for path, volume in self.mounts.items():
            mounted = Path(self.on_host(path))
            mounted.mkdir(parents=True)
            for name, text in self._files(volume, manifests).items():
                # A connection string can name a file.
                (mounted / name).write_text(re.sub(r"(?<==)/[^&\s]+", lambda found: self.on_host(found[0]), text))

        arguments = [self.on_host(word) for word in self.container["args"]]
        self.command = [programs.stowd_binary(), *arguments, "--address", f"127.0.0.1:{port}"]
        for variable in self.container.get("env", []):
            self.own_environment[variable["name"]] = variable.get("value") or self.secret(
                variable["valueFrom"]["secretKeyRef"]
            )
        if root := manifests.config.get("credential"):
            self.access_key, self.secret_key = (
                Path(self.on_host(root[half]["file"])).read_text() for half in ("accessKey", "secretKey")
            )

    def secret(self, reference):
        return self.existing[reference["name"]][reference["key"]]

    def on_host(self, value):
        if isinstance(value, dict):
            return {key: self.on_host(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self.on_host(each) for each in value]
        is_mounted = any(f"{value}/".startswith(f"{path}/") for path in self.mounts)
        return f"{self.folder}/root{value}" if is_mounted else value

    def _files(self, volume, manifests):
        if "configMap" in volume:
            assert volume["configMap"]["name"] == manifests.one("ConfigMap")["metadata"]["name"]
            return {"stowd.json": json.dumps(self.on_host(manifests.config))}
        if "secret" in volume:
            return self.existing[volume["secret"]["secretName"]]
        sources = [source["secret"] for source in volume.get("projected", {}).get("sources", [])]
        return {item["path"]: self.existing[each["name"]][item["key"]] for each in sources for item in each["items"]}

    def _exports_once_ready(self):
        if not self.tls:
            return super()._exports_once_ready()
        # With a certificate that is not its own, the server prints no authority.
        assert self.process.poll() is None, self.log()[-4000:]
        for line in self.export_lines():
            if line.startswith("export AWS_ENDPOINT_URL="):
                return {"AWS_ENDPOINT_URL": line.partition("=")[2].strip("'"), "AWS_CA_BUNDLE": self.authority}
        return None

    def passes(self, probe):
        request = self.container[probe]["httpGet"]
        assert request["scheme"] == ("HTTPS" if self.tls else "HTTP")
        return wire.send(self, "GET", request["path"]).status == 200


def tls_secret(folder):
    """The contents of a Secret for 127.0.0.1, and its authority's file."""
    files = Certificate(folder)
    return {"tls.crt": Path(files.cert).read_text(), "tls.key": Path(files.key).read_text()}, files.ca


class Etcd(Daemon):
    def start(self):
        client, peer = (f"http://127.0.0.1:{port}" for port in (self.port, free_port()))
        flags = {"data-dir": self.folder / "data", "listen-client-urls": client, "advertise-client-urls": client}
        flags |= {"listen-peer-urls": peer, "initial-advertise-peer-urls": peer, "initial-cluster": f"default={peer}"}
        self.spawn("etcd", *(f"--{name}={value}" for name, value in flags.items()))


class ApiServer(Daemon):
    """Kubernetes with no controller and no node: it validates, admits and stores."""

    tls = True

    def start(self, etcd):
        files, self.token = self.certificate, secrets.token_hex(16)
        self.ca_bundle = files.ca
        (self.folder / "tokens.csv").write_text(f"{self.token},tester,1,system:masters\n")
        flags = {
            "etcd-servers": f"http://127.0.0.1:{etcd.port}",
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            # It would refuse to advertise a loopback address.
            "endpoint-reconciler-type": "none",
            "secure-port": self.port,
            "tls-cert-file": files.cert,
            "tls-private-key-file": files.key,
            "token-auth-file": self.folder / "tokens.csv",
            "authorization-mode": "RBAC",
            "service-account-issuer": "https://127.0.0.1",
            "service-account-key-file": files.cert,
            "service-account-signing-key-file": files.key,
            "service-cluster-ip-range": "10.0.0.0/24",
            # So that it is the pod security level that refuses such a pod.
            "allow-privileged": "true",
        }
        self.spawn("kube-apiserver", *(f"--{name}={value}" for name, value in flags.items()))
        wait_until(lambda: self.send("GET", "/readyz").status == 200, "the API server is ready")

    def kubeconfig(self):
        cluster = {"server": f"https://127.0.0.1:{self.port}", "certificate-authority": self.ca_bundle}
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": self.token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }

    def send(self, method, path, document=None):
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        return wire.send(self, method, path, document and json.dumps(document), headers)

    def get(self, path):
        answer = self.send("GET", path)
        assert answer.status == 200, answer.body
        return json.loads(answer.body)

    def create(self, path, document):
        answer = self.send("POST", f"{path}?fieldValidation=Strict", document)
        assert answer.status == 201, answer.body


@contextlib.contextmanager
def kubernetes(folder):
    with contextlib.ExitStack() as stack:
        etcd, api = Etcd(folder / "etcd"), ApiServer(folder / "api")
        stack.callback(etcd.kill)
        stack.callback(api.kill)
        etcd.start()
        api.start(etcd)
        yield api


class Nginx(Daemon):
    """The Compose file's load balancer, over the servers on these ports. Clients take it for a server."""

    tls, ca_bundle = False, None

    def start(self, ports):
        self.url = f"http://127.0.0.1:{self.port}"
        lines = (DEPLOY / "compose/nginx.conf").read_text().splitlines(keepends=True)
        first = "".join(line for line in lines if "gateway-1:9000" in line)
        text = "".join(line for line in lines if "gateway-2:9000" not in line)
        servers = "".join(first.replace("gateway-1:9000", f"127.0.0.1:{port}") for port in ports)
        text = replaced(replaced(text, first, servers), "listen 9000;", f"listen 127.0.0.1:{self.port};")
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        text = replaced(text, "\nhttp {", "\nhttp {" + "".join(f"{kind}_temp_path {kind};" for kind in kinds))
        (self.folder / "nginx.conf").write_text(text)
        self.spawn("nginx", "-p", self.folder, "-c", "nginx.conf", "-e", "stderr", "-g", "daemon off; pid nginx.pid;")

    def kill(self):
        """SIGKILL would leave its workers running."""
        if self.process:
            self.process.terminate()
            self.process.wait(DEADLINE_SECONDS)

"""The Helm chart: what it renders, what Kubernetes makes of that, and the servers that it starts."""

import base64
import contextlib
import copy
import itertools
import json
import secrets
from pathlib import Path

import pytest
import yaml

from harness import databases, programs, sdk, wire
from harness.bucket import Bucket
from harness.deployment import CHART, Helm, Pod, free_port, kubernetes, tls_secret
from harness.identities import Caller, allow, policy
from harness.postgres import Postgres
from harness.sdk import refused
from harness.stores import Seaweed
from harness.waiting import wait_until

EXAMPLES = sorted(path.stem for path in (CHART / "examples").glob("*.yaml"))
GATEWAY = {
    "mode": "gateway",
    "gateway": {"database": {"existingSecret": "db"}, "pool": {"url": "s3://pool", "existingSecret": "pool"}},
}
# Every value that no example sets.
OTHER_VALUES = GATEWAY | {
    "image": {"tag": "1.0", "digest": f"sha256:{'0' * 64}", "pullSecrets": ["registry"]},
    "gateway": GATEWAY["gateway"]
    | {"autoscaling": {"enabled": False}, "disruptionBudget": {"maxUnavailable": "25%"}, "zoneSpread": "DoNotSchedule"},
    "root": {"accessKey": "admin", "secretKey": "a secret"},
    "fullnameOverride": "n" * 52,
    "shutdown": {"drainSeconds": 0},
    "service": {"type": "LoadBalancer", "port": 80, "annotations": {"a": "true"}},
    "extraEnv": [{"name": "A", "value": "1"}],
    "networkPolicy": {"enabled": True},
    "podSecurityContext": {"runAsUser": None, "runAsGroup": None, "fsGroup": None},
    "podLabels": {"team": "123"},
    "podAnnotations": {"a": "no"},
    "nodeSelector": {"disk": "ssd"},
    "tolerations": [{"operator": "Exists"}],
    "affinity": {"nodeAffinity": {}},
    "priorityClassName": "system-cluster-critical",
}
RELEASES = {"defaults": {}, "other-values": OTHER_VALUES} | {name: name for name in EXAMPLES}


def key_pair(access_key):
    return {"accessKey": access_key, "secretKey": secrets.token_hex(16)}


def as_user(pod, name, keys, **settings):
    return Bucket(pod, name, sdk.client(pod, access_key=keys["accessKey"], secret_key=keys["secretKey"], **settings))


def with_password(pod, user, password, method="GET", path="/_stowd/metrics"):
    header = f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}"
    return wire.send(pod, method, path, headers={"Authorization": header})


@pytest.fixture
def helm(tmp_path):
    return Helm(tmp_path / "helm")


@pytest.fixture
def start(tmp_path):
    numbers = itertools.count()

    def start(manifests, existing, **settings):
        pod = Pod(tmp_path / f"pod-{next(numbers)}", manifests, existing, **settings)
        stack.callback(pod.kill)
        pod.start()
        assert all(pod.passes(probe) for probe in ("startupProbe", "livenessProbe", "readinessProbe"))
        assert manifests.config["address"] == f"0.0.0.0:{pod.container['ports'][0]['containerPort']}"
        return pod

    with contextlib.ExitStack() as stack:
        yield start


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with kubernetes(tmp_path_factory.mktemp("kubernetes")) as api:
        # It stands in for the Prometheus operator's, and takes any field.
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        spec = {
            "group": "monitoring.coreos.com",
            "scope": "Namespaced",
            "names": {"kind": "ServiceMonitor", "plural": "servicemonitors"},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        }
        definition = {"metadata": {"name": "servicemonitors.monitoring.coreos.com"}, "spec": spec}
        api.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
        wait_until(lambda: api.send("GET", "/apis/monitoring.coreos.com/v1").status == 200, "the kind is served")
        yield api


def install(helm, api, namespace, *values):
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    api.create("/api/v1/namespaces", {"metadata": {"name": namespace, "labels": labels}})
    (helm.folder / "kubeconfig").write_text(json.dumps(api.kubeconfig()))
    return helm.run("install", "--namespace", namespace, "store", values=values)


@pytest.mark.parametrize("name", RELEASES)
def test_lints_strictly_and_renders_the_same_twice(helm, name):
    helm.run("lint", "--strict", values=[RELEASES[name]])
    assert helm.render(RELEASES[name]).text == helm.render(RELEASES[name]).text


@pytest.mark.parametrize("name", RELEASES)
def test_installs_and_its_pod_is_admitted_where_a_privileged_one_is_not(helm, api, name):
    done = install(helm, api, name, RELEASES[name])
    assert "warning" not in done.stderr.lower()
    assert f".{name}.svc:" in done.stdout

    lists = [api.get(f"/apis/apps/v1/namespaces/{name}/{kind}") for kind in ("statefulsets", "deployments")]
    (workload,) = [item for each in lists for item in each["items"]]
    pod = workload["spec"]["template"]
    pod["metadata"]["name"] = "as-rendered"
    api.create(f"/api/v1/namespaces/{name}/pods", pod)
    (service,) = api.get(f"/api/v1/namespaces/{name}/services")["items"]
    assert service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()

    privileged = copy.deepcopy(pod)
    privileged["metadata"]["name"] = "privileged"
    privileged["spec"]["containers"][0]["securityContext"] |= {"privileged": True, "allowPrivilegeEscalation": True}
    answer = api.send("POST", f"/api/v1/namespaces/{name}/pods", privileged)
    assert answer.status == 403
    assert "violates PodSecurity" in json.loads(answer.body)["message"]


def test_upgrade_adds_a_drive_and_uninstall_keeps_the_volumes(helm, api):
    install(helm, api, "growing", "drives")
    helm.run("upgrade", "--namespace", "growing", "store", values=["drives", {"single": {"drives": {"count": 7}}}])
    programs.run(["helm", "uninstall", "--namespace", "growing", "store"], helm.environment)
    assert not api.get("/apis/apps/v1/namespaces/growing/statefulsets")["items"]
    claims = api.get("/api/v1/namespaces/growing/persistentvolumeclaims")["items"]
    assert [claim["metadata"].get("deletionTimestamp") for claim in claims] == [None] * 8


def test_no_values_start_a_server_with_a_credential_of_its_own(helm, start):
    manifests = helm.render()
    assert not manifests.all("Secret")
    bucket = Bucket.create(start(manifests, {}))
    bucket.put("key", b"kept")
    bucket.server.restart()
    assert bucket.read("key") == b"kept"


def test_declared_user_reaches_the_declared_bucket_and_no_other(helm, start):
    app = key_pair("app")
    pod = start(helm.render("single"), {"stowd-root": key_pair("admin"), "stowd-app": app})
    media = as_user(pod, "media", app)
    assert media.put("key", b"body")["VersionId"]
    assert media.read("key") == b"body"
    with refused(403, "AccessDenied"):
        as_user(pod, Bucket.create(pod).name, app).put("key")


def test_drives_tls_master_key_and_service_monitor_work_as_rendered(helm, start, tmp_path):
    manifests, app = helm.render("drives"), key_pair("app")
    certificate, authority = tls_secret(helm.folder)
    existing = {
        "stowd-root": key_pair("admin"),
        "stowd-app": {"AWS_ACCESS_KEY_ID": app["accessKey"], "AWS_SECRET_ACCESS_KEY": app["secretKey"]},
        "stowd-metrics": {"accessKey": "prometheus", "secretKey": "with:colons:in:it"},
        "stowd-master-key": {"key": base64.b64encode(secrets.token_bytes(32)).decode()},
        "stowd-tls": certificate,
    }
    pod = start(manifests, existing, authority=authority)
    media, body = as_user(pod, "media", app), secrets.token_bytes(1 << 20)
    assert media.put("key", body, ServerSideEncryption="aws:kms")["SSEKMSKeyId"] == "main"
    assert media.read("key") == body
    assert len({path.parents[2] for path in tmp_path.glob("pod-0/root/mnt/*/blobs/*/*")}) == 6

    (endpoint,) = manifests.one("ServiceMonitor")["spec"]["endpoints"]
    user, password = (pod.secret(endpoint["basicAuth"][half]) for half in ("username", "password"))
    scraped = with_password(pod, user, password, path=endpoint["path"])
    assert (endpoint["scheme"], scraped.status) == ("https", 200)
    assert scraped.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    with refused(403, "AccessDenied"):
        as_user(pod, "media", existing["stowd-metrics"]).read("key")


def test_password_opens_only_the_metrics_and_only_to_a_user_with_the_right(launch):
    users = {name: key_pair(name) | {"policies": [name]} for name in ("diagnostics", "readwrite")}
    server = launch(config={"provision": {"users": users}})
    secret = users["diagnostics"]["secretKey"]
    assert with_password(server, "diagnostics", secret).status == 200
    assert with_password(server, "readwrite", users["readwrite"]["secretKey"]).status == 403

    wrong = [
        with_password(server, *pair) for pair in [("diagnostics", secret[:-1]), ("diagnostics", ""), ("x", secret)]
    ]
    wrong.append(wire.send(server, "GET", "/_stowd/metrics", headers={"Authorization": "Basic !"}))
    assert {(answer.status, answer.body) for answer in wrong} == {(403, wrong[0].body)}
    for method, path in [("POST", "/_stowd/admin/v1/user/list"), ("GET", "/")]:
        assert with_password(server, server.access_key, server.secret_key, method, path).status == 400

    Caller(server).admin("key", "disable", "diagnostics")
    assert with_password(server, "diagnostics", secret).status == 403


def test_pair_shares_its_user_and_replicates(helm, start):
    app, ports = key_pair("app"), {"paris": free_port(), "tokyo": free_port()}
    existing = {"paris-root": key_pair("admin"), "tokyo-root": key_pair("admin"), "stowd-app": app}
    pods = {}
    for site, peer in itertools.permutations(ports):
        on_loopback = {"remoteTargets": {peer: {"endpoint": f"http://127.0.0.1:{ports[peer]}"}}}
        pods[site] = start(helm.render(f"pair-{site}", on_loopback), existing, port=ports[site])
    paris = Caller(pods["paris"])
    wait_until(lambda: "in step" in json.dumps(paris.admin("site", "status")), "the sites have met")
    paris.admin("replication", "add", "media", "--to", "tokyo", "--deletes")
    as_user(pods["paris"], "media", app, region="eu-west-3").put("key", b"body")
    paris.admin("replication", "wait", "media")
    pods["paris"].kill()
    assert as_user(pods["tokyo"], "media", app, region="ap-northeast-1").read("key") == b"body"


def test_gateways_serve_one_store_through_the_ingress_hosts(helm, start, tmp_path):
    store, app = Seaweed(tmp_path / "seaweed"), key_pair("app")
    with databases.running(Postgres) as database, contextlib.ExitStack() as stack:
        stack.callback(store.kill)
        store.start()
        url = database.url(options="sslmode=verify-full&sslrootcert=/etc/stowd/extra/database-ca/ca.crt")
        existing = {
            "stowd-root": key_pair("admin"),
            "stowd-app": app,
            "stowd-metrics": key_pair("prometheus"),
            "stowd-pool": {"accessKey": store.access_key, "secretKey": store.secret_key},
            "stowd-database": {"url": url},
            "database-ca": {"ca.crt": Path(database.certificate.ca).read_text()},
        }
        manifests = helm.render("gateway", {"gateway": {"pool": {"endpoint": store.url}}})
        first, second = start(manifests, existing), start(manifests, existing)
        host, wildcard = (rule["host"] for rule in manifests.one("Ingress")["spec"]["rules"])
        assert wildcard == f"*.{host}"

        body = secrets.token_bytes(1 << 20)
        as_user(first, "media", app).put("key", body)
        assert as_user(second, "media", app, domain=host, s3={"addressing_style": "virtual"}).read("key") == body
        assert sum(store.sizes("stowd").values()) >= len(body)
        assert with_password(second, *existing["stowd-metrics"].values()).status == 200

        database.kill()
        wait_until(lambda: not first.passes("readinessProbe"), "the gateway leaves the Service")
        assert first.passes("livenessProbe")


def test_text_in_values_stays_text(helm, start):
    text = '{{ fail "ran" }} $(HOME) <no value> "\'\\ #: é\n---\nkind: Pod'
    keys = {"accessKey": "app", "secretKey": '{{ .Release.Name }} $(HOME) "#: x'}
    document = json.loads(policy(allow("s3:*", "arn:aws:s3:::123/${aws:username}/*")))
    values = {
        # The first two differ only in characters that a Secret's key cannot have.
        "users": {
            "a@b": keys | {"policies": ["no"]},
            "a+b": key_pair("other"),
            "true": {"existingSecret": "123", "existingSecretKeys": {"accessKey": "null", "secretKey": "1e3"}},
        },
        "policies": {"no": document},
        "buckets": {"123": {}},
        "podAnnotations": {"note": text.replace("<no value>", "")},
        "config": {"events": {"backlogLimit": 50_000_000}, "rootAccess": False},
    }
    manifests = helm.render(values)
    assert manifests.pod["metadata"]["annotations"]["note"] == values["podAnnotations"]["note"]
    assert helm.render({"config": {"region": text}}).config["region"] == text
    assert keys["secretKey"] not in json.dumps(manifests.config)
    assert manifests.config["rootAccess"] is False

    manifests = helm.render(values, {"config": {"rootAccess": True}})
    bucket = as_user(start(manifests, {"123": {"null": "third", "1e3": "a third secret"}}), "123", keys)
    bucket.put("a@b/key")
    with refused(403, "AccessDenied"):
        bucket.put("a+b/key")


def test_pods_are_replaced_when_the_config_or_a_secret_value_changes(helm):
    changes = [{}, {"buckets": {"new": {}}}, {"root": key_pair("admin")}, {"root": key_pair("admin")}]
    assert len({helm.render(each).pod["metadata"]["annotations"]["checksum/config"] for each in changes}) == 4


def test_pod_is_not_killed_before_it_has_drained(helm):
    manifests = helm.render(GATEWAY, {"shutdown": {"drainSeconds": 20, "graceSeconds": 300}})
    spec = manifests.pod["spec"]
    assert spec["containers"][0]["lifecycle"] == {"preStop": {"sleep": {"seconds": 20}}}
    assert manifests.config["limits"]["shutdownGrace"] == "300s"
    assert spec["terminationGracePeriodSeconds"] > 320
    deployment = manifests.one("Deployment")["spec"]
    assert deployment["strategy"]["rollingUpdate"]["maxUnavailable"] == 0
    # An upgrade would undo what the autoscaler has decided.
    assert "replicas" not in deployment


def test_existing_claims_follow_the_new_ones(helm):
    single = {"data": {"existingClaim": "old"}, "drives": {"count": 1, "existingClaims": ["left", "right"]}}
    manifests = helm.render({"single": single})
    claims = [volume["persistentVolumeClaim"]["claimName"] for volume in manifests.pod["spec"]["volumes"][1:]]
    assert claims == ["old", "store-stowd-drive-1", "left", "right"]
    assert manifests.one("PersistentVolumeClaim")["metadata"]["name"] == "store-stowd-drive-1"
    assert len(manifests.config["pools"]["default"]["drives"]) == 3


def test_network_policy_with_no_peers_admits_nobody(helm):
    spec = helm.render({"networkPolicy": {"enabled": True, "from": []}}).one("NetworkPolicy")["spec"]
    assert (spec["policyTypes"], spec.get("ingress")) == (["Ingress"], None)


@pytest.mark.parametrize(
    ("example", "values", "message"),
    [
        ("single", "mode: cluster", "'single', 'gateway'"),
        ("single", "replicaCount: 3", "'replicaCount' not allowed"),
        ("single", "buckets: {Media: {}}", "'Media'"),
        ("single", "buckets: {logs: null}", "/buckets/logs"),
        ("single", "root: {existingSecret: '', accessKey: admin, secretKey: 12345678}", "/root/secretKey"),
        ("single", "root: {secretKey: long-enough}", "root has both secretKey and existingSecret"),
        ("single", "users: {new: {accessKey: new}}", "users.new needs existingSecret, or accessKey and secretKey"),
        ("single", "users: {app: {existingSecretKeys: {password: a}}}", "must be accessKey or secretKey"),
        ("single", "config: {Address: ':80'}", "config.address is set by"),
        ("single", "config: {limits: {shutdownGrace: 1h}}", "is set by shutdown.graceSeconds"),
        ("single", "gateway: {database: {existingSecret: db}}", "set mode to gateway"),
        ("single", "mode: gateway", "gateway.database needs existingSecret, or url"),
        ("single", "ingress: {enabled: true}", "ingress.hosts needs a name"),
        ("single", "serviceMonitor: {enabled: true}", "serviceMonitor.credential needs"),
        ("single", "fullnameOverride: 1st", "cannot name a Service"),
        ("gateway", "tls: {existingSecret: tls}", "serviceMonitor.tlsConfig needs"),
        ("gateway", "single: {drives: {count: 4}}", "a gateway has no volumes"),
        ("gateway", "gateway: {autoscaling: {minReplicas: 13}}", "is above maxReplicas"),
        ("gateway", "resources: null", "needs resources.requests.cpu"),
    ],
)
def test_bad_values_are_refused_by_name(helm, example, values, message):
    assert message in helm.run("template", "store", values=[example, yaml.safe_load(values)], succeeds=False).stderr

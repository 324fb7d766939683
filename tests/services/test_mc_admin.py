"""MinIO's admin API, through the real `mc`."""

import json
import subprocess

import pytest

from harness import group, programs, sdk, wire
from harness.bucket import Bucket
from harness.deployment import free_port
from harness.mc import Mc, allow, deny
from harness.sdk import refused
from harness.waiting import wait_until

SECRET = "a-long-secret"


@pytest.fixture
def mc(launch):
    return Mc(launch())


def s3_as(mc, key, secret=SECRET):
    return sdk.client(mc.server, access_key=key, secret_key=secret)


def stowd_admin(server, *words):
    return json.loads(server.run(programs.stowd_binary(), "admin", *words, "--json").stdout)


def test_info_counts_what_is_stored(mc):
    bucket = Bucket.create(mc.server)
    bucket.put("key", b"12345")
    assert "Total size: 5 B" in mc.text(f"stat stowd/{bucket.name}")
    wait_until(lambda: "5 B Used, 1 Bucket, 1 Object" in mc.text("admin info stowd"), "the object is counted")
    assert "1 drive online, 0 drives offline, EC:0" in mc.text("admin info stowd")


def test_info_shows_a_pool(launch, tmp_path):
    drives = [tmp_path / f"d{number}" for number in range(4)]
    for drive in drives:
        drive.mkdir()
    config = {"pools": {"default": {"drives": list(map(str, drives))}}, "storageclass": {"standard": "EC:2"}}
    assert "4 drives online, 0 drives offline, EC:2" in Mc(launch(config=config)).text("admin info stowd")


def test_users_groups_and_policies(mc):
    bucket = Bucket.create(mc.server)
    bucket.put("key", b"data")
    mc.text(f"admin user add stowd ann {SECRET}")
    ann = bucket.through(s3_as(mc, "ann"))
    with refused(403, "AccessDenied"):
        ann.read("key")

    mc.create_policy("reader", allow("s3:GetObject", f"{bucket.name}/*"))
    mc.text("admin group add stowd staff ann")
    for _ in range(2):
        mc.text("admin policy attach stowd reader --group staff")
    mc.text("admin policy attach stowd writeonly --user ann")
    assert ann.read("key") == b"data"
    assert {"reader", "readwrite"} <= {it["policy"] for it in mc.json("admin policy list stowd")}
    assert "s3:GetObject" in mc.text("admin policy info stowd reader")
    assert "s3:PutObject" in mc.text("admin user policy stowd ann")
    [user] = mc.json("admin user info stowd ann")
    assert (user["policyName"], user["memberOf"]) == ("writeonly", [{"name": "staff", "policies": ["reader"]}])
    assert [it["accessKey"] for it in mc.json("admin user list stowd")] == ["ann"]
    assert mc.json("admin group list stowd")[0]["groups"] == ["staff"]
    assert mc.json("admin group info stowd staff")[0]["members"] == ["ann"]
    [holders] = mc.json("admin policy entities stowd --policy reader")[0]["result"]["policyMappings"]
    assert holders["groups"] == ["staff"]
    assert stowd_admin(mc.server, "user", "show", "ann")["policies"] == ["writeonly"]

    for kind, name, code in ("user", "ann", "InvalidAccessKeyId"), ("group", "staff", "AccessDenied"):
        mc.text(f"admin {kind} disable stowd {name}")
        assert "disabled" in mc.text(f"admin {kind} info stowd {name}")
        with refused(403, code):
            ann.read("key")
        mc.text(f"admin {kind} enable stowd {name}")
        assert ann.read("key") == b"data"

    assert "detach it" in mc.refusal("admin policy remove stowd reader")
    assert "not empty" in mc.refusal("admin group remove stowd staff")
    mc.text("admin policy detach stowd reader --group staff")
    with refused(403, "AccessDenied"):
        ann.read("key")
    for line in "policy remove stowd reader", "group remove stowd staff ann", "group remove stowd staff":
        mc.text(f"admin {line}")
    mc.text("admin user remove stowd ann")
    for kind, name in ("user", "ann"), ("group", "staff"), ("policy", "reader"):
        assert f"XMinioAdminNoSuch{kind.title()}" in mc.refusal(f"--json admin {kind} info stowd {name}")


def test_bad_input_is_refused_with_its_cause(mc):
    assert "8 to 256" in mc.refusal("admin user add stowd ann short")
    assert "already exists" in mc.refusal(f"admin user add stowd {mc.server.access_key} {SECRET}")
    assert mc.json("admin user list stowd") == []
    typo = mc.policy_file(allow("s3:GetObjekt", "*"))
    assert "s3:GetObjekt" in mc.refusal(f"admin policy create stowd typo {typo}")
    assert "built in" in mc.refusal(f"admin policy create stowd readonly {mc.policy_file(allow('s3:*', '*'))}")
    answer = wire.send_signed(mc.server, "PUT", "/minio/admin/v3/add-user?accessKey=ann", b"x" * 100)
    assert (answer.status, json.loads(answer.body)["Code"]) == (400, "XMinioAdminConfigBadJSON")


@pytest.mark.parametrize(
    ("command", "add"), [("admin accesskey", "create"), ("admin user svcacct", "add")], ids=["accesskey", "svcacct"]
)
def test_users_manage_their_own_keys(mc, command, add):
    bucket = Bucket.create(mc.server)
    for name in "ann", "bob":
        mc.text(f"admin user add stowd {name} {SECRET}")
    mc.text("admin policy attach stowd readwrite --user ann")
    ann, narrow = mc.as_user("ann", SECRET), mc.policy_file(allow("s3:PutObject", f"{bucket.name}/in/*"))
    ann.text(f"{command} {add} stowd ann --access-key robot --secret-key {SECRET} --policy {narrow} --name ci")
    robot = bucket.through(s3_as(mc, "robot"))
    robot.put("in/key")
    with refused(403, "AccessDenied"):
        robot.put("out/key")
    assert "robot" in ann.text(f"{command} list stowd ann")
    [info] = ann.json(f"{command} info stowd robot")
    assert (info["parentUser"], info["name"]) == ("ann", "ci")

    wide = mc.policy_file(allow("s3:*", "*"), {"Effect": "Allow", "Action": ["admin:*"]})
    ann.text(f"{command} edit stowd robot --policy {wide}")
    robot.put("out/key")
    derived, bob = mc.as_user("robot", SECRET), mc.as_user("bob", SECRET)
    assert "Access Denied" in derived.refusal("admin user list stowd")
    for line in f"{add} stowd ann", f"edit stowd robot --policy {narrow}":
        assert "A service account cannot" in derived.refusal(f"{command} {line}")
    for line in f"{add} stowd ann", f"{add} stowd tester", "list stowd ann", "info stowd robot", "remove stowd robot":
        assert "Access Denied" in bob.refusal(f"{command} {line}")

    ann.text(f"{command} disable stowd robot")
    with refused(403, "InvalidAccessKeyId"):
        robot.put("in/key")
    ann.text(f"{command} enable stowd robot")
    robot.put("in/key")
    mc.text("admin policy detach stowd readwrite --user ann")
    with refused(403, "AccessDenied"):
        robot.put("in/key")
    ann.text(f"{command} remove stowd robot")
    assert "robot" not in mc.text(f"{command} list stowd ann")

    mc.create_policy("no-keys", {"Effect": "Deny", "Action": ["admin:CreateServiceAccount"]})
    mc.text("admin policy attach stowd no-keys --user ann")
    assert "Access Denied" in ann.refusal(f"{command} {add} stowd ann")


def test_a_key_of_root_is_bound_by_its_policy_and_its_expiry(mc):
    bucket = Bucket.create(mc.server)
    policy = mc.policy_file(allow("s3:*", "*"), deny("s3:DeleteObject", "*"))
    [key] = mc.json(f"admin accesskey create stowd --policy {policy} --expiry-duration 1h")
    derived = bucket.through(s3_as(mc, key["accessKey"], key["secretKey"]))
    derived.put("key")
    with refused(403, "AccessDenied"):
        derived.delete_object(Key="key")
    assert stowd_admin(mc.server, "key", "list")[0]["expires"] == key["expiration"]
    assert key["accessKey"] in mc.text("admin accesskey list stowd --all")


ROUTES = """
    GET:info GET:trace PUT:import-iam PUT:import-iam-v2 DELETE:remove-user PUT:set-user-status GET:list-users
    PUT:update-group-members PUT:set-group-status GET:group GET:groups PUT:add-canned-policy GET:info-canned-policy
    DELETE:remove-canned-policy GET:list-canned-policies PUT:set-user-or-group-policy POST:idp/builtin/policy/attach
    POST:idp/builtin/policy/detach GET:idp/builtin/policy-entities PUT:set-bucket-quota GET:get-bucket-quota
    PUT:set-remote-target GET:list-remote-targets DELETE:remove-remote-target GET:user-info?accessKey=bob
    GET:datausageinfo
"""
OWN_ROUTES = """
    PUT:add-user PUT:add-service-account POST:update-service-account DELETE:delete-service-account
    GET:info-service-account GET:info-access-key GET:list-service-accounts GET:list-access-keys-bulk
"""


def test_every_route_refuses_a_stranger_and_a_user_without_rights(mc):
    mc.text(f"admin user add stowd ann {SECRET}")
    ann = mc.as_user("ann", SECRET)
    for routes, send, sender in (ROUTES + OWN_ROUTES, wire.send, mc.server), (ROUTES, wire.send_signed, ann.server):
        for method, path in (route.split(":") for route in routes.split()):
            assert send(sender, method, f"/minio/admin/v3/{path}").status == 403, path
    assert "Access Denied" in ann.refusal(f"admin user add stowd bob {SECRET}")
    ann.text("admin user add stowd ann another-secret")
    assert "enabled" in mc.as_user("ann", "another-secret").text("admin user info stowd ann")


def test_quota(mc):
    bucket = Bucket.create(mc.server)
    mc.text(f"quota set stowd/{bucket.name} --size 1KiB")
    assert mc.json(f"quota info stowd/{bucket.name}")[0]["quota"] == 1024
    with pytest.raises(Exception, match="Quota"):
        bucket.put("key", bytes(2000))
    mc.text(f"quota clear stowd/{bucket.name}")
    bucket.put("key", bytes(2000))
    assert "NoSuchBucket" in mc.refusal("--json quota info stowd/missing")


def test_trace_shows_requests_and_ends_with_the_server(mc, tmp_path):
    bucket, output = Bucket.create(mc.server), tmp_path / "trace"

    def is_traced():
        bucket.put("fine")
        bucket.assert_absent("missing")
        return "missing" in output.read_text()

    command = ["mc", "admin", "trace", "--errors", "stowd"]
    with output.open("w") as out, subprocess.Popen(command, env=mc.environment, stdout=out) as trace:
        try:
            wait_until(is_traced, "mc shows the failed request")
            mc.server.stop()
        finally:
            trace.kill()
    assert "[404 Not Found] s3." in output.read_text()
    assert "fine" not in output.read_text()


def test_replicate(mc, launch):
    source, target = Bucket.create(mc.server), Bucket.create(launch())
    here, there = f"stowd/{source.name}", f"{Mc(target.server).url}/{target.name}"
    assert "versioning" in mc.refusal(f"replicate add {here} --remote-bucket {there}")
    for bucket in source, target:
        bucket.set_versioning("Enabled")
    assert "not supported; use" in mc.refusal(f"replicate add {here} --remote-bucket {there} --sync")
    source.put("a/old", b"12345")
    mc.text(f"replicate add {here}/a --remote-bucket {there} --id first --priority 1")
    wait_until(lambda: "1 objects (5 B)" in mc.text(f"replicate status {here}"), "the old object is counted")
    mc.text(f"replicate add {here}/b --remote-bucket {there} --id second --priority 2")
    source.put("b/new", b"123")
    wait_until(lambda: target.names() == ["a/old", "b/new"], "both objects arrive")
    assert f"127.0.0.1:{target.server.port}/{target.name}" in mc.text(f"replicate ls {here}")
    assert "online" in mc.text(f"replicate status {here}")

    mc.text(f"replicate update {here} --id first --state disable --remote-bucket {there} --bandwidth 800M")
    assert stowd_admin(mc.server, "target", "list")[0]["bandwidthBytes"] == 800_000_000
    mc.text(f"replicate rm {here} --id second")
    exported = mc.text(f"replicate export {here}")
    assert [(rule["ID"], rule["Status"]) for rule in json.loads(exported)["Rules"]] == [("first", "Disabled")]
    mc.text(f"replicate rm {here} --all --force")
    assert "not set" in mc.refusal(f"replicate ls {here}")
    subprocess.run(["mc", "replicate", "import", here], input=exported, text=True, env=mc.environment, check=True)
    assert mc.text(f"replicate export {here}") == exported


def test_other_commands_say_what_to_use(mc):
    for line, instead in [
        ("admin config get stowd region", "the config file"),
        ("admin service restart stowd --json", "your service manager"),
        ("admin kms key status stowd", "the kms block"),
        (f"replicate resync status stowd/{Bucket.create(mc.server).name}", "`stowd admin replication"),
        ("admin heal stowd", "`stowd admin heal`"),
        ("ilm tier ls stowd", "pools and storage classes"),
        ("admin replicate info stowd", "the site block"),
    ]:
        assert f"not supported; use {instead}" in mc.refusal(line)
    answer = wire.send_signed(mc.server, "GET", "/minio/admin/v4/info")
    assert (answer.status, json.loads(answer.body)["Code"]) == (426, "XMinioAdminVersionMismatch")


def test_admin_address_moves_the_api(launch):
    port = free_port()
    server = launch(config={"adminAddress": f"127.0.0.1:{port}"})
    assert "adminAddress" in Mc(server).refusal("admin user list stowd")
    moved = Mc(server).as_user(server.access_key, server.secret_key, port=port)
    moved.text(f"admin user add stowd ann {SECRET}")
    assert "ann" in moved.text("admin user list stowd")
    assert Bucket.create(server).name in moved.text("ls stowd")


def test_sites_share_what_mc_changes_at_any_of_them(launch):
    with group.formed(launch, "paris", "tokyo") as sites:
        paris, tokyo = Mc(sites["paris"]), Mc(sites["tokyo"])
        tokyo.text(f"admin user add stowd ann {SECRET}")
        tokyo.create_policy("info", {"Effect": "Allow", "Action": ["admin:ServerInfo", "admin:ListUsers"]})
        tokyo.text("admin policy attach stowd info --user ann")
        narrow = tokyo.policy_file({"Effect": "Allow", "Action": ["admin:ServerInfo"]})
        tokyo.text(f"admin accesskey create stowd ann --access-key robot --secret-key {SECRET} --policy {narrow}")
        for site in paris, tokyo:
            assert "online" in site.as_user("robot", SECRET).text("admin info stowd")
            assert "Access Denied" in site.as_user("robot", SECRET).refusal("admin user list stowd")
        paris.text("admin user disable stowd ann")
        sites.settle("paris", "tokyo")
        assert "disabled" in tokyo.text("admin user info stowd ann")

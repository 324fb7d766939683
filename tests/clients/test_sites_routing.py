"""Requests at one site of a group for buckets at another. No test here changes the group, so they share one."""

import base64
import contextlib
import hashlib
import hmac
import json
import secrets

import pytest
from botocore import UNSIGNED
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from harness import sdk, team, wire
from harness.bucket import Bucket, fresh_name
from harness.content import MIB, noise
from harness.group import Group, served_by
from harness.identities import Caller, allow
from harness.sdk import refused
from harness.sites import replicate, replicated
from harness.waiting import wait_until

TOKYO = {"LocationConstraint": "ap-northeast-1"}
CUSTOMER_KEY = {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": "k" * 32}


@pytest.fixture(scope="module")
def group(launch_for_module):
    with Group(launch_for_module, "paris", "lyon", "tokyo") as group:
        sse = {"sse": {"customerKeysOverHttp": True}}
        group.join("paris", {"domains": ["example.net"], "trustedProxies": ["127.0.0.0/8"]} | sse)
        group.join("lyon", sse)
        group.join("tokyo", sse)
        group.settle()
        yield group


@pytest.fixture
def far(group):
    """A bucket in Tokyo, through Paris."""
    bucket = Bucket(group["paris"], fresh_name())
    bucket.create_bucket(CreateBucketConfiguration=TOKYO)
    return bucket


@pytest.fixture
def held(group):
    """A bucket whose home is Paris and that Tokyo holds too, through each of the two."""
    home = group.create("paris")
    replicate(home, "tokyo", "--deletes")
    replicated(home)
    yield home, group.at("tokyo", home.name)
    group.heal()


def test_a_bucket_is_put_in_its_region_and_known_at_every_site_at_once(group, far):
    own = group.create("lyon")
    for site in group.names:
        assert {far.name, own.name} <= set(group.names_at(site))
        assert group.at(site, far.name).get_bucket_location()["LocationConstraint"] == "ap-northeast-1"
    assert served_by(far.put("k")) == "tokyo"
    assert served_by(own.put("k")) is None
    assert served_by(group.at("tokyo", own.name).head_object(Key="k")) == "lyon"
    with refused(400, "InvalidLocationConstraint") as error:
        Bucket(group["lyon"], fresh_name()).create_bucket(CreateBucketConfiguration={"LocationConstraint": "mars-1"})
    assert "ap-northeast-1, us-east-1" in error["Error"]["Message"]
    with refused(409, "BucketAlreadyOwnedByYou"):
        group.at("tokyo", far.name).create_bucket()


def test_aws_cli_uses_a_bucket_of_another_region_with_no_settings(group, tmp_path):
    paris, remote, body = group["paris"], f"s3://{fresh_name()}", noise(9 * MIB)
    (tmp_path / "up").write_bytes(body)
    paris.run("aws", "s3", "mb", remote, "--region", "ap-northeast-1")
    paris.run("aws", "s3", "cp", tmp_path / "up", f"{remote}/a b")
    paris.run("aws", "s3", "cp", f"{remote}/a b", tmp_path / "down")
    assert (tmp_path / "down").read_bytes() == body
    assert len(group["tokyo"].blob_files()) >= 2
    paris.run("aws", "s3", "rb", "--force", remote)
    assert all(remote[5:] not in group.names_at(site) for site in group.names)


@pytest.mark.parametrize("version", ["s3", "s3v4"])
@pytest.mark.parametrize("domain", [None, "example.net"])
def test_each_way_to_sign_and_address_is_passed_on(far, version, domain):
    style = {"addressing_style": "virtual" if domain else "path"}
    bucket = far.through(sdk.client(far.server, signature_version=version, domain=domain, s3=style))
    key, body = "a/../b c+ü//", noise(MIB)
    bucket.put(key, body)
    assert bucket.read(key, Range="bytes=5-9") == body[5:10]
    assert bucket.head_object(Key=key)["ContentLength"] == MIB
    assert wire.send(far.server, "PUT", bucket.presign("put_object", "url"), b"by url").status == 200
    assert wire.send(far.server, "GET", bucket.presign("get_object", "url")).body == b"by url"
    fields = bucket.s3.generate_presigned_post(far.name, "form")["fields"]
    parts = [f'name="{name}"\r\n\r\n{value}' for name, value in (fields | {"file": "by form"}).items()]
    form = "".join(f"--edge\r\nContent-Disposition: form-data; {part}\r\n" for part in parts) + "--edge--\r\n"
    kind = {"Content-Type": "multipart/form-data; boundary=edge"}
    assert wire.send(far.server, "POST", f"/{far.name}", form.encode(), kind).status == 204
    assert bucket.names() == [key, "form", "url"]


def test_signed_chunks_are_checked_where_they_are_stored(far):
    def send(signed, sent):
        mode = "STREAMING-AWS4-HMAC-SHA256-PAYLOAD"
        headers = {"X-Amz-Content-SHA256": mode, "x-amz-decoded-content-length": str(len(sent))}
        request = AWSRequest("PUT", f"{far.server.url}/{far.name}/k", headers)
        SigV4Auth(Credentials(far.server.access_key, far.server.secret_key), "s3", "us-east-1").add_auth(request)
        time, signature = request.headers["X-Amz-Date"], request.headers["Authorization"][-64:]
        scope, key, body = [time[:8], "us-east-1", "s3", "aws4_request"], f"AWS4{far.server.secret_key}".encode(), b""
        for part in scope:
            key = hmac.digest(key, part.encode(), "sha256")
        for claimed, chunk in [(signed, sent), (b"", b"")]:
            digests = [hashlib.sha256(each).hexdigest() for each in (b"", claimed)]
            text = "\n".join(["AWS4-HMAC-SHA256-PAYLOAD", time, "/".join(scope), signature, *digests])
            signature = hmac.digest(key, text.encode(), "sha256").hex()
            body += f"{len(chunk):x};chunk-signature={signature}\r\n".encode() + chunk + b"\r\n"
        return wire.send(far.server, "PUT", request.url, body, dict(request.headers)).error()

    assert send(b"good", b"good") == (200, None)
    assert send(b"good", b"torn") == (403, "SignatureDoesNotMatch")
    assert far.read("k") == b"good"


def test_the_callers_own_rights_count_and_a_revocation_binds_every_site_at_once(group, far):
    far.put("k", b"body")
    root = Caller(group["lyon"])
    user = root.new_user(allow("s3:GetObject"))
    callers = [user, user.assume()]
    everywhere = [Caller(group[site], c.access_key, c.secret_key, c.token) for site in group.names for c in callers]
    for caller in [*everywhere[:4], root.assume()]:
        assert far.through(caller.s3).read("k") == b"body"
    with team.denied():
        far.through(user.s3).put("k", noise(MIB))
    with team.denied():
        team.as_stranger(far).read("k")
    with refused(403, "SignatureDoesNotMatch"):
        far.through(sdk.client(far.server, secret_key="wrong")).read("k")
    assert all(caller.arn == user.arn for caller in everywhere[::2])
    root.iam.delete_access_key(UserName=user.name, AccessKeyId=user.access_key)
    for caller in everywhere:
        with pytest.raises(Exception, match="InvalidClientTokenId"):
            caller.sts.get_caller_identity()


def test_a_policy_sees_the_clients_address_and_tls_and_no_client_can_vouch_for_them(group, far):
    far.put("k", b"body")
    condition = {"IpAddress": {"aws:SourceIp": "192.0.2.0/24"}, "Bool": {"aws:SecureTransport": "true"}}
    team.set_policy(
        far, team.statement("s3:GetObject", f"arn:aws:s3:::{far.name}/*", Principal="*", Condition=condition)
    )
    path, through_proxy = f"/{far.name}/k", {"X-Forwarded-For": "192.0.2.7", "X-Forwarded-Proto": "https"}
    assert wire.send(group["paris"], "GET", path, headers=through_proxy).body == b"body"
    assert wire.send(group["paris"], "GET", path).status == 403
    assert wire.send(group["lyon"], "GET", path, headers=through_proxy).status == 403
    made_up = {"x-stowd-voucher": f"tester {base64.urlsafe_b64encode(secrets.token_bytes(90)).decode()}"}
    answer = wire.send_signed(group["tokyo"], "GET", path, headers=made_up, region="ap-northeast-1")
    assert answer.error() == (403, "AccessDenied")


def test_settings_made_at_any_site_hold_at_all_and_a_website_is_served_from_afar(group, far):
    origin = {"Origin": "https://app.example.net", "Access-Control-Request-Method": "GET"}
    rules = [{"AllowedOrigins": [origin["Origin"]], "AllowedMethods": ["GET"]}]
    assert served_by(group.at("lyon", far.name).put_bucket_cors(CORSConfiguration={"CORSRules": rules})) == "tokyo"
    for site in group.names:
        assert wire.send(group[site], "OPTIONS", f"/{far.name}/k", headers=origin).status == 200
    far.put("index.html", b"page", ACL="public-read")
    far.put_bucket_website(WebsiteConfiguration={"IndexDocument": {"Suffix": "index.html"}})
    page = wire.send(far.server, "GET", f"http://{far.name}.s3-website.example.net/", headers=origin)
    assert (page.body, page.headers.get_all("Access-Control-Allow-Origin")) == (b"page", [origin["Origin"]])
    assert far.through(sdk.client(far.server, signature_version=UNSIGNED)).read("index.html") == b"page"


@pytest.mark.parametrize("destination", ["paris", "lyon"])
def test_a_copy_reads_its_source_from_another_site_with_the_callers_rights(group, far, destination):
    body, near = noise(MIB), Bucket(far.server, group.create(destination).name)
    far.put("k", body, Metadata={"a": "b"}, Tagging="t=1", ContentType="text/x", **CUSTOMER_KEY)
    source = {"CopySource": far.source("k")} | {f"CopySource{name}": value for name, value in CUSTOMER_KEY.items()}
    near.copy_object(Key="copy", **source)
    got = near.get_object(Key="copy")
    assert (got["Body"].read(), got["Metadata"], got["ContentType"], got["TagCount"]) == (body, {"a": "b"}, "text/x", 1)
    upload = near.begin("part")
    upload.copy(1, source.pop("CopySource"), CopySourceRange="bytes=10-19", **source)
    upload.complete()
    assert near.read("part") == body[10:20]

    far.put("plain")
    with refused(412, "PreconditionFailed"):
        near.copy_object(Key="no", CopySource=far.source("plain"), CopySourceIfMatch='"' + "0" * 32 + '"')
    with refused(404, "NoSuchKey"):
        near.copy_object(Key="no", CopySource=far.source("missing"))
    writer = Caller(far.server).new_user(allow("s3:*", f"arn:aws:s3:::{near.name}/*"))
    with team.denied():
        near.through(writer.s3).copy_object(Key="no", CopySource=far.source("plain"))
    assert near.names() == ["copy", "part"]


def test_a_holder_serves_by_itself_but_conditions_are_tested_at_the_home(held):
    home, holder = held
    assert served_by(holder.put("plain")) is None
    assert served_by(holder.put("lock", IfNoneMatch="*")) == "paris"
    with refused(412, "PreconditionFailed"):
        holder.put("lock", IfNoneMatch="*")
    [error] = holder.delete_objects(Delete={"Objects": [{"Key": "plain", "ETag": "*"}]})["Errors"]
    assert "the site paris" in error["Message"]

    upload = holder.begin("big")
    upload.bucket = home
    assert served_by(upload.send(1, b"part")) == "tokyo"
    with refused(400, "InvalidRequest"):
        upload.complete(IfNoneMatch="*")
    assert [each["UploadId"] for each in holder.uploads()] == [upload.id]
    upload.complete()
    assert home.read("big") == b"part"


def test_what_has_not_arrived_is_fetched_from_its_source_unless_it_was_deleted_here(group, held):
    home, holder = held
    gone = home.put("gone", b"old")["VersionId"]
    home.put("hidden", b"old")
    replicated(home)
    # Each of the two can still ask the other, but only in one direction at a time.
    group.relays["paris", "tokyo"].cut()
    new = home.put("new", b"fresh")["VersionId"]
    assert holder.read("new") == holder.read("new", VersionId=new) == b"fresh"
    assert served_by(holder.head_object(Key="new")) == "paris"
    assert holder.names() == ["gone", "hidden"]
    home.delete_object(Key="gone", VersionId=gone)
    home.delete_object(Key="hidden")
    group.relays["tokyo", "paris"].cut()
    holder.assert_absent("new")

    holder.put("late", b"fresh")
    group.relays["paris", "tokyo"].heal()
    wait_until(lambda: group.status("paris")["problems"] == [], "paris reaches tokyo")
    assert home.read("late") == b"fresh"
    home.assert_absent("hidden")
    home.assert_absent("gone")


def test_a_read_goes_to_the_nearest_holder_then_outward_and_is_counted_by_distance(group, held):
    home, _ = held
    home.put("k", noise(1000))
    replicated(home)
    reader = group.at("lyon", home.name)

    def counts():
        names = ("requests_total", "received_bytes_total")
        return [group.metric("lyon", name, far) for far in ("same-region", "other-region") for name in names]

    group.settle()
    before = counts()
    assert (served_by(got := reader.get_object(Key="k")), got["Body"].read()) == ("paris", noise(1000))
    group.relays["lyon", "paris"].cut()
    assert (served_by(got := reader.get_object(Key="k")), got["Body"].read()) == ("tokyo", noise(1000))
    assert [after - earlier for after, earlier in zip(counts(), before, strict=True)] == [1, 1000, 1, 1000]


def test_a_bucket_is_not_deleted_while_any_holder_may_have_objects(group, held):
    home, holder = held
    group.relays["tokyo", "paris"].cut()
    version = holder.put("unsent")["VersionId"]
    with refused(409, "BucketNotEmpty") as error:
        home.delete_bucket()
    assert "tokyo" in error["Error"]["Message"]
    holder.delete_object(Key="unsent", VersionId=version)
    group.relays["paris", "tokyo"].cut()
    with refused(503, "ServiceUnavailable"):
        home.delete_bucket()
    group.heal()
    holder.delete_bucket()
    assert all(home.name not in group.names_at(site) for site in group.names)


def test_a_rule_that_leads_to_the_home_makes_the_asking_site_a_holder_and_a_former_one_sends_its_last_writes(group):
    home = group.create("paris")
    holder = group.at("tokyo", home.name)
    replicate(holder, "paris")
    group.relays["tokyo", "paris"].cut()
    assert served_by(holder.put("last", b"body")) is None
    upload, url = holder.begin("parts"), holder.presign("put_object", "slow")
    upload.send(1, b"part")
    with contextlib.closing(wire.begin_upload(holder.server, url, 4, b"sl")) as slow:
        home.delete_bucket_replication()
        group.heal()
        wait_until(lambda: home.names() == ["last"], "the last write is at the home")
        group.settle()
        slow.send(b"ow")
        assert (slow.getresponse().status == 200) == ("slow" in home.names())
    with refused(404, "NoSuchUpload"):
        upload.complete()
    assert served_by(holder.put("next")) == "paris"


def test_a_former_holder_sends_its_last_writes_to_every_holder(group):
    home = group.create("paris")
    for site in ("tokyo", "lyon"):
        replicate(home, site)
    group.relays["tokyo", "lyon"].cut()
    former = group.at("tokyo", home.name)
    former.put("last")
    Caller(home.server).admin("replication", "remove", home.name, "--to", "tokyo", "--apply")
    assert served_by(former.put("next")) == "paris"
    group.heal()
    wait_until(lambda: "last" in group.at("lyon", home.name).names(), "the last write is at the other holder")


def test_a_site_that_holds_only_a_prefix_passes_requests_on(group):
    home = group.create("paris")
    replicate(home, "tokyo", "--prefix", "logs/")
    assert served_by(group.at("tokyo", home.name).put("other")) == "paris"
    assert "does not hold all" in Caller(group["tokyo"]).command("site", "rehome", home.name, succeeds=False).stderr


def rules(bucket, *targets, **switches):
    """A configuration with a rule for each of these sites, by default with delete markers."""
    switches = {
        name: {"Status": status} for name, status in ({"DeleteMarkerReplication": "Enabled"} | switches).items()
    }
    common = {"Status": "Enabled", "Filter": {}} | switches
    arn = "arn:stowd:replication::{}:" + bucket.name
    each = [{"Priority": at, "Destination": {"Bucket": arn.format(site)}} | common for at, site in enumerate(targets)]
    return {"ReplicationConfiguration": {"Role": "", "Rules": each}}


@pytest.fixture
def healed(group):
    yield
    group.heal()
    group.settle()


@pytest.mark.usefixtures("healed")
@pytest.mark.parametrize("switch", ["DeleteMarkerReplication", "ExistingObjectReplication"])
def test_a_holder_whose_rule_leaves_something_out_passes_requests_on_and_reads_its_copy_in_an_outage(group, switch):
    home = group.create("paris")
    holder, own = group.at("tokyo", home.name), group.create("tokyo")
    home.set_versioning("Enabled")
    home.put("old")
    home.put_bucket_replication(**rules(home, "tokyo", **{switch: "Disabled"}))
    home.put("new", b"body")
    replicated(home)
    assert holder.names() == ["new", "old"]
    assert served_by(holder.head_object(Key="new")) == served_by(holder.delete_object(Key="old")) == "paris"
    assert "does not hold all" in Caller(group["tokyo"]).command("site", "rehome", home.name, succeeds=False).stderr

    group.isolate("paris")
    own.copy_object(Key="copy", CopySource=home.source("new"))
    assert holder.read("new") == own.read("copy") == b"body"
    for request in (holder.names, lambda: holder.read("unknown"), lambda: holder.put("k")):
        with refused(503, "ServiceUnavailable"):
            request()


@pytest.mark.usefixtures("healed")
def test_a_new_holder_neither_lists_nor_becomes_the_home_until_it_is_filled(group):
    home = group.create("tokyo")
    holder, outsider, root = group.at("lyon", home.name), group.at("paris", home.name), Caller(group["lyon"])
    home.put("old")
    group.relays["tokyo", "lyon"].cut()
    replicate(home, "lyon")
    group.settle("lyon", "paris")
    assert served_by(holder.put("new")) is None
    wait_until(lambda: home.names() == ["new", "old"], "the holder's write is at the home")
    assert holder.names() == outsider.names() == ["new", "old"]
    assert "still being filled" in root.command("site", "rehome", home.name, succeeds=False).stderr

    group.isolate("tokyo")
    assert holder.names() == outsider.names() == ["new"]
    wait_until(lambda: group.status("lyon")["problems"], "lyon misses tokyo")
    assert "may be missing" in root.admin("site", "rehome", home.name)[0]["warning"]

    group.heal()
    group.settle()
    wait_until(lambda: served_by(outsider.list_objects_v2()) == "lyon", "the holder is filled")
    assert holder.names() == ["new", "old"]
    assert root.admin("site", "rehome", home.name)[0]["warning"] is None


def test_a_holder_is_filled_when_the_wait_for_it_returns(held):
    assert served_by(held[1].list_objects_v2()) is None


def test_one_client_at_a_holder_sees_its_own_writes_around_conditional_ones(held):
    _, holder = held
    for count in range(10):
        holder.put("lock", IfNoneMatch="*")
        holder.delete_object(Key="lock")
        body = b"then %d" % count
        written = holder.put("k", body, IfMatch=holder.put("k", b"first %d" % count)["ETag"])
        assert holder.read("k") == body
        holder.delete_object(Key="k", IfMatch=written["ETag"])
        assert holder.names() == []
    written = holder.put("k", b"last")
    holder.delete_object(Key="k", VersionId=written["VersionId"], IfMatch=written["ETag"])
    assert holder.names() == []


@pytest.mark.usefixtures("healed")
def test_a_lock_and_tags_reach_a_version_that_has_not_arrived(group):
    home = group.at("paris", fresh_name())
    home.create_bucket(ObjectLockEnabledForBucket=True)
    for site in ("lyon", "tokyo"):
        replicate(home, site)
    replicated(home)
    holder, source = group.at("lyon", home.name), group.at("tokyo", home.name)
    for site in ("lyon", "paris"):
        group.relays["tokyo", site].cut()
    version = {"Key": "k", "VersionId": source.put("k")["VersionId"]}
    tags = [{"Key": "a", "Value": "b"}]
    assert served_by(holder.put_object_legal_hold(LegalHold={"Status": "ON"}, **version)) == "tokyo"
    holder.put_object_tagging(Tagging={"TagSet": tags}, **version)
    holder.put_object_acl(ACL="private", **version)
    assert source.get_object_legal_hold(**version)["LegalHold"] == {"Status": "ON"}
    assert source.get_object_tagging(**version)["TagSet"] == tags
    with refused(404, "NoSuchKey"):
        holder.put_object_tagging(Key="unknown", Tagging={"TagSet": tags})
    with refused(503, "ServiceUnavailable") as error:
        source.put("k", IfNoneMatch="*")
    assert "has not got an earlier one" in error["Error"]["Message"]


def test_rules_sent_to_each_site_in_turn_make_holders_of_all(group):
    home = group.create("paris")
    home.set_versioning("Enabled")
    for site in ("paris", "tokyo", "lyon"):
        group.at(site, home.name).put_bucket_replication(**rules(home, *sorted(set(group.names) - {site})))
    assert [served_by(group.at(site, home.name).put(site)) for site in group.names] == [None] * 3


def test_a_rule_cannot_lead_from_a_bucket_to_itself_or_to_a_site_that_does_not_hold_its_destination(group, far):
    source, root = group.create("paris"), Caller(group["paris"])
    far.set_versioning("Enabled")
    for target, reason in [("paris", "paris"), (f"lyon:{far.name}", "lyon does not hold it")]:
        assert reason in root.command("replication", "add", source.name, "--to", target, succeeds=False).stderr


def test_only_an_administrator_can_ask_as_a_site(group):
    user = Caller(group["paris"]).new_user(allow("s3:*"))
    for route in ("ask", "status", "join", "leave", "promote", "rehome"):
        assert wire.send(group["paris"], "POST", f"/_stowd/admin/v1/site/{route}", b"{}").status == 403
        assert json.loads(user.post("s3", f"/_stowd/admin/v1/site/{route}", b"{}").body)["code"] == "AccessDenied"

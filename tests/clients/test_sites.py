"""A group of sites through outages, promotions, joins and lost stores."""

import json
import re
from pathlib import Path

import pytest

from harness import programs, sdk, team, wire
from harness.bucket import Bucket
from harness.group import Group, formed, served_by
from harness.identities import Caller, allow
from harness.indexes import index_of
from harness.sdk import refused
from harness.sites import Sites, replicate, replicated
from harness.waiting import wait_until

MANUAL = (Path(__file__).parents[2] / "docs" / "sites.md").read_text()


@pytest.fixture
def pair(launch):
    with formed(launch, "paris", "tokyo") as group:
        yield group


@pytest.fixture
def unformed(launch):
    with Group(launch, "paris", "tokyo") as group:
        yield group


def at(group, site, user):
    return Caller(group[site], user.access_key, user.secret_key, user.token, user.name)


def users(group, site):
    return sorted(user["name"] for user in group.admin(site, "user", "list"))


def test_with_the_primary_down_the_others_serve_and_refuse_names_and_identities(launch):
    with formed(launch, "paris", "lyon", "tokyo") as group:
        own, lost = group.create("lyon"), group.create("paris")
        user = at(group, "tokyo", Caller(group["paris"]).new_user(allow("s3:*")))
        group["paris"].kill()
        group["lyon"].restart()
        own = group.at("lyon", own.name)

        session = at(group, "lyon", user.assume())
        own.through(session.s3).put("k", b"body")
        assert group.at("tokyo", own.name).read("k") == b"body"
        group.at("tokyo", own.name).set_versioning("Enabled")
        assert own.get_bucket_versioning()["Status"] == "Enabled"
        assert group.names_at("tokyo") == sorted([own.name, lost.name])

        root = Caller(group["lyon"])
        for change in (lambda: group.create("tokyo"), own.delete_bucket, root.new_user):
            with refused(503, "ServiceUnavailable") as error:
                change()
            assert re.search("paris is the primary.*stowd admin site promote", error["Error"]["Message"])
        assert "paris is the primary" in root.command("user", "add", "ann", succeeds=False).stderr
        with refused(503, "ServiceUnavailable"):
            group.at("tokyo", lost.name).read("k")
        assert [row["state"] for row in group.status("lyon")["sites"]] == ["this site", "down", "in step"]


def test_a_primary_that_falls_silent_is_given_up_on(pair):
    own = pair.create("tokyo")
    for relay in pair.relays.values():
        relay.hold()
    with refused(503, "ServiceUnavailable") as error:
        pair.create("tokyo")
    assert "paris is the primary" in error["Error"]["Message"]
    own.put("k", b"body")
    pair.heal()
    pair.settle()
    assert pair.at("paris", own.name).read("k") == b"body"


def test_an_old_primary_steps_down_when_it_starts_and_the_promotion_outlasts_the_config(pair):
    pair["paris"].stop()
    assert pair.admin("tokyo", "site", "promote")["applied"] is False
    assert pair.status("tokyo")["primary"] == "paris"
    pair.admin("tokyo", "site", "promote", "--apply")
    bucket = pair.create("tokyo")
    pair["tokyo"].restart()
    pair["paris"].start()
    assert served_by(pair["paris"].s3.create_bucket(Bucket="later")) == "tokyo"
    assert pair.names_at("paris") == ["later", bucket.name]
    assert (pair.status("paris")["primary"], pair.status("paris")["epoch"]) == ("tokyo", 1)


def test_what_two_primaries_did_while_cut_off_is_merged_and_no_object_is_dropped(pair):
    paris, tokyo = Caller(pair["paris"]), Caller(pair["tokyo"])
    revoked = paris.new_user(allow("s3:*"), name="revoked")
    pair.isolate("paris")
    tokyo.admin("site", "promote", "--apply")
    paris.admin("user", "remove", "revoked")
    for site, root in (("paris", paris), ("tokyo", tokyo)):
        root.new_user(name=site)
        pair.create(site, f"only-{site}")
        pair.create(site, "both").put(site, site.encode())
    pair.heal()
    for site in pair.names:
        wait_until(lambda site=site: users(pair, site) == ["paris", "tokyo"], "the identities are merged")
        wait_until(lambda site=site: "named both" in str(pair.status(site)["problems"]), "the clash is reported")
        assert pair.names_at(site) == ["both", "only-paris", "only-tokyo"]
        assert pair.at(site, "both").names() == [site]
        with refused(403, "InvalidAccessKeyId"):
            at(pair, site, revoked).s3.list_buckets()

    loser = pair.at("paris", "both")
    loser.delete_all()
    loser.delete_bucket()
    pair.settle()
    assert loser.read("tokyo") == b"tokyo"


@pytest.mark.parametrize(("deleting", "editing"), [("tokyo", "paris"), ("paris", "tokyo")])
def test_a_deletion_at_one_primary_outranks_a_change_at_the_other(pair, deleting, editing):
    gone, again = (Caller(pair["paris"]).new_user(allow("s3:*"), name=name) for name in ("gone", "again"))
    pair.isolate("paris")
    pair.admin("tokyo", "site", "promote", "--apply")
    iam = Caller(pair[editing]).iam
    for user in (gone, again):
        pair.admin(deleting, "user", "remove", user.name)
        iam.tag_user(UserName=user.name, Tags=[{"Key": "a", "Value": "b"}])
        for status in ("Inactive", "Active"):
            iam.update_access_key(UserName=user.name, AccessKeyId=user.access_key, Status=status)
    new = Caller(pair[deleting]).new_user(name="again")
    pair.heal()
    pair.settle()
    for site in pair.names:
        assert users(pair, site) == ["again"]
        assert at(pair, site, new).arn.endswith("user/again")
        for user in (gone, again):
            with refused(403, "InvalidAccessKeyId"):
                at(pair, site, user).s3.list_buckets()


def test_a_follower_does_not_provision_again_what_was_deleted(unformed):
    group, config = unformed, team.config(team.statement("s3:*"))
    group.join("paris")
    group.join("tokyo", config)
    group.settle()
    assert users(group, "paris") == ["app"]
    group.admin("paris", "user", "remove", "app")
    group["tokyo"].restart()
    group.settle()
    assert [users(group, site) for site in group.names] == [[], []]
    group["tokyo"].kill()
    group.join("tokyo", config)
    group.settle()
    assert [users(group, site) for site in group.names] == [[], []]


def test_root_does_not_get_in_through_a_site_that_has_it_switched_off(unformed):
    group, config = unformed, team.config(team.statement("*"))
    group.secrets["tokyo"] = group.secrets["paris"]
    group.join("paris", config, target=team.USER)
    group.join("tokyo", config | {"rootAccess": False}, target=team.USER)
    bucket = group.at("tokyo", group.create("paris").name)
    user = Caller(group["tokyo"], team.USER["accessKey"], team.USER["secretKey"])
    assert served_by(bucket.through(user.s3).put("k")) == "paris"
    for request in (lambda: bucket.put("k"), lambda: group.create("tokyo")):
        with refused(403, "InvalidAccessKeyId"):
            request()
    with refused(403, "InvalidClientTokenId"):
        Caller(group["tokyo"]).new_user()
    session = at(group, "tokyo", Caller(group["paris"]).assume())
    with refused(400, "InvalidToken"):
        bucket.through(session.s3).put("k")


def test_a_site_that_has_just_started_hears_of_a_change_before_it_is_answered(unformed):
    group = unformed
    group.join("paris", target={"healthInterval": "1h"})
    group.join("tokyo")
    group.names_at("tokyo")
    assert [group.create("paris").name] == group.names_at("tokyo")


def test_a_sites_root_is_unknown_through_another_site(unformed):
    group, config = unformed, team.config(team.statement("*"))
    group.join("paris", config, target=team.USER)
    group.join("tokyo", config, target=team.USER, environment={"STOWD_ROOT_USER": "other"})
    bucket = group.create("paris")
    with refused(403, "InvalidAccessKeyId"):
        bucket.through(Caller(group["tokyo"], "tester", group.secrets["paris"]).s3).put("k")


def test_a_region_is_not_denied_while_its_site_is_down(unformed):
    group = unformed
    group.join("paris")

    def create(region):
        group["paris"].s3.create_bucket(Bucket="far", CreateBucketConfiguration={"LocationConstraint": region})

    with refused(503, "ServiceUnavailable"):
        create("ap-northeast-1")
    group.join("tokyo")
    group.settle()
    group["tokyo"].kill()
    group["paris"].restart()
    with refused(400, "InvalidLocationConstraint"):
        create("mars-1")
    create("ap-northeast-1")


def test_a_bucket_that_is_written_to_before_its_deletion_arrives_comes_back(pair):
    bucket = pair.create("tokyo")
    pair.relays["tokyo", "paris"].cut()
    pair.at("paris", bucket.name).delete_bucket()
    assert pair.names_at("paris") == []
    bucket.put("late", b"body")
    pair.heal()
    pair.settle()
    assert pair.at("paris", bucket.name).read("late") == b"body"


@pytest.mark.parametrize("site", ["paris", "tokyo"])
def test_a_site_that_comes_back_empty_recovers_and_wipes_nothing(unformed, site):
    group, config = unformed, team.config(team.statement("s3:*"))
    for name in group.names:
        group.join(name, config, arguments=["--bucket", "seed"])
    group.settle()
    assert [group.status(name)["problems"] for name in group.names] == [[], []]
    assert served_by(group.at("tokyo", "seed").put("k", b"body")) == "paris"
    replicate(group.at("paris", "seed"), "tokyo")
    replicated(group.at("paris", "seed"))
    owned = team.as_other_account(Bucket(group["paris"], "owned"))
    owned.create_bucket()
    owned.put_bucket_tagging(Tagging={"TagSet": [{"Key": "a", "Value": "b"}]})
    user = Caller(group["tokyo"]).new_user(allow("s3:*"), name="ann")

    group[site].kill()
    group.join(site, config, arguments=["--bucket", "seed"])
    assert at(group, site, user).arn.endswith("user/ann")
    assert team.as_other_account(Bucket(group[site], "owned")).get_bucket_tagging()["TagSet"][0]["Value"] == "b"
    assert group.at(site, "seed").read("k") == b"body"
    group.settle()
    assert [users(group, name) for name in group.names] == [["ann", "app"]] * 2
    wait_until(lambda: group.at(site, "seed").names() == ["k"], "the objects are back")


def test_a_site_that_joins_with_data_keeps_it_and_clashes_wait_for_the_operator(unformed):
    group = unformed
    alone = group.start("tokyo")
    Bucket.create(alone, "mine").put("k", b"body")
    Bucket.create(alone, "seed").put("k", b"body")
    kept, rival = (Caller(alone).new_user(allow("s3:*"), name=name) for name in ("kept", "app"))
    alone.stop()
    group.join("paris", arguments=["--bucket", "seed"])
    Caller(group["paris"]).new_user(name="app")
    group.join("tokyo", index_of(alone), data=alone.data)

    wait_until(lambda: "user/app" in str(group.status("paris")["problems"]), "the clash is reported")
    assert at(group, "tokyo", rival).arn.endswith("user/app")
    plan = group.admin("tokyo", "site", "join", "tokyo")
    assert plan["overruled"] == [at(group, "tokyo", rival).arn]
    assert at(group, "tokyo", kept).arn in plan["adopted"]
    assert users(group, "paris") == ["app"]
    group.admin("paris", "site", "join", "tokyo", "--apply")
    group.settle()
    for name in ("mine", "seed"):
        assert Bucket(group["paris"], name, at(group, "paris", kept).s3).read("k") == b"body"
    with refused(403, "InvalidAccessKeyId"):
        at(group, "tokyo", rival).s3.list_buckets()


def test_a_provisioned_account_keeps_its_buckets_when_an_older_site_joins(unformed):
    group = unformed
    alone = group.start("tokyo")
    Caller(alone).new_user(name="ann")
    alone.stop()
    group.join("paris", team.config())
    owned = team.as_other_account(Bucket(group["paris"], "owned"))
    owned.create_bucket()
    owned.put("k", b"body")
    group.join("tokyo", index_of(alone), data=alone.data)
    group.settle()
    assert team.as_other_account(Bucket(group["tokyo"], "owned")).read("k") == b"body"
    assert users(group, "paris") == ["ann", "app"]


def test_a_site_leaves_with_its_buckets_and_can_join_again(pair):
    stays, goes, root = pair.create("paris", "stays"), pair.create("tokyo", "goes"), Caller(pair["paris"])
    goes.put("k", b"body")
    root.new_user(name="ann")
    replicate(stays, "tokyo")
    assert "stays" in root.command("site", "leave", "tokyo", "--apply", succeeds=False).stderr
    assert "primary" in root.command("site", "leave", "paris", "--apply", succeeds=False).stderr
    stays.delete_bucket_replication()
    assert root.admin("site", "leave", "tokyo")["takesBuckets"] == ["goes"]
    assert pair.names_at("paris") == ["goes", "stays"]

    root.admin("site", "leave", "tokyo", "--apply")
    pair.create("tokyo", "alone")
    pair.admin("tokyo", "user", "remove", "ann")
    assert (pair.names_at("paris"), pair.names_at("tokyo")) == (["stays"], ["alone", "goes"])

    root.admin("site", "join", "tokyo", "--apply")
    pair.settle()
    assert pair.at("paris", "goes").read("k") == b"body"
    assert (pair.names_at("tokyo"), users(pair, "tokyo")) == (["alone", "goes", "stays"], ["ann"])


def test_a_site_can_redirect_and_another_can_set_its_order(launch):
    with Group(launch, "paris", "lyon", "tokyo") as group:
        group.join("paris")
        group.join("lyon", site={"readOrder": ["ap-*/*"]})
        group.join("tokyo", site={"foreign": "redirect"})
        group.settle()
        bucket = group.create("paris")
        bucket.put("k")
        moved = wire.send_signed(group["tokyo"], "GET", f"/{bucket.name}/k", region="ap-northeast-1")
        assert (moved.error(), moved.headers["x-amz-bucket-region"]) == ((301, "PermanentRedirect"), "us-east-1")
        assert f"http://{moved.field('Endpoint')}" == group.relays["tokyo", "paris"].url
        replicate(bucket, "tokyo")
        replicated(bucket)
        assert served_by(group.at("lyon", bucket.name).head_object(Key="k")) == "tokyo"


def test_a_peer_whose_credential_is_no_administrators_gets_nothing(unformed):
    group = unformed
    group.join("paris", team.config(team.statement("s3:*")), arguments=["--bucket", "seed"])
    group.relays["paris", "tokyo"].cut()
    group.join("tokyo", target=team.USER)
    assert "not authorized to perform: admin:SiteReplicationOperation" in group.status("tokyo")["problems"][0]
    assert group.names_at("tokyo") == []
    with refused(403, "AccessDenied"):
        sdk.client(group["tokyo"], region="ap-northeast-1").create_bucket(Bucket="as-root")


def test_the_manuals_walk_through_runs_as_written(launch):
    section = MANUAL.partition("## Two sites, with failover and failback\n")[2].partition("\n## ")[0]
    with Sites(launch, "paris", "tokyo") as sites:
        variables = {f"{name.upper()}_SECRET": secret for name, secret in sites.secrets.items()}

        def local(text):
            for (_, name), relay in sites.relays.items():
                text = text.replace(f"http://{name}.example.net:9000", relay.url)
            return text

        for text in re.findall(r"```json\n(.*?)```", section, re.DOTALL):
            config = json.loads(local(text))
            name = config["site"]["name"]
            sites.start(name, config, environment=variables | {"STOWD_ROOT_USER": "admin"})
        functions, begin, fail_over, fail_back = re.findall(r"```sh\n(.*?)```", section, re.DOTALL)

        def shell(steps):
            stowd = sites["paris"].home / "stowd"
            stowd.unlink(missing_ok=True)
            stowd.symlink_to(programs.stowd_binary())
            script = f'PATH="$HOME:$PATH"\n{local(functions)}{steps}'
            return sites["paris"].run("bash", "-euo", "pipefail", "-c", script, environment=variables).stdout

        shell(begin)
        sites["paris"].kill()
        shell(fail_over)
        sites["paris"].start()
        assert re.search(r"one\.txt\n.*two\.txt\n$", shell(fail_back))
        status = json.loads(shell("tokyo stowd admin site status --json"))
        assert (status["primary"], status["problems"]) == ("paris", [])
        assert [(row["site"], row["homes"], row["copies"]) for row in status["sites"]] == [
            ("tokyo", 1, 1),
            ("paris", 1, 0),
        ]

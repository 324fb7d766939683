"""Replication and site groups, where a site is several gateways of one index."""

import secrets
import socket

import pytest

from harness.bucket import Bucket
from harness.content import MIB, noise
from harness.fleet import Fleet
from harness.group import Group, served_by
from harness.identities import Caller
from harness.sites import Sites, history, link_status, replicate, replicated
from harness.waiting import wait_until


def as_fleet(sites, start, store):
    """Has `start` make a site of two gateways, and returns them with the leader first. Peers reach the other."""
    launch, fleets = sites.launch, []
    sites.launch = lambda **settings: fleets.append(Fleet(launch, store, **settings)) or fleets[0].followers()[0]
    other = start()
    sites.launch = launch
    return fleets[0], fleets[0].leader(), other


@pytest.fixture
def sites(launch):
    with Sites(launch, "fleet", "lone") as sites:
        sites.start("lone")
        yield sites


def versions(bucket):
    return [(entry["Key"], entry["VersionId"]) for entry in history(bucket)]


def test_no_replica_is_lost_either_way_when_the_leader_is_frozen_and_then_the_next_is_killed(sites, pool_store):
    fleet, first, second = as_fleet(sites, lambda: sites.start("fleet"), pool_store)
    here, there = sites.buckets()
    replicate(here, "lone")
    replicate(there, "fleet")
    outward, inward = sites.relays["fleet", "lone"], sites.relays["lone", "fleet"]

    def write(*buckets):
        for bucket in buckets:
            for size in (0, 1, 1, 1, MIB):
                bucket.put(secrets.token_hex(4), noise(size))

    write(here, there)
    replicated(there)
    outward.cut()
    write(here)
    with fleet.frozen(first):
        write(here, there)
        outward.heal()
        replicated(here)

    outward.cut()
    write(here)
    assert fleet.leader() is second
    second.kill()
    here, inward.server = Bucket(first, here.name), first
    write(here, there)
    outward.heal()
    replicated(here)
    replicated(there)
    assert versions(here) == versions(there)
    assert len(versions(there)) == 40
    assert "has lost replicas" not in there.server.log()


def test_targets_status_and_repairs_work_at_a_gateway_that_does_not_lead(sites, pool_store):
    _, leader, other = as_fleet(sites, lambda: sites.start("fleet"), pool_store)
    source, copy = sites.buckets()
    root, relay = Caller(other), sites.relays["fleet", "lone"]
    (other.folder / "secret").write_text(copy.server.secret_key)
    keys = ("--access-key", "tester", "--secret-file", other.folder / "secret")
    root.admin("target", "add", "added", "--endpoint", relay.url, *keys)
    replicate(Bucket(leader, source.name), "added")
    version = source.put("repaired")["VersionId"]
    assert replicated(source)[0]["state"] == "up"

    copy.delete_object(Key="repaired", VersionId=version)
    root.admin("replication", "verify", source.name, "--apply")
    replicated(source)
    assert versions(copy) == [("repaired", version)]

    relay.cut()
    source.put("owed")
    status = wait_until(lambda: (it := link_status(source)[0])["state"] == "down" and it, "the outage is published")
    assert (status["backlog"], bool(status["lastError"]), bool(status["watermark"])) == (1, True, True)
    root.admin("replication", "remove", source.name, "--to", "added", "--apply")
    root.command("target", "remove", "added")
    assert [target["name"] for target in Caller(leader).admin("target", "list")] == ["lone"]


def test_a_lock_undoes_a_delete_that_arrives_at_a_gateway_that_does_not_lead(sites, pool_store):
    as_fleet(sites, lambda: sites.start("fleet"), pool_store)
    here, there = sites.buckets(lock=True)
    replicate(here, "lone", "--deletes")
    replicate(there, "fleet", "--deletes")
    version = here.put("held")["VersionId"]
    replicated(here)
    sites.relays["fleet", "lone"].cut()
    here.put_object_legal_hold(Key="held", LegalHold={"Status": "ON"})
    there.delete_object(Key="held", VersionId=version)
    assert replicated(there)[0]["setAside"] == 0
    sites.heal()
    replicated(here)
    assert versions(here) == versions(there) == [("held", version)]


def test_the_gateways_of_a_site_are_one_member_of_its_group(launch, pool_store):
    with Group(launch, "paris", "lyon") as group:
        group.join("paris")
        _, leader, other = as_fleet(group, lambda: group.join("lyon"), pool_store)
        group.settle()
        bucket = group.create("lyon")
        Bucket(leader, bucket.name).put("key", b"body")

        passed_on, relay = [], group.relays["paris", "lyon"]
        relay._carries = lambda data, *_: not passed_on.append(data)
        assert served_by(group.at("paris", bucket.name).get_object(Key="key")) == "lyon"
        with socket.create_connection(("127.0.0.1", leader.port)) as again:
            again.sendall(next(data for data in passed_on if data.startswith(f"GET /{bucket.name}/key".encode())))
            assert again.recv(12) == b"HTTP/1.1 403"

        group["paris"].kill()
        Caller(other).admin("site", "promote", "--apply")
        Bucket.create(leader, "after-the-promotion")
        Caller(leader).iam.create_user(UserName="after-the-promotion")
        group["paris"].start()
        group.settle()
        assert group.status("paris")["primary"] == "lyon"
        assert "after-the-promotion" in group.names_at("paris")
        assert Caller(group["paris"]).iam.get_user(UserName="after-the-promotion")

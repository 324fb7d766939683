"""The change feed and the listen stream."""

import json
import subprocess

from harness import programs
from harness.bucket import Bucket
from harness.events import AWKWARD_KEYS, listening
from harness.identities import Caller
from harness.waiting import wait_until


def changes(bucket, *arguments):
    return [
        json.loads(line)
        for line in Caller(bucket.server).command("changes", bucket.name, "--json", *arguments).stdout.splitlines()
    ]


def test_the_feed_replays_one_bucket_from_a_cursor_or_a_time(bucket, root):
    for key in AWKWARD_KEYS:
        bucket.put(key, b"12")
    Bucket.create(bucket.server).put("elsewhere")
    bucket.delete_object(Key=AWKWARD_KEYS[0])
    whole = changes(bucket)
    assert [(change["event"], change["key"]) for change in whole] == [
        *(("s3:ObjectCreated:Put", key) for key in AWKWARD_KEYS),
        ("s3:ObjectRemoved:Delete", AWKWARD_KEYS[0]),
    ]
    assert changes(bucket, "--since", whole[2]["cursor"]) == whole[3:]
    assert changes(bucket, "--since", whole[3]["time"]) == [each for each in whole if each["time"] >= whole[3]["time"]]
    assert changes(bucket, "--since", "now") == changes(bucket, "--since", "2999-01-01") == []
    assert len(root.command("changes", bucket.name).stdout.splitlines()) == len(whole)
    for key in AWKWARD_KEYS[1:]:
        bucket.delete_object(Key=key)
    bucket.delete_bucket()
    assert len(changes(bucket, "--since", whole[-1]["cursor"])) == len(AWKWARD_KEYS) - 1
    for since, cause in [("0000000000000001.1", "another store"), ("yesterday", "must be a cursor")]:
        assert cause in root.command("changes", bucket.name, "--since", since, succeeds=False).stderr


def test_following_goes_on_across_a_crash_with_no_gap_and_no_repeat(launch, tmp_path):
    server = launch()
    bucket, output = Bucket.create(server), tmp_path / "followed"
    server.command[server.command.index("127.0.0.1:0")] = f"127.0.0.1:{server.port}"
    keys = {
        "AWS_ENDPOINT_URL": server.url,
        "AWS_ACCESS_KEY_ID": server.access_key,
        "AWS_SECRET_ACCESS_KEY": server.secret_key,
    }
    command = [programs.stowd_binary(), "admin", "changes", bucket.name, "--follow", "--json"]
    with output.open("w") as stdout, subprocess.Popen(command, env=keys, stdout=stdout) as follower:
        try:
            bucket.put("before")
            wait_until(output.read_text, "the first change is printed")
            server.kill()
            server.start()
            bucket.put("after")
            wait_until(lambda: "after" in output.read_text(), "the second change is printed")
        finally:
            follower.kill()
    assert [json.loads(line)["key"] for line in output.read_text().splitlines()] == ["before", "after"]


def test_a_listener_hears_writes_and_reads_with_no_rule_and_does_not_hold_up_a_stop(launch):
    server = launch()
    bucket, other = Bucket.create(server), Bucket.create(server)
    events = [f"events=s3%3A{row}%3A%2A" for row in ("BucketCreated", "ObjectAccessed", "ObjectCreated")]
    query = "&".join([*events, "ping=1", "prefix=in"])
    with listening(server, f"/{bucket.name}?{query}") as lines:
        other.put("in elsewhere")
        bucket.put("out")
        bucket.put("in a+b", b"1")
        assert next(filter(None, lines))[0]["s3"]["object"]["key"] == "in a+b"
        bucket.read("in a+b")
        assert next(filter(None, lines))[0]["eventName"] == "s3:ObjectAccessed:Get"
        assert next(lines) is None
        server.stop()
        assert not any(lines)
    assert "grace period" not in server.log()


def test_listening_to_all_buckets_shows_only_those_of_the_callers_account(server, bucket, root):
    foreign = Bucket(server, bucket.name + "-foreign", root.new_account().s3)
    foreign.create_bucket()
    with listening(server, "/?events=s3%3AObjectCreated%3APut&prefix=watched") as lines:
        foreign.put("watched")
        bucket.put("watched")
        assert next(lines)[0]["s3"]["bucket"]["name"] == bucket.name

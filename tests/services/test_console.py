"""A day's work in the console, in a real browser."""

import hashlib
import json
import re
import time
from datetime import datetime, timezone

import pytest
from playwright.sync_api import expect

from harness import wire
from harness.bucket import Bucket
from harness.content import MIB, noise
from harness.events import delivered, webhook
from harness.group import formed
from harness.identities import Caller, allow, policy
from harness.sdk import refused
from harness.sites import Sites, replicated
from harness.waiting import wait_until


def digest_of(stream):
    digest = hashlib.sha1()
    while block := stream.read(MIB):
        digest.update(block)
    return digest.hexdigest()


def test_a_new_user_uploads_shares_explains_a_refusal_and_rewinds(launch, tab, tmp_path):
    server = launch()
    admin, bucket = tab(server, timezone_id="UTC").log_in(), Bucket(server, "photos")
    # The disk under the tests may well be short of space.
    admin.sees(re.compile("All is well|The data folder has only"))
    admin.go("Buckets")
    admin.submit("Create bucket", {"Name": "photos", "Keep versions": True}, "Create")
    admin.go("photos")

    files = {"trip/a.txt": b"first", "trip/day 1/b+c é.txt": b"second", "trip/day 1/empty": b""}
    for name, body in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(body)
    assert admin.upload("Upload folder", tmp_path / "trip") == "Uploaded 3 of 3 files"
    admin.press("Close")
    assert {key: bucket.read(key) for key in bucket.names()} == files
    with (tmp_path / "large.bin").open("wb") as large:
        block = noise(MIB, "large")
        large.writelines(number.to_bytes(4, "big") + block[4:] for number in range(1024))
    assert admin.upload("Upload files", tmp_path / "large.bin") == "Uploaded 1 of 1 file"
    stored = bucket.get_object(Key="large.bin")
    assert stored["ETag"].endswith('-64"')
    with (tmp_path / "large.bin").open("rb") as large:
        assert digest_of(stored["Body"]) == digest_of(large)
    admin.has_names("trip/", "large.bin")

    for name in "trip/", "day 1/", "b+c é.txt":
        admin.go(name)
    expect(admin.page.get_by_role("region", name="Preview")).to_have_text("second")
    admin.submit("Share", {"The link works for": "1 day"}, "Create link")
    assert wire.send(server, "GET", admin.control("Link").input_value()).body == b"second"
    admin.press("Close")
    with admin.page.expect_download() as download:
        admin.page.get_by_role("link", name="Download").click()
    assert (download.value.suggested_filename, download.value.path().read_bytes()) == ("b+c é.txt", b"second")

    admin.go("Identity")
    admin.submit("Create user", {"Name": "viewer", "Policy": "AmazonS3ReadOnlyAccess"}, "Create")
    key = [admin.control(label).input_value() for label in ("Access key", "Secret key")]
    admin.press("Close")
    viewer = tab(server).log_in(*key)
    expect(viewer.page.get_by_role("navigation", name="Sections").get_by_role("link")).to_have_text(["Buckets"])
    viewer.go("photos")
    assert viewer.upload("Upload files", tmp_path / "trip/a.txt") == "Uploaded 0 of 1 file, 1 failed"
    viewer.sees("AccessDenied")
    admin.go("Requests")
    admin.fill({"Request ID": viewer.page.locator(".request-id").inner_text()})
    admin.go("Explain", "button")
    admin.sees("s3:PutObject was denied because no policy of the caller allows it")
    admin.sees("user/viewer")

    time.sleep(1)
    before = datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%S").removesuffix(":00")
    admin.open("objects", bucket="photos")
    admin.fill({"Select trip/": True})
    admin.submit("Delete selected", {}, "Delete")
    admin.has_names("large.bin")
    admin.go("Rewind")
    admin.fill({"Back to": before})
    admin.press("Show the plan")
    admin.sees("3 would get an old version back")
    assert bucket.names() == ["large.bin"]
    admin.go("Rewind now", "button")
    admin.has_names("trip/", "large.bin")
    assert {key: bucket.read(key) for key in files} == files


@pytest.fixture(scope="module")
def server(launch_for_module):
    return launch_for_module()


def test_dropped_files_and_folders_are_uploaded_where_the_page_is(tab, server, bucket, tmp_path):
    (tmp_path / "many/inner").mkdir(parents=True)
    names = [f"many/inner/{number:03}" for number in range(130)] + ["single.txt"]
    for name in names:
        (tmp_path / name).write_text(name)
    user = tab(server).log_in()
    user.open("objects", bucket=bucket.name, prefix="to\r\nhere/")
    data = {"items": [], "files": [str(tmp_path / "many"), str(tmp_path / "single.txt")], "dragOperationsMask": 1}
    session = user.page.context.new_cdp_session(user.page)
    for step in "dragEnter", "dragOver", "drop":
        session.send("Input.dispatchDragEvent", {"type": step, "x": 600, "y": 400, "data": data})
    assert user.uploaded() == "Uploaded 131 of 131 files"
    assert bucket.names() == [f"to\r\nhere/{name}" for name in names]
    assert bucket.head_object(Key="to\r\nhere/single.txt")["ContentType"] == "text/plain"

    user.go("many/")
    user.go("inner/")
    user.has_names(*(f"{number:03}" for number in range(100)))
    user.go("Next page")
    user.has_names(*(str(number) for number in range(100, 130)))
    user.fill({"Names that start with": "09"})
    user.go("Find", "button")
    user.has_names(*(f"09{number}" for number in range(10)))
    user.fill({"Select all on this page": True})
    user.submit("Delete selected", {}, "Delete")
    assert bucket.names() == [f"to\r\nhere/{name}" for name in names if "/09" not in name]


def test_an_upload_that_a_quota_stops_leaves_no_parts(tab, server, bucket, tmp_path):
    (tmp_path / "large").write_bytes(bytes(40 * MIB))
    user = tab(server).log_in()
    user.open("settings", bucket=bucket.name)
    user.fill({"Most bytes": "20MiB"})
    user.press("Save quota")
    expect(user.control("Most bytes")).to_have_value("20MiB")
    user.go("Objects")
    assert user.upload("Upload files", tmp_path / "large") == "Uploaded 0 of 1 file, 1 failed"
    user.sees("quota")
    assert (bucket.names(), bucket.uploads()) == ([], [])


def test_a_proxys_error_in_json_is_not_taken_for_success(tab, server, bucket, tmp_path):
    (tmp_path / "file").write_text("text")
    user = tab(server).log_in()
    user.open("objects", bucket=bucket.name)
    user.page.route(re.compile(r"/(upload|do/.*)\?"), lambda route: route.fulfill(status=429, json={"message": "no"}))
    with user.refused_page():
        assert user.upload("Upload files", tmp_path / "file") == "Uploaded 0 of 1 file, 1 failed"
    with user.refused_page():
        user.submit("New folder", {"Name": "d"}, "Create")
        user.sees("The server did not answer.")


def test_versions_are_restored_undeleted_tagged_and_destroyed(tab, server, versioned):
    old = versioned.put("a b", b"old", ServerSideEncryption="AES256")["VersionId"]
    versioned.put("a b", b"new")
    marker = versioned.delete_object(Key="a b")["VersionId"]
    user = tab(server).log_in()
    user.open("objects", bucket=versioned.name)
    with user.page.expect_navigation():
        user.control("Versions and deleted objects").click()
    user.go("a b")
    user.go(f"Undelete {marker}", "button")
    assert versioned.read("a b") == b"new"
    user.go(f"Restore {old}", "button")
    assert (versioned.read("a b"), versioned.head_object(Key="a b")["ServerSideEncryption"]) == (b"old", "AES256")
    for name in "kept", "gone":
        user.submit("Add tag", {"Name": name, "Value": "a = b"}, "Add")
    user.press("Remove gone")
    assert versioned.get_object_tagging(Key="a b")["TagSet"] == [{"Key": "kept", "Value": "a = b"}]

    user.open("settings", bucket=versioned.name)
    user.submit(f"Delete {versioned.name}", {}, "Delete")
    user.sees("BucketNotEmpty")
    user.press("Cancel")
    user.submit(f"Empty {versioned.name}", {}, "Empty")
    user.press(f"Delete {versioned.name}")
    user.go("Delete", "button")
    with refused(404):
        versioned.head_bucket()


def test_the_forms_of_a_bucket_set_what_s3_then_reports(tab, server, bucket):
    user = tab(server).log_in()
    user.open("settings", bucket=bucket.name)
    user.fill({"Versioning": "Keep versions"})
    user.press("Save Versioning")
    user.fill({"Method": "SSE-S3, with the default key"})
    user.press("Save Encryption")
    user.fill({"Object Lock is on": True, "Default retention": "Governance", "For": "3"})
    user.press("Save Object Lock")
    user.submit("Add tag", {"Name": "team", "Value": "red"}, "Add")
    assert bucket.get_bucket_versioning()["Status"] == "Enabled"
    assert bucket.put("public/*", b"open")["ServerSideEncryption"] == "AES256"
    lock = bucket.get_object_lock_configuration()["ObjectLockConfiguration"]
    assert lock["Rule"] == {"DefaultRetention": {"Mode": "GOVERNANCE", "Days": 3}}
    assert bucket.get_bucket_tagging()["TagSet"] == [{"Key": "team", "Value": "red"}]

    user.go("Access")
    user.submit("Allow public downloads", {"Only keys that start with": "public/*"}, "Allow")
    bucket.put("public/other")
    answers = [wire.send(server, "GET", f"/{bucket.name}/public/{key}").status for key in ("*", "other")]
    assert answers == [200, 403]
    user.fill({"Ignore a public policy that is already set": True})
    user.press("Save Public access")
    assert wire.send(server, "GET", f"/{bucket.name}/public/*").status == 403
    user.fill({"Document": "{"})
    user.press("Save policy")
    user.sees("MalformedPolicy")
    user.submit("Add rule", {"Origins": "https://a.example https://b.example", "PUT": True}, "Add")
    [rule] = bucket.get_bucket_cors()["CORSRules"]
    assert (rule["AllowedOrigins"], rule["AllowedMethods"]) == (
        ["https://a.example", "https://b.example"],
        ["GET", "HEAD", "PUT"],
    )

    theirs = {"ID": "theirs", "Status": "Enabled", "Filter": {"Tag": {"Key": "a", "Value": "b"}}}
    theirs["Expiration"] = {"Days": 9}
    minimum = {"TransitionDefaultMinimumObjectSize": "varies_by_storage_class"}
    bucket.put_bucket_lifecycle_configuration(LifecycleConfiguration={"Rules": [theirs]}, **minimum)
    user.go("Lifecycle")
    user.submit("Add rule", {"Name": "ours", "Delete objects after this many days": "30"}, "Add")
    user.sees("Delete after 30 days")
    user.fill({"By": "2100-01-01T00:00"})
    user.press("Preview")
    user.sees("public/other")
    user.submit("Remove ours", {}, "Remove")
    kept = bucket.get_bucket_lifecycle_configuration()
    assert (kept["Rules"], kept["TransitionDefaultMinimumObjectSize"]) == ([theirs], *minimum.values())
    user.submit("Remove theirs", {}, "Remove")
    with refused(404, "NoSuchLifecycleConfiguration"):
        bucket.get_bucket_lifecycle_configuration()


def test_a_policy_is_tried_saved_given_through_a_group_and_simulated(tab, server, root, bucket):
    carol = root.new_user(name="carol")
    user = tab(server).log_in()
    user.open("policies")
    user.go("Create policy")
    document = policy(allow("s3:PutObject", f"arn:aws:s3:::{bucket.name}/in/*", Sid="Inbox"))
    user.fill({"Name": "inbox", "Document": document, "Action": "s3:PutObject", "Resource": f"{bucket.name}/in/a"})
    user.press("Check")
    user.sees('Allowed by statement 1 (Sid "Inbox") of the draft.')
    user.go("Save policy", "button")
    user.go("Groups")
    user.submit("Create group", {"Name": "senders"}, "Create")
    user.go("senders")
    user.submit("Attach policy", {"Policy": "inbox"}, "Attach")
    user.submit("Add member", {"User": "carol"}, "Add")
    bucket.through(carol.s3).put("in/a")

    user.go("carol")
    user.press(f"Disable {carol.access_key}")
    with refused(403):
        bucket.through(carol.s3).put("in/a")
    user.go("Simulate")
    user.fill({"Action": "s3:PutObject", "Resource": f"{bucket.name}/out/a"})
    user.press("Check")
    user.sees("Denied because no policy of the caller allows it.")


def test_notifications_and_replication_are_set_up_and_watched(launch, tab):
    with webhook() as hook, Sites(launch, "paris", "tokyo") as sites:
        sites.start("tokyo")
        sites.start("paris", {"notify": {"webhook": {"1": {"enable": True, "endpoint": hook.url}}}})
        here, there = sites.buckets()
        user = tab(sites["paris"]).log_in()
        user.open("events", bucket=here.name)
        user.submit("Add notification", {"Only keys that end with": ".jpg"}, "Add")
        user.go("Replication")
        user.submit("Add rule", {"Target": "tokyo"}, "Add")
        hook.status = 400
        here.put("a.jpg", b"picture")
        here.put("a.txt")
        replicated(here)
        assert (there.read("a.jpg"), delivered(sites["paris"])["deadLetters"]) == (b"picture", 1)

        hook.status = 200
        user.go("Queues")
        user.go("1")
        user.press("Send again")
        assert [record["s3"]["object"]["key"] for record in hook.records()] == ["a.jpg"]
        user.go("Sites")
        user.sees("No lag")
        sites.isolate("tokyo")
        here.put("b.txt")
        expect_after_reloads(user, "1 waiting")


def expect_after_reloads(user, text):
    wait_until(lambda: user.page.reload() and text in user.page.locator("main").inner_text(), f"the page says {text}")


def test_a_bucket_is_made_in_another_region_and_used_from_here(launch, tab, tmp_path):
    (tmp_path / "far.txt").write_text("away")
    with formed(launch, "paris", "tokyo") as group:
        user = tab(group["paris"]).log_in()
        user.go("Buckets")
        user.submit("Create bucket", {"Name": "far", "Region": "ap-northeast-1", "Keep versions": True}, "Create")
        user.go("far")
        assert user.upload("Upload files", tmp_path / "far.txt") == "Uploaded 1 of 1 file"
        user.go("far.txt")
        expect(user.page.get_by_role("region", name="Preview")).to_have_text("away")
        assert group.at("tokyo", "far").get_bucket_location()["LocationConstraint"] == "ap-northeast-1"
        user.go("Sites")
        expect(user.page.locator(".node b")).to_have_text(["paris", "tokyo"])


def test_the_trace_is_live_and_the_config_hides_secrets_and_reloads(launch, tab):
    users = {"app": {"accessKey": "app-key", "secretKey": "marker-secret-5521"}}
    server = launch(config={"provision": {"users": users}})
    user = tab(server).log_in()
    user.go("Requests")
    wire.send(server, "GET", "/while-watching")
    user.sees("/while-watching")

    user.go("Config")
    user.sees('"secretKey": "<hidden>"')
    assert not [secret for secret in ("marker-secret", server.secret_key) if secret in user.page.content()]
    file = server.folder / "stowd.json"
    config = json.loads(file.read_text())
    config["provision"]["buckets"] = {"declared": {}}
    file.write_text(json.dumps(config))
    user.press("Reload")
    user.sees("The config was reloaded.")
    assert [row["bucket"] for row in Caller(server).admin("bucket", "list")] == ["declared"]


def test_it_works_by_keyboard_alone(tab, server):
    user = tab(server)
    keyboard = user.page.keyboard

    def reach(name):
        for _ in range(60):
            keyboard.press("Tab")
            if user.page.evaluate("document.activeElement.innerText") == name:
                return
        pytest.fail(f"Tab never reaches {name}")

    user.open()
    expect(user.control("Access key")).to_be_focused()
    with user.page.expect_navigation():
        keyboard.type(f"{server.access_key}")
        keyboard.press("Tab")
        keyboard.type(f"{server.secret_key}\n")
    reach("Buckets")
    with user.page.expect_navigation():
        keyboard.press("Enter")
    reach("Create bucket")
    keyboard.press("Enter")
    keyboard.press("Escape")
    keyboard.press("Enter")
    keyboard.type("typed\n")
    user.sees("Bucket created")
    reach("typed")
    with user.page.expect_navigation():
        keyboard.press("Enter")
    reach("Upload files")
    with user.page.expect_file_chooser():
        keyboard.press("Space")

"""The object and bucket commands of the real `mc`. `test_mc_events.py` has `event` and `watch`."""

import hashlib
import json
import os
import shlex
import subprocess
import tarfile

import pytest

from harness import programs, wire
from harness.bucket import Bucket, fresh_name
from harness.content import MIB
from harness.identities import allow
from harness.sdk import refused
from harness.variants import on
from harness.waiting import wait_until

FILES = {"a.txt": b"one\ntwo\n", "sub/b c+.log": b"three\n"}
EMPTY = hashlib.sha256().hexdigest()


class Mc:
    """Runs in a folder that has `FILES` under `src`. In a command, `@` is the bucket."""

    def __init__(self, bucket, folder):
        self.folder, self.remote = folder, f"stowd/{bucket.name}"
        self.environment = programs.bare_environment(folder) | programs.mc_environment(bucket.server)
        (folder / "src/sub").mkdir(parents=True)
        for name, body in FILES.items():
            (folder / "src" / name).write_bytes(body)

    def _run(self, line, succeeds):
        return programs.run(["mc", *shlex.split(line.replace("@", self.remote))], self.environment, succeeds=succeeds)

    def __call__(self, line):
        return self._run(line, True).stdout

    def rows(self, line):
        return [json.loads(row) for row in self(f"--json {line}").splitlines()]

    def refusal(self, line):
        done = self._run(line, False)
        return done.stdout + done.stderr


@pytest.fixture
def mc(bucket, tmp_path):
    return Mc(bucket, tmp_path)


@pytest.fixture
def filled(bucket):
    for name, body in FILES.items():
        bucket.put(name, body)
    return bucket


def test_alias_ready_and_ping(mc, server):
    mc(f"alias set other {server.url} {server.access_key} {server.secret_key}")
    assert mc.remote.removeprefix("stowd/") in mc("ls other")
    assert "signature" in mc.refusal(f"alias set wrong {server.url} {server.access_key} wrong-secret")
    assert [row["healthy"] for row in mc.rows("ready stowd") + mc.rows("ready --cluster-read stowd")] == [True, True]
    assert "status=ok" in mc("ping --count 1 stowd")


def test_mb_and_rb(mc, server):
    name = fresh_name()
    mc(f"mb --with-versioning --region eu-west-3 stowd/{name}")
    mc(f"mb --ignore-existing stowd/{name}")
    made = Bucket(server, name)
    assert made.get_bucket_location()["LocationConstraint"] == "eu-west-3"
    made.put("a")
    made.delete_object(Key="a")
    assert "not empty" in mc.refusal(f"rb stowd/{name}")
    mc(f"rb --force stowd/{name}")
    with refused(404):
        made.head_bucket()


def test_cp_mv_put_get_and_od(mc, bucket):
    mc("cp --recursive src/ @")
    assert {name: bucket.read(name) for name in bucket.names()} == FILES
    mc("cp --preserve --attr colour=red --tags t=1 --checksum SHA256 --storage-class REDUCED_REDUNDANCY src/a.txt @/m")
    head = bucket.head_object(Key="m", ChecksumMode="ENABLED")
    assert (head["Metadata"]["colour"], head["StorageClass"]) == ("red", "REDUCED_REDUNDANCY")
    assert "ChecksumSHA256" in head
    mc("mv @/a.txt @/moved")
    bucket.assert_absent("a.txt")
    assert mc("cat @/moved") == "one\ntwo\n"

    large = os.urandom(11 * MIB)
    (mc.folder / "large").write_bytes(large)
    mc("put --part-size 5MiB large @/large")
    assert bucket.head_object(Key="large")["ETag"].endswith('-3"')
    mc("get @/large got")
    mc("od if=large of=@/od size=5MiB parts=2")
    mc("od if=@/od of=measured")
    assert (mc.folder / "got").read_bytes() == large
    assert (mc.folder / "measured").read_bytes() == large[: 10 * MIB]


def test_cat_head_and_pipe(mc, filled):
    assert (mc("head -n 1 @/a.txt"), mc("cat --offset 4 @/a.txt"), mc("cat --tail 2 @/a.txt")) == (
        "one\n",
        "two\n",
        "o\n",
    )
    command = ["mc", "pipe", "--part-size", "5MiB", f"{mc.remote}/piped"]
    subprocess.run(command, env=mc.environment, input=b"x" * (6 * MIB), capture_output=True, check=True)
    assert filled.read("piped") == b"x" * (6 * MIB)


def test_ls_stat_tree_and_du(mc, filled):
    assert [row["key"] for row in mc.rows("ls @")] == ["a.txt", "sub/"]
    assert {row["key"]: row["size"] for row in mc.rows("ls -r @")} == {name: len(it) for name, it in FILES.items()}
    assert mc.rows("stat @/a.txt")[0]["etag"] == filled.head_object(Key="a.txt")["ETag"].strip('"')
    assert "Un-versioned" in mc("stat @")
    assert "└─ b c+.log" in mc("tree --files @")
    assert [(row["size"], row["objects"]) for row in mc.rows("du @")] == [(14, 2)]


def test_mirror_and_diff(mc, bucket):
    bucket.put("extra")
    assert "extra" in mc("diff src @")
    mc("mirror --preserve --remove src @")
    assert (bucket.names(), mc("diff src @")) == (list(FILES), "")
    other = Bucket.create(bucket.server)
    mc(f"mirror --preserve @ stowd/{other.name}")
    assert other.head_object(Key="a.txt")["Metadata"] == bucket.head_object(Key="a.txt")["Metadata"] != {}
    mc(f"mirror stowd/{other.name} back")
    assert {name: (mc.folder / "back" / name).read_bytes() for name in FILES} == FILES


def test_mirror_watch(mc, filled):
    other = Bucket.create(filled.server)
    command = ["mc", "mirror", "--watch", mc.remote, f"stowd/{other.name}"]
    with subprocess.Popen(command, env=mc.environment, stdout=subprocess.DEVNULL) as mirror:
        try:
            wait_until(lambda: other.names() == list(FILES), "what was there is copied")
            wait_until(lambda: filled.put("later") and "later" in other.names(), "a new object is copied")
        finally:
            mirror.kill()


def test_find_by_name_size_metadata_and_tags(mc, filled):
    filled.put("marked", Metadata={"colour": "r&d"}, Tagging="team=a%20b")
    for flags, name in [
        ("--name *.log", "sub/b c+.log"),
        ("--larger 7B", "a.txt"),
        ("--metadata colour=r&d", "marked"),
        ("--tags 'team=a b'", "marked"),
        ("--versions --tags 'team=a b'", "marked"),
    ]:
        assert [row["key"] for row in mc.rows(f"find @ {flags}")] == [f"{mc.remote}/{name}"], flags


def test_a_listing_shows_metadata_only_to_those_who_may_read_it(bucket, root):
    bucket.put("marked", Metadata={"colour": "red"}, Tagging="team=a")
    for actions, shown in [
        ([], (None, None)),
        (["s3:GetObject"], ("red", None)),
        (["s3:GetObjectTagging"], (None, "team=a")),
    ]:
        user, path = root.new_user(allow(["s3:ListBucket", *actions])), f"/{bucket.name}?list-type=2&metadata=true"
        answer = wire.send(
            bucket.server, "GET", path, headers=user.sign("s3", path, b"", {"x-amz-content-sha256": EMPTY}, "GET")
        )
        assert (answer.status, answer.field("X-Amz-Meta-Colour"), answer.field("UserTags")) == (200, *shown)


def test_rm(mc, filled):
    mc("rm -r --force --dry-run @")
    mc("rm -r --force --older-than 1d @")
    assert filled.names() == list(FILES)
    filled.begin("unfinished")
    assert [row["key"] for row in mc.rows("ls --incomplete @")] == ["unfinished"]
    mc("rm --incomplete -r --force @")
    mc("rm @/a.txt")
    assert (filled.uploads(), filled.names()) == ([], ["sub/b c+.log"])
    mc("rm -r --force --newer-than 1d @/sub")
    assert filled.names() == []


def test_version_undo_and_rm_of_versions(mc, bucket):
    mc("version enable @")
    assert "enabled" in mc("version info @")
    ids = [bucket.put("a", body)["VersionId"] for body in (b"1", b"2", b"3", b"4")]
    mc("rm @/a")
    mc("undo @/a")
    mc("undo @/a")
    assert (bucket.read("a"), mc(f"cat --version-id {ids[0]} @/a")) == (b"3", "1")
    mc(f"rm --version-id {ids[1]} @/a")
    assert [row["versionId"] for row in mc.rows("ls --versions @")] == [ids[2], ids[0]]
    mc("rm -r --force --versions --non-current @")
    assert [row["versionId"] for row in mc.rows("ls --versions @")] == [ids[2]]
    mc("rm -r --force --versions @")
    mc("version suspend @")
    assert (mc("ls --versions @"), bucket.get_bucket_versioning()["Status"]) == ("", "Suspended")


def test_share(mc, filled):
    (link,) = mc.rows("share download @/a.txt")
    assert wire.send(filled.server, "GET", link["share"]).body == FILES["a.txt"]
    (form,) = mc.rows("share upload @/shared")
    programs.run([*shlex.split(form["share"].replace("<FILE>", "src/a.txt")), "--fail"], mc.environment)
    assert filled.read("shared") == FILES["a.txt"]


@pytest.mark.parametrize("target", ["@", "@/a.txt"])
def test_tag(mc, filled, target):
    mc(f"tag set {target} a=1&b=2")
    assert mc.rows(f"tag list {target}")[0]["tagset"] == {"a": "1", "b": "2"}
    mc(f"tag remove {target}")
    assert "No tags found" in (mc.refusal if target == "@" else mc)(f"tag list {target}")


def test_retention_and_legalhold(mc, server):
    locked = Bucket(server, fresh_name())
    mc.remote = f"stowd/{locked.name}"
    mc("mb --with-lock @")
    mc("retention set --default governance 1d @")
    assert "GOVERNANCE" in mc("retention info --default @")
    mc("cp src/a.txt @/a")
    mc("retention clear --default @")
    mc("retention set governance 2d @/a")
    assert mc.rows("retention info @/a")[0]["mode"] == "GOVERNANCE"
    assert "object lock" in mc.refusal("rm --versions --force @/a")
    mc("legalhold set @/a")
    assert mc.rows("legalhold info @/a")[0]["legalhold"] == "ON"
    assert "legal hold" in mc.refusal("rm --versions --force --bypass @/a")
    mc("legalhold clear @/a")
    mc("rm --versions --force --bypass @/a")
    assert "Versions" not in locked.list_object_versions()


def test_encrypt(mc, bucket):
    mc("encrypt set sse-s3 @")
    assert "sse-s3" in mc("encrypt info @")
    assert bucket.put("a")["ServerSideEncryption"] == "AES256"
    mc("encrypt clear @")
    assert "ServerSideEncryption" not in bucket.put("a")
    mc("cp --enc-s3 @/b src/a.txt @/b")
    assert bucket.head_object(Key="b")["ServerSideEncryption"] == "AES256"


def test_cors(mc, bucket):
    rule = "<AllowedOrigin>https://example.net</AllowedOrigin><AllowedMethod>GET</AllowedMethod>"
    (mc.folder / "cors.xml").write_text(f"<CORSConfiguration><CORSRule>{rule}</CORSRule></CORSConfiguration>")
    mc("cors set @ cors.xml")
    assert "https://example.net" in mc("cors get @")
    mc("cors remove @")
    with refused(404):
        bucket.get_bucket_cors()


def test_anonymous(mc, filled):
    def statuses():
        path = f"/{filled.name}/a.txt"
        return [wire.send(filled.server, method, path).status for method in ("GET", "PUT")]

    for name, expected in [("download", [200, 403]), ("upload", [403, 200]), ("public", [200, 200])]:
        mc(f"anonymous set {name} @")
        assert (statuses(), mc.rows("anonymous get @")[0]["permission"]) == (expected, name)
    assert "readwrite" in mc("anonymous list @")
    assert "a.txt" in mc("anonymous links @")
    (mc.folder / "policy.json").write_text(mc("anonymous get-json @"))
    mc("anonymous set private @")
    assert statuses() == [403, 403]
    mc("anonymous set-json policy.json @")
    assert statuses() == [200, 200]


@on("classes")
def test_ilm(mc, bucket):
    def rules():
        return bucket.get_bucket_lifecycle_configuration()["Rules"]

    (first,) = mc.rows("ilm rule add --expire-days 30 --prefix logs/ --tags a=b --size-gt 1MiB @")
    mc("ilm rule add --noncurrent-expire-days 7 --noncurrent-expire-newer 2 --expire-delete-marker @")
    mc("ilm rule add --transition-days 10 --transition-tier GLACIER @")
    mc(f"ilm rule edit --id {first['id']} --expire-days 40 @")
    assert (rules()[0]["Expiration"], rules()[2]["Transitions"][0]["StorageClass"]) == ({"Days": 40}, "GLACIER")
    assert "logs/" in mc("ilm rule ls @")
    before, exported = rules(), mc("ilm rule export @")
    mc(f"ilm rule rm --id {first['id']} @")
    assert rules() == before[1:]
    mc("ilm rule rm --all --force @")
    command = ["mc", "ilm", "rule", "import", mc.remote]
    subprocess.run(command, env=mc.environment, input=exported.encode(), capture_output=True, check=True)
    assert rules() == before

    bucket.put("cold", b"x", StorageClass="GLACIER")
    assert "1/1 object(s) successfully restored" in mc("ilm restore --days 2 @/cold")
    assert "expiry-date" in bucket.head_object(Key="cold")["Restore"]


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("sql -e 'select * from s3object' --csv-input 'rd=\\n' @/a.txt", "(`mc sql`)"),
        ("rm --purge --force @/sub", "x-minio-force-delete"),
        ("ls --zip @/a.zip/", "x-minio-extract"),
        ("cat --zip @/a.zip/a", "x-minio-extract"),
        ("cp --disable-multipart --attr X-Amz-Meta-Snowball-Auto-Extract=true a.tar @", "snowball-auto-extract"),
        ("version enable --excluded-prefixes tmp/ @", "ExcludedPrefixes"),
        ("version enable --exclude-folders @", "ExcludeFolders"),
        ("ilm rule add --expire-days 1 --expire-all-object-versions @", "ExpiredObjectAllVersions"),
        ("ilm rule add --noncurrent-expire-newer 3 @", "NewerNoncurrentVersions alone"),
    ],
)
def test_what_only_minio_does_is_refused_by_name(mc, filled, line, name):
    with tarfile.open(mc.folder / "a.tar", "w") as archive:
        archive.add(mc.folder / "src")
    # `mc sql` ends well whatever the server says.
    output = mc._run(line, True).stderr if line.startswith("sql") else mc.refusal(line)
    assert f"{name} is not supported; use " in output
    assert filled.names() == list(FILES)

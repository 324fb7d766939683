"""A MinIO that is being left, and the import from it."""

import base64
import json
import secrets
import subprocess

from harness import programs
from harness.stores import Minio

HEADERS = ("ContentType", "CacheControl", "ContentEncoding", "ContentDisposition", "Metadata", "ServerSideEncryption")
LOCKS = ("ObjectLockMode", "ObjectLockRetainUntilDate")


class OldMinio(Minio):
    """With a master key, so that it can encrypt."""

    def __init__(self, folder):
        super().__init__(folder)
        self.environment["MINIO_KMS_SECRET_KEY"] = f"old-key:{base64.b64encode(secrets.token_bytes(32)).decode()}"

    def mc(self, *words):
        """The alias of this server is `old`."""
        settings = programs.mc_environment(self)
        settings["MC_HOST_old"] = settings.pop("MC_HOST_stowd")
        return programs.run(["mc", *words], programs.bare_environment(self.folder / "home") | settings).stdout


class Importer:
    def __init__(self, source, server, key=None):
        self.source, self.server = source, server
        access_key, secret_key = key or (source.access_key, source.secret_key)
        self.key = {"STOWD_SOURCE_ACCESS_KEY": access_key, "STOWD_SOURCE_SECRET_KEY": secret_key}
        trust = ["--source-ca-bundle", source.ca_bundle] if source.ca_bundle else []
        self.command = [programs.stowd_binary(), "import", source.url, *trust]

    def run(self, *flags, succeeds=True):
        done = self.server.run(*self.command, *flags, "--json", environment=self.key, succeeds=succeeds)
        return json.loads(done.stdout)

    def of(self, bucket, *flags, succeeds=True):
        return self.run("--bucket", bucket.name, "--skip-identities", *flags, succeeds=succeeds)

    def start(self, url, *flags):
        """Toward `url`, which leads to the server."""
        target = {"AWS_ENDPOINT_URL": url, "AWS_ACCESS_KEY_ID": self.server.access_key}
        settings = programs.bare_environment(self.server.home) | self.key | target
        return subprocess.Popen(
            [*self.command, *flags], env=settings | {"AWS_SECRET_ACCESS_KEY": self.server.secret_key}
        )


def versions(bucket):
    """Each kind in the order of the listing. MinIO lists no owner or checksum that is worth comparing."""
    pages, fields = (
        bucket.pages("list_object_versions"),
        ("Key", "VersionId", "IsLatest", "LastModified", "ETag", "Size"),
    )
    kinds = ("Versions", "DeleteMarkers")
    return [{name: it.get(name) for name in fields} for kind in kinds for page in pages for it in page.get(kind, [])]


def contents(bucket):
    """All that a client can learn of each version."""

    def read(key, version):
        named = {"Key": key, "VersionId": version}
        got = bucket.get_object(**named)
        count = int(got["ETag"].strip('"').partition("-")[2] or 0)
        return {name: got.get(name) for name in (*HEADERS, *LOCKS)} | {
            "bytes": got["Body"].read(),
            "held": got.get("ObjectLockLegalHoldStatus") == "ON",
            "tags": {tag["Key"]: tag["Value"] for tag in bucket.get_object_tagging(**named)["TagSet"]},
            "parts": [bucket.head_object(**named, PartNumber=it + 1)["ContentLength"] for it in range(count)],
        }

    return {(it["Key"], it["VersionId"]): read(it["Key"], it["VersionId"]) for it in versions(bucket) if it["ETag"]}

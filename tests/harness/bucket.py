"""A bucket's name bound to a client, so that a test reads as the S3 calls that it makes."""

import functools
import secrets

from harness.sdk import refused


def fresh_name():
    return f"test-{secrets.token_hex(6)}"


class Bucket:
    """Any boto3 operation can be called on it, without `Bucket=`. It follows its server across restarts."""

    def __init__(self, server, name, client=None):
        self.server = server
        self.name = name
        self._client = client

    @classmethod
    def create(cls, server, name=None):
        bucket = cls(server, name or fresh_name())
        bucket.create_bucket()
        return bucket

    @property
    def s3(self):
        return self._client or self.server.s3

    def __getattr__(self, operation):
        return functools.partial(getattr(self.s3, operation), Bucket=self.name)

    def through(self, client):
        return Bucket(self.server, self.name, client)

    def put(self, key, body=b"", **arguments):
        return self.put_object(Key=key, Body=body, **arguments)

    def read(self, key, **arguments):
        return self.get_object(Key=key, **arguments)["Body"].read()

    def source(self, key, **arguments):
        return {"Bucket": self.name, "Key": key, **arguments}

    def copy(self, source, key, **arguments):
        return self.copy_object(Key=key, CopySource=self.source(source), **arguments)

    def pages(self, operation, **arguments):
        return list(self.s3.get_paginator(operation).paginate(Bucket=self.name, **arguments))

    def listing(self):
        return [entry for page in self.pages("list_objects_v2") for entry in page.get("Contents", [])]

    def names(self):
        return [entry["Key"] for entry in self.listing()]

    def uploads(self):
        return self.list_multipart_uploads().get("Uploads", [])

    def delete_all(self):
        for page in self.pages("list_objects_v2"):
            if objects := [{"Key": entry["Key"]} for entry in page.get("Contents", [])]:
                assert "Errors" not in self.delete_objects(Delete={"Objects": objects})

    def set_versioning(self, status):
        self.put_bucket_versioning(VersioningConfiguration={"Status": status})

    def presign(self, operation, key, expires=600, **arguments):
        return self.s3.generate_presigned_url(operation, {"Bucket": self.name, "Key": key, **arguments}, expires)

    def begin(self, key, **arguments):
        return Upload(self, key, **arguments)

    def put_in_parts(self, key, bodies, **arguments):
        upload = self.begin(key, **arguments)
        for number, body in enumerate(bodies, 1):
            upload.send(number, body)
        return upload.complete()

    def assert_absent(self, key):
        with refused(404, "NoSuchKey"):
            self.get_object(Key=key)


class Upload:
    """A multipart upload, which remembers the parts that were acknowledged."""

    def __init__(self, bucket, key, **arguments):
        self.bucket = bucket
        self.key = key
        self.created = bucket.create_multipart_upload(Key=key, **arguments)
        self.id = self.created["UploadId"]
        self.names = {"Key": key, "UploadId": self.id}
        self.algorithm = arguments.get("ChecksumAlgorithm")
        self.parts = {}

    def _remember(self, number, result):
        fields = ["ETag", f"Checksum{self.algorithm}"] if self.algorithm else ["ETag"]
        self.parts[number] = {"PartNumber": number} | {field: result[field] for field in fields}
        return result

    def send(self, number, body, **arguments):
        if self.algorithm:
            arguments.setdefault("ChecksumAlgorithm", self.algorithm)
        return self._remember(number, self.bucket.upload_part(**self.names, PartNumber=number, Body=body, **arguments))

    def copy(self, number, source, **arguments):
        response = self.bucket.upload_part_copy(**self.names, PartNumber=number, CopySource=source, **arguments)
        return self._remember(number, response["CopyPartResult"])

    def complete(self, parts=None, **arguments):
        parts = [self.parts[number] for number in sorted(self.parts)] if parts is None else parts
        return self.bucket.complete_multipart_upload(**self.names, MultipartUpload={"Parts": parts}, **arguments)

    def abort(self):
        return self.bucket.abort_multipart_upload(**self.names)

    def list_parts(self, **arguments):
        return self.bucket.list_parts(**self.names, **arguments)

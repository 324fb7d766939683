"""A client that writes at random and remembers what it was promised.

Each writer has keys of its own and one request in flight, so a key may be in at most two states after a crash.
"""

import functools
import random

from botocore.exceptions import BotoCoreError, ClientError

from harness.content import KIB, MIB, MIN_PART, etag, multipart_etag

KEYS = 24


def state(parts, *, multipart=False):
    """An object as (its ETag, its size, the digest of its bytes)."""
    whole = b"".join(parts)
    return multipart_etag(parts) if multipart else etag(whole), len(whole), etag(whole)


class AnsweredAfterTheCutError(Exception):
    pass


class Writer:
    def __init__(self, disk, bucket, name):
        self.disk = disk
        self.bucket = bucket
        self.random = random.Random(name)
        # None stands for an absent key.
        self.promised = {f"{name}/{number}": None for number in range(KEYS)}
        self.in_flight = {}
        # An upload that has not been asked to complete, and the bodies of its acknowledged parts.
        self.upload, self.parts = None, []
        self.acknowledged = 0

    def write_until_cut_off(self):
        actions = {self.put_small: 10, self.put_large: 4, self.delete: 2, self.bulk_delete: 1, self.copy: 3}
        actions[self.multipart] = 1
        try:
            while True:
                [action] = self.random.choices(list(actions), list(actions.values()))
                action(self.random.choice(list(self.promised)))
        except (BotoCoreError, ClientError, AnsweredAfterTheCutError):
            if self.disk.has_power:
                raise

    def get_promise(self, request):
        """A machine without power sends no answers, so a late one promises nothing.

        Nor could the server help it: on ext4, a sync that overlaps the shutdown can succeed and still lose its data.
        """
        request()
        if not self.disk.has_power:
            raise AnsweredAfterTheCutError

    def attempt(self, changes, request):
        self.in_flight = changes
        self.get_promise(request)
        self.promised |= changes
        self.in_flight = {}
        self.acknowledged += 1

    def put(self, key, size):
        body = self.random.randbytes(size)
        self.attempt({key: state([body])}, lambda: self.bucket.put(key, body))

    def put_small(self, key):
        self.put(key, self.random.randint(0, 64 * KIB))

    def put_large(self, key):
        self.put(key, self.random.randint(64 * KIB + 1, MIB))

    def delete(self, key):
        self.attempt({key: None}, lambda: self.bucket.delete_object(Key=key))

    def bulk_delete(self, key):
        keys = sorted({key, *self.random.sample(list(self.promised), 2)})

        def request():
            result = self.bucket.delete_objects(Delete={"Objects": [{"Key": each} for each in keys]})
            if "Errors" in result:
                raise ClientError({"Error": result["Errors"][0]}, "DeleteObjects")

        self.attempt(dict.fromkeys(keys), request)

    def copy(self, key):
        if sources := [other for other, held in self.promised.items() if held and other != key]:
            source = self.random.choice(sources)
            self.attempt({key: self.promised[source]}, lambda: self.bucket.copy(source, key))

    def multipart(self, key):
        upload, self.parts = self.bucket.begin(key), []
        sizes = [MIN_PART] * self.random.randint(0, 1) + [self.random.randint(1, 200 * KIB)]
        for number, size in enumerate(sizes, 1):
            body = self.random.randbytes(size)
            self.get_promise(functools.partial(upload.send, number, body))
            self.upload = upload
            self.parts.append(body)
        self.complete()

    def complete(self):
        upload, self.upload = self.upload, None
        named = list(upload.parts.values())[: len(self.parts)]
        self.attempt({upload.key: state(self.parts, multipart=True)}, lambda: upload.complete(named))

    def find(self, key):
        try:
            got = self.bucket.get_object(Key=key)
        except self.bucket.s3.exceptions.NoSuchKey:
            return None
        return got["ETag"], got["ContentLength"], etag(got["Body"].read())

    def check_promises(self):
        """Also settles what was in flight: whatever is found now must be found again after the next crash."""
        for key, promised in self.promised.items():
            found = self.find(key)
            allowed = {promised, self.in_flight.get(key, promised)}
            assert found in allowed, f"{key} was lost or torn: it is {found}, not one of {allowed}"
            self.promised[key] = found
        self.in_flight = {}
        if self.upload:
            key = self.upload.key
            self.complete()
            assert self.find(key) == self.promised[key], f"a part of {key} was lost or torn"

"""SigV4 by hand, since the benchmarks install no SDK."""

import base64
import hashlib
import hmac
import http.client
import time

import rig


def headers(url: str, method: str, target: str, digest: str = "UNSIGNED-PAYLOAD") -> dict[str, str]:
    """`target` is a path and a query in canonical form."""
    now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    signed = {"host": url.removeprefix("http://"), "x-amz-content-sha256": digest, "x-amz-date": now}
    lines = "".join(f"{name}:{value}\n" for name, value in signed.items())
    path, _, query = target.partition("?")
    canonical = "\n".join([method, path, query, lines, ";".join(signed), digest])
    scope = [now[:8], "us-east-1", "s3", "aws4_request"]
    text = "\n".join(["AWS4-HMAC-SHA256", now, "/".join(scope), hashlib.sha256(canonical.encode()).hexdigest()])
    key = f"AWS4{rig.PASSWORD}".encode()
    for part in [*scope, text]:
        key = hmac.digest(key, part.encode(), "sha256")
    credential = f"Credential={rig.USER}/{'/'.join(scope)}, SignedHeaders={';'.join(signed)}"
    return signed | {"authorization": f"AWS4-HMAC-SHA256 {credential}, Signature={key.hex()}"}


class Client:
    """One kept connection."""

    def __init__(self, url: str) -> None:
        self.url, self.connection = url, http.client.HTTPConnection(url.removeprefix("http://"), timeout=120)

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()

    def send(self, method: str, target: str, body: bytes = b"") -> tuple[int, bytes]:
        signed = headers(self.url, method, target, hashlib.sha256(body).hexdigest())
        if body:
            signed["content-md5"] = base64.b64encode(hashlib.md5(body).digest()).decode()
        self.connection.request(method, target, body, signed)
        response = self.connection.getresponse()
        return response.status, response.read()

    def call(self, method: str, target: str, body: bytes = b"") -> bytes:
        status, answer = self.send(method, target, body)
        if status != http.client.OK:
            raise rig.BenchError(f"{method} {target} was answered {status}: {answer[:500]!r}")
        return answer

"""Plain HTTP requests, for presigned URLs and for what boto3 would not send. They all go to the given server."""

import contextlib
import http.client
import ssl
from dataclasses import dataclass
from urllib.parse import urlsplit
from xml.etree import ElementTree

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from harness.waiting import DEADLINE_SECONDS


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def field(self, name):
        return ElementTree.fromstring(self.body).findtext(f".//{{*}}{name}")

    def error(self):
        return self.status, self.field("Code") if self.status >= 300 and self.body else None


def connect(server):
    if server.tls:
        context = ssl.create_default_context(cafile=server.ca_bundle)
        return http.client.HTTPSConnection("127.0.0.1", server.port, timeout=DEADLINE_SECONDS, context=context)
    return http.client.HTTPConnection("127.0.0.1", server.port, timeout=DEADLINE_SECONDS)


def _target(url):
    return urlsplit(url)._replace(scheme="", netloc="").geturl()


def send(server, method, url, body=None, headers=None):
    """`url` is a path, or a whole URL whose host becomes the Host header."""
    host = {"Host": name} if (name := urlsplit(url).netloc) else {}
    with contextlib.closing(connect(server)) as connection:
        connection.request(method, _target(url), body, host | (headers or {}))
        response = connection.getresponse()
        return Answer(response.status, response.headers, response.read())


def sign(server, method, path, body=b"", headers=None, region="us-east-1"):
    """Return `headers` with a SigV4 signature."""
    request = AWSRequest(method, server.url + path, headers, body)
    S3SigV4Auth(Credentials(server.access_key, server.secret_key), "s3", region).add_auth(request)
    return dict(request.headers)


def send_signed(server, method, path, body=b"", headers=None, region="us-east-1"):
    return send(server, method, path, body, sign(server, method, path, body, headers, region))


def begin_upload(server, url, size, first_bytes):
    """Start a PUT to a presigned URL, and return its connection with the body unfinished."""
    connection = connect(server)
    connection.putrequest("PUT", _target(url))
    connection.putheader("Content-Length", size)
    connection.endheaders(first_bytes)
    return connection

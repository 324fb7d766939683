"""boto3 clients with default settings, except that they never retry: a retry would hide a fault."""

import contextlib
import functools
from urllib.parse import urlsplit

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError


@functools.cache
def _session():
    return boto3.Session()


def client(server, *, region="us-east-1", domain=None, access_key=None, secret_key=None, **settings):
    """With `domain`, requests carry that name in Host and in their signature, and still go to the server."""

    def keep_on_loopback(request, **_):
        url = urlsplit(request.url)
        request.headers.setdefault("Host", url.netloc)
        request.url = url._replace(netloc=f"127.0.0.1:{server.port}").geturl()

    s3 = _session().client(
        "s3",
        endpoint_url=server.url.replace("127.0.0.1", domain) if domain else server.url,
        region_name=region,
        aws_access_key_id=access_key or server.access_key,
        aws_secret_access_key=secret_key or server.secret_key,
        verify=server.ca_bundle,
        config=Config(retries={"total_max_attempts": 1}, proxies={}, max_pool_connections=16, **settings),
    )
    s3.meta.events.register("before-send.s3", keep_on_loopback)
    return s3


def status(response):
    return response["ResponseMetadata"]["HTTPStatusCode"]


def headers(response):
    return response["ResponseMetadata"]["HTTPHeaders"]


@contextlib.contextmanager
def refused(expected_status, code=None):
    """Expect an S3 error. Yields a dictionary that holds the response afterwards. HEAD has no code to compare."""
    response = {}
    with pytest.raises(ClientError) as caught:
        yield response
    response.update(caught.value.response)
    assert status(response) == expected_status, response["Error"]
    assert code in (None, response["Error"]["Code"]), response["Error"]

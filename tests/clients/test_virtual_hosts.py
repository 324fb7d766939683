"""The host names are only ever sent in headers; nothing looks them up."""

import pytest

from harness import sdk, wire
from harness.bucket import Bucket

DOMAIN = "stowd.test"


@pytest.fixture
def server(launch):
    return launch(config={"domains": [DOMAIN]})


@pytest.mark.parametrize("infix", ["", "s3.", "s3.eu-west-1.", "s3-eu-west-1."])
@pytest.mark.parametrize("name", ["plain", "with.some.dots"])
def test_host_names_the_bucket(server, infix, name):
    client = sdk.client(server, domain=infix + DOMAIN, signature_version="s3v4", s3={"addressing_style": "virtual"})
    hosted = Bucket(server, name, client)
    url = hosted.presign("get_object", "d/k")
    assert url.startswith(f"http://{name}.{infix}{DOMAIN}:{server.port}/d/k?")

    hosted.create_bucket()
    hosted.put("d/k", b"body")
    assert hosted.names() == ["d/k"]
    assert wire.send(server, "GET", url).body == b"body"
    assert Bucket(server, name).read("d/k") == b"body"


def test_sigv2_signs_the_bucket_in_the_host(server, bucket):
    client = sdk.client(server, domain=DOMAIN, signature_version="s3", s3={"addressing_style": "virtual"})
    bucket.through(client).put("k", b"body")
    assert wire.send(server, "GET", bucket.through(client).presign("get_object", "k")).body == b"body"


@pytest.mark.parametrize("host", [DOMAIN, f"s3.{DOMAIN}", f"s3.eu-west-1.{DOMAIN}", "files.elsewhere.test"])
def test_host_without_a_bucket_is_path_style(server, bucket, host):
    bucket.put("k", b"body")
    assert bucket.through(sdk.client(server, domain=host, s3={"addressing_style": "path"})).read("k") == b"body"

"""The requests with which MinIO and `stowd import` bring versions."""

from types import SimpleNamespace

from harness import wire

OLD = "2020-01-02T03:04:05.678901234Z"


def adopt(bucket, method, key, version, body=b"", time=OLD, caller=None, **more):
    headers = {"x-amz-replication-status": "REPLICA", "x-minio-source-mtime": time}
    headers |= {name.replace("_", "-"): value for name, value in more.items()}
    server, path = bucket.server, f"/{bucket.name}/{key}?versionId={version}"
    signer = SimpleNamespace(
        url=server.url, access_key=(caller or server).access_key, secret_key=(caller or server).secret_key
    )
    return wire.send(server, method, path, body, wire.sign(signer, method, path, body, headers))


def imported(bucket, method, key, version, body=b"", **more):
    """Unlike one of MinIO's replicas, such a version is owed to the bucket's targets."""
    reply = adopt(bucket, method, key, version, body, x_amz_stowd_import="1577934245678901", **more)
    assert reply.status in (200, 204), reply.body

"""The server's peak resident memory, as Linux reports it."""

import contextlib

from harness import wire
from harness.bucket import Bucket
from harness.content import GIB, KIB, MIB, etag, file_digest, noise, stream_digest, write_large_file
from harness.memory import has_read_all_input, peak_mib
from harness.variants import each_transport
from harness.waiting import wait_until

STALLED_UPLOADS = 600
# Before the first frame is full, within the first buffer, and after many buffers.
STALL_POINTS = [5, 60 * KIB, 300 * KIB, 2 * MIB + 100 * KIB]


@each_transport
def test_a_gib_streams_up_and_down_in_128_mib(launch, tmp_path, tls):
    server = launch(tls=tls)
    bucket, source = Bucket.create(server), write_large_file(tmp_path / "up", GIB)
    digest = file_digest(source)

    with source.open("rb") as file:
        bucket.put("whole", file)
    assert stream_digest(bucket.get_object(Key="whole")["Body"]) == digest
    bucket.delete_all()

    bucket.upload_file(Filename=str(source), Key="parts")
    bucket.download_file(Key="parts", Filename=str(tmp_path / "down"))
    assert file_digest(tmp_path / "down") == digest
    assert peak_mib(server) < 128


@each_transport
def test_600_stalled_uploads_fit_in_256_mib_and_block_nobody(launch, tls):
    server = launch(tls=tls, config={"limits": {"stallTimeout": "1h"}})
    bucket, body = Bucket.create(server), noise(3 * MIB)

    with contextlib.ExitStack() as stack:
        stalled = []
        for number in range(STALLED_UPLOADS):
            sent = STALL_POINTS[number % len(STALL_POINTS)]
            connection = wire.begin_upload(server, bucket.presign("put_object", str(number)), len(body), body[:sent])
            stack.callback(connection.close)
            stalled.append((connection, sent))
        wait_until(lambda: has_read_all_input(server), "the server has read all that was sent")

        # These keys have stalled uploads too.
        for key, size in [("0", 100), ("1", 20 * MIB)]:
            bucket.put(key, noise(size))
            assert bucket.read(key) == noise(size)
        assert bucket.names() == ["0", "1"]
        assert server.is_ready()
        assert peak_mib(server) < 256

        # The uploads were held, not dropped.
        for connection, sent in stalled:
            connection.send(body[sent:])
            response = connection.getresponse()
            assert (response.status, response.headers["ETag"]) == (200, etag(body))
        assert peak_mib(server) < 256

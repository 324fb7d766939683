"""An HTTP server on loopback that gives the answers which a test chooses, and keeps the requests."""

import contextlib
import json
import threading
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    path: str
    headers: Message
    json: object
    body: bytes


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        is_protobuf = self.headers.get("Content-Type") == "application/x-protobuf"
        request = Request(self.path, self.headers, None if is_protobuf else json.loads(sent or "null"), sent)
        self.server.requests.append(request)
        status, body = self.server.answer(request)
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        # The client may have given up by now.
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Location", "/moved")
            self.end_headers()
            self.wfile.write(body)

    do_GET = do_POST = respond

    def log_message(self, *_):
        """The requests are kept instead."""


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


@contextlib.contextmanager
def stand_in(answer):
    """`answer` takes a `Request`, and returns a status and either bytes or JSON. It can be replaced at any time."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.answer, server.requests = answer, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()

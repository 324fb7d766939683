"""A stand-in for nsqd, from the specification of its TCP protocol. It insists on TLS and on a login."""

import contextlib
import json
import socket
import ssl
import struct
import threading

from harness.daemon import Certificate

SECRET = "nsq-secret"


def _exactly(link, count):
    data = b""
    while len(data) < count:
        if not (more := link.recv(count - len(data))):
            raise ConnectionError
        data += more
    return data


def _command(link):
    line = b""
    while not line.endswith(b"\n"):
        line += _exactly(link, 1)
    return line[:-1], _exactly(link, int.from_bytes(_exactly(link, 4), "big"))


def _answer(link, data, *, is_error=False):
    link.sendall(struct.pack(">II", 4 + len(data), is_error) + data)


class Nsqd:
    def __init__(self, folder):
        self.certificate = Certificate(folder)
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(self.certificate.cert, self.certificate.key)
        self.port, self.sockets, self.payloads = 0, [], []
        self.largest_message = 1024 * 1024

    def block(self):
        login = {"tls": {"enable": True}, "caFile": self.certificate.ca, "authSecret": SECRET}
        return {"nsqdAddress": f"127.0.0.1:{self.port}", "topic": "events", **login}

    def start(self):
        listener = socket.create_server(("127.0.0.1", self.port))
        self.port = listener.getsockname()[1]
        self.sockets.append(listener)
        self.acceptor = threading.Thread(target=self._accept, args=[listener], daemon=True)
        self.acceptor.start()

    def kill(self):
        while self.sockets:
            with self.sockets.pop() as link, contextlib.suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)
        self.acceptor.join()

    def _accept(self, listener):
        with contextlib.suppress(OSError):
            while True:
                link = listener.accept()[0]
                link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self.sockets.append(link.dup())
                threading.Thread(target=self._serve, args=[link], daemon=True).start()

    def _serve(self, plain):
        with plain, contextlib.suppress(OSError):
            assert _exactly(plain, 4) == b"  V2"
            line, body = _command(plain)
            wishes = json.loads(body)
            assert (line, wishes["feature_negotiation"], wishes["tls_v1"]) == (b"IDENTIFY", True, True)
            _answer(plain, b'{"tls_v1": true, "auth_required": true}')
            with self.tls.wrap_socket(plain, server_side=True) as link:
                _answer(link, b"OK")
                _answer(link, self._take_messages(link), is_error=True)
                link.shutdown(socket.SHUT_RDWR)

    def _take_messages(self, link):
        """Returns the error that ends the connection."""
        if _command(link) != (b"AUTH", SECRET.encode()):
            return b"E_UNAUTHORIZED AUTH no authorizations found"
        _answer(link, b'{"identity": "stowd", "permission_count": 1}')
        while True:
            line, body = _command(link)
            if line != b"PUB events":
                return b"E_INVALID invalid command"
            if len(body) > self.largest_message:
                return b"E_BAD_MESSAGE PUB message too big %d > %d" % (len(body), self.largest_message)
            self.payloads.append(body)
            _answer(link, b"OK")

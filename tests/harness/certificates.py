"""A server whose TLS certificate can be given any dates."""

import contextlib
import datetime

from harness import programs
from harness.daemon import Certificate
from harness.server import Server

_AUTHORITY = """
[ca]
default_ca = own
[own]
certificate = ca.pem
private_key = ca.key
database = issued
new_certs_dir = .
rand_serial = yes
unique_subject = no
default_md = sha256
policy = any
copy_extensions = copy
[any]
commonName = supplied
"""


class _Certified(Server):
    def __init__(self, folder, config):
        self.certificate = files = Certificate(folder)
        super().__init__(folder, config={"tls": {"cert": files.cert, "key": files.key}} | config)
        self.tls = True

    def export_lines(self):
        return [*super().export_lines(), f"export AWS_CA_BUNDLE={self.certificate.ca}"]

    def renew(self, days_old, days_left):
        """Replaces the certificate's file, and returns when the new one expires."""
        environment = programs.bare_environment(self.folder)
        (self.folder / "authority").write_text(_AUTHORITY)
        (self.folder / "issued").touch()
        names = ["-subj", "/CN=test server", "-addext", "subjectAltName=IP:127.0.0.1"]
        programs.run(["openssl", "req", "-new", *names, "-key", "key.pem", "-out", "request.pem"], environment)
        now = datetime.datetime.now(datetime.timezone.utc).replace(microsecond=0)
        start, end = now - datetime.timedelta(days_old), now + datetime.timedelta(days_left)
        dates = ["-startdate", f"{start:%Y%m%d%H%M%SZ}", "-enddate", f"{end:%Y%m%d%H%M%SZ}"]
        signing = ["openssl", "ca", "-batch", "-notext", "-config", "authority", "-in", "request.pem"]
        programs.run([*signing, *dates, "-out", "new.pem"], environment)
        (self.folder / "new.pem").rename(self.certificate.cert)
        return end


@contextlib.contextmanager
def certified(folder, **config):
    server = _Certified(folder, config)
    try:
        server.start()
        yield server
    finally:
        server.kill()
    assert "panicked" not in server.log()

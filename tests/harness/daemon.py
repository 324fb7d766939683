"""Another program's server on loopback, and a certificate for it. It keeps its port across restarts."""

import shutil
import socket
import subprocess

from harness import programs
from harness.waiting import DEADLINE_SECONDS, wait_until


class Certificate:
    """For 127.0.0.1, from an authority of its own."""

    def __init__(self, folder):
        environment = programs.bare_environment(folder)
        self.ca, self.cert, self.key = (str(folder / name) for name in ("ca.pem", "cert.pem", "key.pem"))
        request = ["openssl", "req", "-x509", "-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
        programs.run([*request, "-subj", "/CN=test authority", "-keyout", "ca.key", "-out", self.ca], environment)
        leaf = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
        leaf += ["-CA", self.ca, "-CAkey", "ca.key", "-keyout", self.key, "-out", self.cert]
        programs.run([*request, "-subj", "/CN=test server", *leaf], environment)


class Daemon:
    def __init__(self, folder):
        self.folder = folder
        self.environment = programs.bare_environment(folder)
        self.environment["PATH"] += ":/usr/sbin"
        self.certificate = Certificate(folder)
        self.process = None
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]

    def spawn(self, program, *arguments):
        path = shutil.which(program, path=self.environment["PATH"])
        assert path, f"{program} is not installed; .ci/run shows how to get it"
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                [path, *arguments], env=self.environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        wait_until(self._is_listening, f"{program} listens")

    def _is_listening(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()[-4000:]
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait(DEADLINE_SECONDS)

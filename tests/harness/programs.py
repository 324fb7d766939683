"""Runs a client program in an environment that holds nothing of the user's."""

import os
import subprocess
import sys
from pathlib import Path


def stowd_binary():
    path = Path(os.environ.get("STOWD_BIN", "")).resolve()
    assert path.is_file(), "set STOWD_BIN to the stowd binary to test, or use make"
    return path


def bare_environment(home):
    home.mkdir(parents=True, exist_ok=True)
    return {
        # The programs that pip installed lie beside the interpreter.
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "HOME": str(home),
        "LC_ALL": "C.UTF-8",
        "PYTHONUTF8": "1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def run(command, environment, *, succeeds=True):
    """With `succeeds=None`, either outcome will do."""
    done = subprocess.run(
        [str(word) for word in command],
        env=environment,
        cwd=environment["HOME"],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    output = f"{done.stdout[-2000:]}\n{done.stderr[-4000:]}"
    assert succeeds in (None, done.returncode == 0), f"{command} ended with {done.returncode}:\n{output}"
    return done


def mc_environment(server):
    return {
        "MC_HOST_stowd": server.url.replace("://", f"://{server.access_key}:{server.secret_key}@"),
        "MC_UPDATE": "off",
        "MINIO_UPDATE": "off",
        "SSL_CERT_FILE": server.ca_bundle or "",
    }

"""Makes the fixture of a new format: STOWD_BIN=BINARY PYTHONPATH=tests python tests/upgrades/make.py NAME [--plain]

A fixture that was released is never made again. `--plain` leaves out pools, compression, targets and the backup.
"""

import json
import sys
import tarfile
import tempfile
from pathlib import Path

from harness import programs, showcase
from harness.server import Server
from harness.stand_in import stand_in


def anonymous(entry):
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    return None if Path(entry.name).name in ("ballast", "home", "stdout", "stderr", "stowd.json") else entry


def main(name, is_full):
    with tempfile.TemporaryDirectory() as folder, stand_in(lambda _: (503, b"")) as refuser:
        config = showcase.full_config(refuser.url) if is_full else showcase.PLAIN
        server = Server(Path(folder), config=config, secret_key=showcase.SECRET_KEY)
        server.start()
        try:
            user = showcase.fill(server, is_full=is_full)
            if is_full:
                server.run(programs.stowd_binary(), "backup", f"{folder}/index.backup", "--keep", "3650d")
            expected = {"user": [user.access_key, user.secret_key], "seen": showcase.describe(server)}
            Path(folder, "expected.json").write_text(json.dumps(expected))
        finally:
            server.stop()
        with tarfile.open(Path(__file__).with_name(f"{name}.tar.xz"), "x:xz") as archive:
            archive.add(folder, ".", filter=anonymous)


main(sys.argv[1], "--plain" not in sys.argv)

"""What Linux reports of a server's memory and sockets."""

import re
from pathlib import Path

from harness.content import KIB


def peak_mib(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    peak = int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) / KIB
    print(f"peak resident memory: {peak:.0f} MiB")
    return peak


def open_files(server):
    return len(list(Path(f"/proc/{server.process.pid}/fd").iterdir()))


def has_read_all_input(server):
    port = f":{server.port:04X}"
    sockets = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    unsent = {fields[4].partition(":")[0] for fields in sockets if fields[2].endswith(port)}
    unread = {fields[4].partition(":")[2] for fields in sockets if fields[1].endswith(port)}
    return unsent | unread == {"00000000"}

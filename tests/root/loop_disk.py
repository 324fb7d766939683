"""An ext4 file system in a file, whose power can be cut."""

import contextlib
import fcntl
import os
import struct
import subprocess

# _IOR('X', 125, __u32), and its flag that leaves both the journal and the data unwritten.
EXT4_IOC_SHUTDOWN = 0x8004587D
NOLOGFLUSH = 2


class LoopDisk:
    def __init__(self, folder):
        self.image = folder / "image"
        self.path = folder / "mount"
        self.path.mkdir()
        self.is_mounted = False
        self.has_power = True

    def format(self, size):
        with self.image.open("wb") as image:
            image.truncate(size)
        # With no blocks kept for root, the server sees the disk as any user would.
        subprocess.run(["mkfs.ext4", "-q", "-b", "4096", "-m", "0", self.image], check=True)

    def mount(self):
        # The journal's timer must not make durable what the server forgot to sync.
        subprocess.run(["mount", "-t", "ext4", "-o", "loop,commit=600", self.image, self.path], check=True)
        self.is_mounted = self.has_power = True

    def unmount(self):
        if self.is_mounted:
            subprocess.run(["umount", self.path], check=True)
            self.is_mounted = False

    def try_to_unmount(self):
        self.is_mounted = subprocess.run(["umount", self.path], check=False, capture_output=True).returncode != 0
        return not self.is_mounted

    def remount(self):
        self.unmount()
        self.mount()

    def cut_power(self):
        with opened(self.path) as folder:
            self.has_power = False
            fcntl.ioctl(folder, EXT4_IOC_SHUTDOWN, struct.pack("I", NOLOGFLUSH))


@contextlib.contextmanager
def opened(path):
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)

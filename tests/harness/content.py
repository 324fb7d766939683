"""Repeatable bodies and file trees, and the digests that S3 should report for them."""

import base64
import hashlib
import random
import zlib

from awscrt import checksums as crt

KIB = 1024
MIB = 1024 * KIB
GIB = 1024 * MIB
MIN_PART = 5 * MIB

_DIGESTS = {
    "CRC32": lambda data: zlib.crc32(data).to_bytes(4, "big"),
    "CRC32C": lambda data: crt.crc32c(data).to_bytes(4, "big"),
    "CRC64NVME": lambda data: crt.crc64nvme(data).to_bytes(8, "big"),
    "SHA1": lambda data: hashlib.sha1(data).digest(),
    "SHA256": lambda data: hashlib.sha256(data).digest(),
    "SHA512": lambda data: hashlib.sha512(data).digest(),
    "MD5": lambda data: hashlib.md5(data).digest(),
}


def noise(size, seed=0):
    return random.Random(f"{seed}/{size}").randbytes(size)


TWO_PARTS = (noise(MIN_PART), noise(1000))


def etag(data):
    return f'"{_DIGESTS["MD5"](data).hex()}"'


def multipart_etag(parts):
    return f'{etag(b"".join(map(_DIGESTS["MD5"], parts)))[:-1]}-{len(parts)}"'


def checksum(algorithm, data):
    return base64.b64encode(_DIGESTS[algorithm](data)).decode()


def composite_checksum(algorithm, parts):
    return f"{checksum(algorithm, b''.join(map(_DIGESTS[algorithm], parts)))}-{len(parts)}"


def stream_digest(stream):
    digest = hashlib.sha256()
    while block := stream.read(MIB):
        digest.update(block)
    return digest.hexdigest()


def file_digest(path):
    with path.open("rb") as file:
        return stream_digest(file)


def write_large_file(path, size):
    """Every MiB starts with its own offset, so that none can stand in for another. The rest is a hole."""
    with path.open("wb") as file:
        for offset in range(0, size, MIB):
            file.seek(offset)
            file.write(noise(4 * KIB, offset))
        file.truncate(size)
    return path


def write_tree(root, largest):
    """Awkward names, and sizes from nothing to `largest`."""
    sizes = {"empty": 0, "a b+c%41&d=e.txt": 10, "données/日本語 ~(1).bin": 64 * KIB + 1, "deep/er/large": largest}
    sizes |= {f"many/{number % 4}/{number}": 100 * number**2 for number in range(40)}
    for name, size in sizes.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(noise(size, name))
    return root


def tree_digests(root):
    return {path.relative_to(root).as_posix(): file_digest(path) for path in root.rglob("*") if path.is_file()}

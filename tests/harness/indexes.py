"""A server's index when that is in PostgreSQL, and so is not in its data folder. Otherwise there is nothing to add."""

import json
import subprocess

from harness import postgres


def index_of(server):
    """For a server that takes over this one's data folder: the config that gives it the index too."""
    if not postgres.is_default_engine():
        return {}
    return {"metadata": json.loads((server.folder / "stowd.json").read_text())["metadata"]}


def _run(program, *arguments, script=None):
    command = [f"{postgres.PROGRAMS}/{program}", *arguments]
    return subprocess.run(command, input=script, stdout=subprocess.PIPE, text=True, check=True).stdout


def _psql(metadata, script):
    return _run("psql", "-XAtq", "--set=ON_ERROR_STOP=1", metadata["url"], script=script)


def dump_of_index(server):
    """Bytes appear in it as hex."""
    metadata = index_of(server).get("metadata")
    return _run("pg_dump", metadata["url"]) if metadata else ""


def copy_of_index(server):
    if not (dump := dump_of_index(server)):
        return {}
    metadata = postgres.new_metadata()
    _psql(metadata, dump)
    return {"metadata": metadata}


def forget_counts(metadata):
    """Leaves a stopped server's database as a release that did not count what holds space would have."""
    _psql(metadata, "; ".join(f"DELETE FROM stowd.{table} WHERE key LIKE 'H%'" for table in ("rows", "deltas")))


def flip_bit_in_rows(server, marker):
    """Damages the first byte of `marker` in each row that has it, and returns how many did."""
    if not (metadata := index_of(server).get("metadata")):
        return 0
    place = f"position('\\x{marker.hex()}'::bytea IN value)"
    flip = f"UPDATE stowd.rows SET value = set_byte(value, {place} - 1, {marker[0] ^ 0x10}) WHERE {place} > 0"
    return len(_psql(metadata, f"{flip} RETURNING true").split())

"""For a server that takes over another's data folder: the config that gives it the index too, wherever that is."""

import json
import secrets
import subprocess
from urllib.parse import urlsplit

from harness import postgres


def index_of(server):
    if not postgres.is_default_engine():
        return {}
    return {"metadata": json.loads((server.folder / "stowd.json").read_text())["metadata"]}


def copy_of_index(server):
    """The server must be stopped."""
    if not (metadata := index_of(server).get("metadata")):
        return {}
    url, name = urlsplit(metadata["url"]), f"copy_{secrets.token_hex(6)}"
    statement = f"CREATE DATABASE {name} TEMPLATE {url.path[1:]}"
    subprocess.run(
        [f"{postgres.PROGRAMS}/psql", "-Xqc", statement, url._replace(path="/postgres").geturl()], check=True
    )
    return {"metadata": metadata | {"url": url._replace(path=f"/{name}").geturl()}}

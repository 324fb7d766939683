"""The routes of the admin API, read from the server's own tables, so that tests meet a new one too."""

import re
from dataclasses import dataclass
from pathlib import Path

PREFIX = "/_stowd/admin/v1/"
ADMIN_SOURCE = Path(__file__).parents[2] / "src" / "admin"


@dataclass(frozen=True)
class Route:
    action: str | None
    """After `admin:`. A route that S3 authorizes has none."""
    fields: frozenset[str]


def _rows(source):
    lists = dict(re.findall(r"const (\w+): &\[&str\] =\s*(&\[[^]]*\])", source))
    rows = re.findall(r'\b(?:Route|Task)\(\s*"([^"]+)",\s*(?:"(\w+)",\s*\w+,\s*)?(&\[[^]]*\]|\w+),', source)
    assert len(rows) == len(re.findall(r'\b(?:Route|Task)\(\s*"', source)), "a row has a form that is not known here"
    for path, action, fields in rows:
        names = re.findall(r'"(\w+)"', fields if fields.startswith("&") else lists[fields])
        yield path, Route(action or None, frozenset(names))


ROUTES = dict(row for file in sorted(ADMIN_SOURCE.rglob("*.rs")) for row in _rows(file.read_text()))

"""A copy of the package with fields added to `Call` and `Fingerprint`, as a later version would have them."""

import ast
import inspect
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import otel_cache
from otel_cache.call import Call
from otel_cache.fingerprint import Fingerprint

PACKAGE = Path(otel_cache.__file__).parent
# Each goes in after its class's last field.
_ADDED = {
    "Call": ["team: str | None = None", "proxied: bool = False", 'lane: str = "it\'s plain"'],
    "Fingerprint": ["made_up_hashes: list[Hash] = []", "made_up_rules: Count = 1"],
}
ADDED_COLUMNS = "team, proxied, lane, made_up_hashes, made_up_rules"
# Their values: in an older row with a fingerprint, in one without, and in a row from `write`.
OLD = [None, False, "it's plain", None, 1]
OLD_WITHOUT_FINGERPRINT = [None, False, "it's plain", None, None]
NEW = ["search", True, "fast", [7, 8], 2]

_PRELUDE = """
import json, sys
from otel_cache.store import open_store
from tests.support.stored import fetch, fingerprint, span

def filled(span_id, **fields):
    prints = fingerprint(made_up_hashes=[7, 8], made_up_rules=2)
    return span(span_id, team="search", proxied=True, lane="fast", fingerprint=prints, **fields)

db = sys.argv[1]
"""


class NextVersion:
    def __init__(self, root):
        self._root = root
        shutil.copytree(PACKAGE, root / "otel_cache", ignore=shutil.ignore_patterns("__pycache__"))
        (root / "queries").symlink_to(PACKAGE.parent / "queries")
        for struct in (Call, Fingerprint):
            path = root / Path(inspect.getfile(struct)).relative_to(PACKAGE.parent)
            source = path.read_text()
            [body] = [
                node.body for node in ast.parse(source).body if getattr(node, "name", "") == struct.__name__
            ]
            last = max(node.end_lineno for node in body if isinstance(node, ast.AnnAssign))
            lines = source.splitlines()
            lines[last:last] = [f"    {field}" for field in _ADDED[struct.__name__]]
            path.write_text("\n".join(lines))

    def python(self, *arguments):
        search_path = os.pathsep.join(map(str, [self._root, PACKAGE.parent]))
        command = [sys.executable, "-P", *map(str, arguments)]
        done = subprocess.run(
            command, env=os.environ | {"PYTHONPATH": search_path}, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done

    def cli(self, *arguments):
        return self.python("-m", "otel_cache", *arguments).stdout

    def run(self, db, code):
        return self.python("-c", _PRELUDE + code, db)

    def write(self, db, span_id, **fields):
        """Stores a call with the values NEW, and returns what was logged."""
        return self.run(db, f"open_store(db).write([filled({span_id!r}, **{fields})])").stderr

    def compact(self, db):
        self.run(db, "open_store(db).compact(force=True)")

    def added_values(self, db):
        """By span id."""
        query = f"SELECT span_id, {ADDED_COLUMNS} FROM stored_calls"
        rows = json.loads(
            self.run(db, f"print(json.dumps([[*row.values()] for row in fetch(db, {query!r})]))").stdout
        )
        assert len(rows) == len({span_id for span_id, *_ in rows})
        return {span_id: values for span_id, *values in rows}

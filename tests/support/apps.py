"""Small applications that call the loopback provider, and what they leave in a store."""

import json
import os
import sys
import textwrap

from otel_cache.store import open_store
from tests.support.loopback_requests import MESSAGES

_PRELUDE = """\
import json, os, sys

def ask(client="httpx2", query=""):
    with open({request!r}) as file:
        return __import__(client).post({url!r} + "/v1/messages" + query, json=json.load(file), verify=False)

"""


def write_app(directory, url, source, name="app.py"):
    """The application gets `ask()`, which makes one cacheable call."""
    request = directory / "request.json"
    request.write_text(json.dumps(MESSAGES))
    path = directory / name
    path.write_text(_PRELUDE.format(url=url, request=str(request)) + textwrap.dedent(source))
    return path


def run_command(db, *command, options=()):
    return [sys.executable, "-m", "otel_cache", "run", "--db", str(db), *options, "--", *map(str, command)]


def environment(**changes):
    return os.environ | {name: str(value) for name, value in changes.items()}


def stored(db, columns="*"):
    engine = open_store(db).open_engine()
    try:
        return engine.fetch(
            f"SELECT {columns} FROM stored_calls WHERE outcome != 'rejected' ORDER BY start_us"
        )
    finally:
        engine.close()

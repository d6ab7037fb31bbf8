import subprocess
import sys

import pytest

from tests.support.apps import environment, run_command, stored, write_app
from tests.support.loopback import Loopback


@pytest.fixture
def provider():
    with Loopback() as server:
        yield server


class Launcher:
    def __init__(self, directory, provider):
        self.directory, self.provider, self.db = directory, provider, directory / "store"
        (directory / "tmp").mkdir()

    def start(self, source, *, python=(sys.executable,), options=(), **variables):
        app = write_app(self.directory, self.provider.url, source)
        return subprocess.Popen(
            run_command(self.db, *python, app, options=options),
            env=environment(TMPDIR=self.directory / "tmp", **variables),
            start_new_session=True,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def __call__(self, source, *, expect=0, **how):
        process = self.start(source, **how)
        out, err = process.communicate("typed\n", timeout=120)
        assert process.returncode == expect, err
        return out, err

    def assert_all_stored(self):
        found = [(row["response_id"], row["cache_read_tokens"]) for row in stored(self.db)]
        assert sorted(found) == sorted(
            (answer.id, answer.usage.read_tokens) for answer in self.provider.served
        )
        assert found


@pytest.fixture
def run(tmp_path, provider):
    return Launcher(tmp_path, provider)

"""Runs on chdb, or in new databases on the server that OTEL_CACHE_TEST_CLICKHOUSE names."""

import os
from contextlib import ExitStack, closing
from uuid import uuid4

import pytest

from otel_cache.store.clickhouse.server import Server
from tests.support import clickhouse_server

# Read now, since tests run without any OTEL_ variable.
REAL_SERVER = os.environ.get("OTEL_CACHE_TEST_CLICKHOUSE")


@pytest.fixture(scope="session")
def new_database(tmp_path_factory):
    """Each call gives the address of a database that does not exist yet."""
    with ExitStack() as held:
        address = REAL_SERVER
        if not address:
            address, _ = held.enter_context(clickhouse_server.running(tmp_path_factory.mktemp("clickhouse")))
            patch = held.enter_context(pytest.MonkeyPatch.context())
            patch.setenv("CLICKHOUSE_USER", clickhouse_server.USER)
            patch.setenv("CLICKHOUSE_PASSWORD", clickhouse_server.PASSWORD)
        server = held.enter_context(closing(Server(address)))

        def new():
            name = f"otel_cache_test_{uuid4().hex}"
            held.callback(server.command, f"DROP DATABASE IF EXISTS {name}")
            return f"{address.rstrip('/')}/{name}"

        yield new

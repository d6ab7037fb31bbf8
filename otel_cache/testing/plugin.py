"""The pytest plugin. pytest loads it for every run, so it imports nothing until its fixture is used."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from otel_cache.testing.watch import PromptCache


@pytest.fixture
def prompt_cache() -> Iterator["PromptCache"]:
    """Watches the test's LLM requests. Call assert_stable() and assert_cacheable() after making them."""
    from otel_cache.testing.watch import PromptCache

    with PromptCache() as watch:
        yield watch

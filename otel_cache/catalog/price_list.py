"""Remembers genai-prices' answers on disk, so that most reports never pay for importing it."""

import os
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from tempfile import NamedTemporaryFile
from typing import Any, TypeVar

import msgspec
from platformdirs import user_cache_path

from otel_cache.catalog.rates import Band

_SOURCE = "otel_cache.catalog.list_prices"
_MAX_ANSWERS = 5_000
_Answer = TypeVar("_Answer")


class _Memo(msgspec.Struct):
    stamp: str
    answers: dict[str, msgspec.Raw]


class PriceList:
    def __init__(self) -> None:
        self._path = user_cache_path("otel-cache") / "list-prices.json"
        self._memo = _Memo(_stamp(), {})
        self._learned = False
        with suppress(OSError, msgspec.DecodeError):
            saved = msgspec.json.decode(self._path.read_bytes(), type=_Memo)
            if saved.stamp == self._memo.stamp and len(saved.answers) < _MAX_ANSWERS:
                self._memo = saved

    def version(self) -> str:
        return self._ask(str, "version")

    def provider(
        self, *, model: str | None = None, name: str | None = None, host: str | None = None
    ) -> str | None:
        answer_type: Any = str | None
        found: str | None = self._ask(answer_type, "find_provider", model, name, host)
        return found

    def bands(self, provider: str, model: str, tier: str) -> list[Band]:
        return self._ask(list[Band], "find_bands", provider, model, tier)

    def save(self) -> None:
        """A cache directory that cannot be written only costs time."""
        if not self._learned:
            return
        self._learned = False
        with suppress(OSError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with NamedTemporaryFile(dir=self._path.parent, delete=False) as draft:
                draft.write(msgspec.json.encode(self._memo))
            os.replace(draft.name, self._path)

    def _ask(self, answer_type: type[_Answer], function: str, *arguments: str | None) -> _Answer:
        question = repr((function, *arguments))
        if question not in self._memo.answers:
            answer = getattr(import_module(_SOURCE), function)(*arguments)
            self._memo.answers[question] = msgspec.Raw(msgspec.json.encode(answer))
            self._learned = True
        return msgspec.json.decode(self._memo.answers[question], type=answer_type)


def _stamp() -> str:
    """Changes when genai-prices, or our reading of it, is installed anew."""
    origins = [spec.origin for name in ("genai_prices", _SOURCE) if (spec := find_spec(name)) and spec.origin]
    return repr([(origin, os.stat(origin).st_ctime_ns) for origin in origins])

"""What an importer is given, and what it may yield. It reads; the driver counts, reports and writes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from otel_cache.call import Call
from otel_cache.hash_key import HashKey
from otel_cache.store import Db

if TYPE_CHECKING:
    from otel_cache.importers.source import Source


@dataclass(frozen=True, kw_only=True)
class Options:
    """The arguments of `otel-cache import`."""

    db: Db
    key: HashKey
    # For the calls that name none.
    service: str | None = None
    model: str | None = None
    # None leaves each of these to be told from the source.
    input_includes_cache: bool | None = None
    rows_are_sums: bool | None = None
    day_first: bool | None = None


@dataclass(frozen=True)
class Problem:
    """Something that could not be read. The cause never quotes a prompt or a response."""

    cause: str
    line: int | None = None
    # The driver names it, for a file in a folder.
    file: str | None = None


class Refusal(Problem):
    """A whole file in a folder that may hold calls, and was not read."""


@dataclass(frozen=True)
class Note:
    """A sentence for the user that is no fault, such as how an unclear column was read."""

    text: str


class NotInference:
    """A sound record of something else, such as an embedding. It is only counted."""


@dataclass(frozen=True)
class Part:
    """Work that needs nothing from the rest of the source, so that any core may do it.

    `read` is pickled: use `functools.partial` on a module's function. It yields no further Parts.
    """

    read: Callable[[], Iterable["Item"]]
    # It carries its records, and not only where in a file they are.
    holds_records: bool = False


@dataclass(frozen=True)
class Checkpoint:
    """How far an import has come. It becomes a note of the store, once the Calls before it are durable."""

    name: str
    text: str


Item = Call | Problem | Note | NotInference | Part | Checkpoint


class Importer(Protocol):
    def claims(self, source: "Source") -> bool:
        """Whether the source is of this kind, told from its start. `--kind` skips the question."""

    def read(self, source: "Source", options: Options) -> Iterable[Item]:
        """Raises OtelCacheError, before the first Call, for a source that cannot be used at all."""

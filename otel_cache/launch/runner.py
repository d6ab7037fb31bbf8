"""What `otel-cache run` does, from starting the application to the closing line."""

import os
import re
import shlex
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from otel_cache.errors import OtelCacheError
from otel_cache.hash_key import load_hash_key
from otel_cache.launch.child import CLIENT_LOADED, OTHER_PYTHON, PYTHON_STARTED, SETTINGS_VARIABLE
from otel_cache.launch.collector import Collector, Tally
from otel_cache.launch.process import run_process
from otel_cache.launch.spool import Settings
from otel_cache.store.location import resolve

if TYPE_CHECKING:
    from otel_cache.launch.forward import Forwarder

_HERE = Path(__file__).parent
_MOST_SERVICES_NAMED = 3


def run(
    command: Sequence[str],
    *,
    db: str | None,
    service: str | None,
    version: str | None,
    say: Callable[[str], None],
) -> int:
    """The application's exit code, negative for a signal."""
    location = str(resolve(db))
    # Made here if it is missing, so that every process reads the same one.
    load_hash_key()
    forwarder = _open_forwarder(say)
    try:
        collector = Collector(location, say, forwarder.send if forwarder else None)
    except OSError as error:
        raise OtelCacheError(f"Cannot make a temporary directory ({error}). Set TMPDIR.") from None
    settings = Settings(
        spool=str(collector.directory),
        db=location,
        service=service,
        default_service=name_after(command),
        version=version,
        forwards=forwarder is not None,
        import_roots=[str(_HERE.parents[1]), *(entry for entry in sys.path if entry.endswith("-packages"))],
        extension_suffix=EXTENSION_SUFFIXES[0],
    )
    search_path = os.pathsep.join(filter(None, [str(_HERE / "boot"), os.environ.get("PYTHONPATH")]))
    added = {SETTINGS_VARIABLE: msgspec.json.encode(settings).decode(), "PYTHONPATH": search_path}
    try:
        code = run_process(command, os.environ | added)
    except OSError as error:
        hint = f" Try: otel-cache run -- python {shlex.join(command)}" if command[0].endswith(".py") else ""
        say(f"cannot run {command[0]}: {error.strerror}.{hint}")
        return 127 if isinstance(error, FileNotFoundError) else 126
    finally:
        tally = collector.close()
    unsent = forwarder.close() if forwarder else 0
    say(closing_line(tally, db, collector.directory, unsent))
    return code


def _open_forwarder(say: Callable[[str], None]) -> "Forwarder | None":
    setting = os.environ.get
    if not (setting("OTEL_EXPORTER_OTLP_ENDPOINT") or setting("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")):
        return None
    if setting("OTEL_SDK_DISABLED", "").lower() == "true" or "otlp" not in (
        setting("OTEL_TRACES_EXPORTER") or "otlp"
    ):
        return None
    from otel_cache.launch.forward import Forwarder

    try:
        return Forwarder()
    except OtelCacheError as error:
        say(str(error))
        return None


def name_after(command: Sequence[str]) -> str:
    """The script, module or server application that the command runs."""
    for before, word in zip(["", *command], command, strict=False):
        # Python's code, or a server's configuration.
        if before in ("-c", "--config"):
            continue
        if word.endswith(".py"):
            return Path(word).stem
        if application := re.fullmatch(r"([A-Za-z_][\w.]*):[A-Za-z_]\w*(\(\))?", word):
            return application[1]
    if "-m" in command[:-1]:
        return command[command.index("-m") + 1]
    return Path(command[0]).stem


def closing_line(tally: Tally, db: str | None, spool: Path, unsent: int) -> str:
    total = tally.calls.total()
    if tally.problem:
        return (
            f"could not store {_count(total, 'call')}. {tally.problem} "
            f"They wait in {spool} for the next run on this store."
        )
    if not total:
        return f"recorded no LLM calls: {_why_none(tally)}. Next: otel-cache doctor"
    notes = [
        f"{tally.read_tokens / tally.input_tokens:.0%} of input read from cache"
        if tally.input_tokens
        else "",
        f"{tally.without_usage:,} without usage" if tally.without_usage else "",
        f"{_count(unsent, 'span')} did not reach the OTLP endpoint" if unsent else "",
    ]
    noted = f" ({'; '.join(filter(None, notes))})" if any(notes) else ""
    services = sorted(tally.calls)
    named = ", ".join(services) if len(services) <= _MOST_SERVICES_NAMED else f"{len(services)} services"
    verdict = ["otel-cache", "verdict"]
    if len(services) == 1:
        verdict += ["--service", services[0]]
    if db and db != os.environ.get("OTEL_CACHE_DB"):
        verdict += ["--db", db]
    return f"recorded {_count(total, 'call')} for {named}{noted}. Next: {shlex.join(verdict)}"


def _why_none(tally: Tally) -> str:
    if tally.rejected:
        return f"{_count(tally.rejected, 'request')} failed or got an error from the provider"
    if OTHER_PYTHON in tally.marks:
        return "the application runs on a Python that otel-cache is not installed for"
    if CLIENT_LOADED in tally.marks:
        return "no request went to a model's API"
    if PYTHON_STARTED in tally.marks:
        return "the application loaded none of httpx, httpx2, botocore and aiohttp"
    return "the command started no Python that reads our PYTHONPATH (-I, -E and -S turn that off)"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"

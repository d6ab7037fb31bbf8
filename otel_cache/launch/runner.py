"""What `otel-cache run` does, from starting the application to the closing line."""

import os
import re
import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from otel_cache.errors import OtelCacheError
from otel_cache.hash_key import load_hash_key
from otel_cache.launch.child import (
    CLIENT_LOADED,
    OTHER_PYTHON,
    PYTHON_STARTED,
    RUN_BYPASSED,
    SETTINGS_VARIABLE,
)
from otel_cache.launch.drain import Drain, Tally
from otel_cache.launch.handover import Settings
from otel_cache.launch.process import run_process
from otel_cache.store import store_name

if TYPE_CHECKING:
    from otel_cache.launch.diffs.viewer import Viewer
    from otel_cache.launch.forward import Forwarder

_HERE = Path(__file__).parent
_MOST_SERVICES_NAMED = 3
_SCRIPT_ENDINGS = (".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".php", ".jar")
# As a shell exits.
_NOT_EXECUTABLE, _NOT_FOUND = 126, 127

# Starts proxies, and gives the variables that point the application at them.
Proxies = Callable[
    [Settings, Sequence[str], Callable[[str], None]], AbstractContextManager[Mapping[str, str]]
]


def run(
    command: Sequence[str],
    *,
    db: str | None,
    service: str | None,
    version: str | None,
    say: Callable[[str], None],
    show_diffs: bool = False,
    proxies: Proxies | None = None,
) -> int:
    """The application's exit code, negative for a signal. `proxies` record in place of hooks in Python."""
    location = store_name(db)
    # Made here if it is missing, so that every process reads the same one.
    load_hash_key()
    forwarder = open_forwarder(say)
    drain = Drain(location, say, forwarder.send if forwarder else None)
    viewer = _open_viewer(say) if show_diffs else None
    settings = Settings(
        folders=list(map(str, drain.folders)),
        marks=str(drain.folders[-1]) if drain.folders else os.devnull,
        db=location,
        service=service,
        default_service=name_after(command),
        version=version,
        forwards=forwarder is not None,
        import_roots=[str(_HERE.parents[1]), *(entry for entry in sys.path if entry.endswith("-packages"))],
        extension_suffix=EXTENSION_SUFFIXES[0],
        diffs_socket=viewer.address if viewer else None,
    )
    try:
        with proxies(settings, command, say) if proxies else nullcontext(_hook_variables(settings)) as added:
            code = run_process(command, {**os.environ, **added})
    except OSError as error:
        hint = f" Try: otel-cache run -- python {shlex.join(command)}" if command[0].endswith(".py") else ""
        say(f"cannot run {command[0]}: {error.strerror}.{hint}")
        return _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_EXECUTABLE
    finally:
        if viewer:
            viewer.close()
        tally = drain.close()
    unsent = forwarder.close() if forwarder else 0
    say(closing_line(tally, db, unsent, is_proxied=proxies is not None))
    return code


def _hook_variables(settings: Settings) -> dict[str, str]:
    search_path = os.pathsep.join(filter(None, [str(_HERE / "boot"), os.environ.get("PYTHONPATH")]))
    return {SETTINGS_VARIABLE: msgspec.json.encode(settings).decode(), "PYTHONPATH": search_path}


def _open_viewer(say: Callable[[str], None]) -> "Viewer | None":
    from otel_cache.launch.diffs.viewer import Viewer

    try:
        return Viewer(say)
    except OtelCacheError as error:
        say(f"--show-diffs shows nothing: {error}.")
        return None


def open_forwarder(say: Callable[[str], None]) -> "Forwarder | None":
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
        if word.endswith(_SCRIPT_ENDINGS):
            return Path(word).stem
        if application := re.fullmatch(r"([A-Za-z_][\w.]*):[A-Za-z_]\w*(\(\))?", word):
            return application[1]
    if "-m" in command[:-1]:
        return command[command.index("-m") + 1]
    return Path(command[0]).stem


def closing_line(tally: Tally, db: str | None, unsent: int, *, is_proxied: bool = False) -> str:
    total = tally.calls.total()
    losses = [
        f"{_count(unsent, 'span')} did not reach the OTLP endpoint" if unsent else "",
        f"{tally.dropped:,} more dropped while the store was failing" if tally.dropped else "",
    ]
    if tally.problem:
        return (
            f"could not store {_count(tally.waiting, 'call')}{_bracketed(losses)}. {tally.problem} "
            f"They wait in {tally.folder} for the next run on this store."
        )
    if RUN_BYPASSED in tally.marks:
        return (
            f"could not count the calls{_bracketed(losses)}: the program could not write to this run's "
            f"folders, and recorded them itself. Next: {_verdict_command([], db)}"
        )
    if not total and is_proxied and not tally.rejected:
        return "recorded no LLM calls: the proxies relayed none. Does the program have a base URL of its own?"
    if not total:
        return f"recorded no LLM calls: {_why_none(tally)}. Next: otel-cache doctor"
    notes = [
        f"{tally.read_tokens / tally.input_tokens:.0%} of input read from cache"
        if tally.input_tokens
        else "",
        f"{tally.without_usage:,} without usage" if tally.without_usage else "",
    ]
    services = sorted(tally.calls)
    named = ", ".join(services) if len(services) <= _MOST_SERVICES_NAMED else f"{len(services)} services"
    return (
        f"recorded {_count(total, 'call')} for {named}{_bracketed(notes + losses)}. "
        f"Next: {_verdict_command(services, db)}"
    )


def _bracketed(notes: Sequence[str]) -> str:
    return f" ({'; '.join(filter(None, notes))})" if any(notes) else ""


def _verdict_command(services: Sequence[str], db: str | None) -> str:
    verdict = ["otel-cache", "verdict"]
    if len(services) == 1:
        verdict += ["--service", services[0]]
    if db and db != os.environ.get("OTEL_CACHE_DB"):
        verdict += ["--db", db]
    return shlex.join(verdict)


def _why_none(tally: Tally) -> str:
    if tally.rejected:
        return f"{_count(tally.rejected, 'request')} failed or got an error from the provider"
    if OTHER_PYTHON in tally.marks:
        return "the application runs on a Python that otel-cache is not installed for"
    if CLIENT_LOADED in tally.marks:
        return "no request went to a model's API"
    if PYTHON_STARTED in tally.marks:
        return "the application loaded none of httpx, httpx2, botocore, aiohttp, urllib3 and DSPy"
    return "the command started no Python that reads our PYTHONPATH (-I, -E and -S turn that off)"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"

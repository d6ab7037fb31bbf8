"""Keeps the HTTP clients wrapped for as long as calls have somewhere to go."""

from collections.abc import Sequence
from functools import cache, partial
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from otel_cache.capture.guard import guarded
from otel_cache.capture.patching import CLIENTS, ImportWatcher, Patches

if TYPE_CHECKING:
    from otel_cache.capture.recorder import Output, Recorder

_patches = Patches()


@cache
def _recorder() -> "Recorder":
    from otel_cache.capture.recorder import Recorder

    return Recorder()


@guarded
def _wrap_client(wrapper: str, client: ModuleType) -> None:
    import_module(f"otel_cache.capture.clients.{wrapper}").patch(client, _patches, _recorder())


@guarded
def _wrap_sdk(sdk: ModuleType) -> None:
    import_module("otel_cache.capture.ancestry").patch(sdk, _patches)


_watcher = ImportWatcher(
    {
        **{name: partial(_wrap_client, wrapper) for name, wrapper in CLIENTS.items()},
        "opentelemetry.sdk.trace": _wrap_sdk,
    }
)


def add_outputs(outputs: Sequence["Output"], *, first: bool = False) -> None:
    recorder = _recorder()
    was_off = not recorder.outputs
    recorder.outputs = [*outputs, *recorder.outputs] if first else [*recorder.outputs, *outputs]
    if was_off:
        recorder.configure()
        _watcher.start()


def remove_outputs(outputs: Sequence["Output"]) -> None:
    recorder = _recorder()
    recorder.outputs = [output for output in recorder.outputs if output not in outputs]
    if not recorder.outputs:
        _watcher.stop()
        _patches.undo()

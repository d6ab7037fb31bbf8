"""The one place where a fault of ours is kept from reaching the application."""

import _thread
import logging
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

logger = logging.getLogger("otel_cache")

_P = ParamSpec("_P")
_R = TypeVar("_R")
_reported: set[tuple[str, int]] = set()


def report(error: Exception) -> None:
    """Logs a fault once for each place. Its message and traceback stay out, as they can quote a prompt."""
    place, step = ("", 0), error.__traceback__
    while step is not None:
        place, step = (step.tb_frame.f_globals.get("__name__", ""), step.tb_lineno), step.tb_next
    if place not in _reported:
        _reported.add(place)
        logger.warning(
            "otel-cache could not record a call (%s in %s, line %d). The call itself is not affected.",
            type(error).__name__,
            *place,
        )


def guarded(function: Callable[_P, _R]) -> Callable[_P, _R | None]:
    """The function, returning None where it would raise."""

    @wraps(function)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> _R | None:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            report(error)
            return None

    return call


def run_aside(work: Callable[[], object], wait_s: float) -> bool:
    """Does the work on another thread, and waits only so long for it. False if no thread can start.

    A signal handler or a finalizer can interrupt code that holds a lock which the work needs. This turns that
    deadlock into a short wait.
    """
    done = _thread.allocate_lock()
    done.acquire()

    def work_and_tell() -> None:
        guarded(work)()
        done.release()

    try:
        _thread.start_new_thread(work_and_tell, ())
    except RuntimeError:
        return False
    done.acquire(timeout=wait_s)
    return True

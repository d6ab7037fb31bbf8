"""The one place where a fault of ours is kept from reaching the application."""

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

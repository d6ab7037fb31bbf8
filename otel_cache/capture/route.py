"""Lets an application name the calls that it makes."""

import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from contextvars import ContextVar
from functools import wraps
from typing import Any, TypeVar, cast

_F = TypeVar("_F", bound=Callable[..., Any])

# The open routes, innermost last. With no token to hand back, one `route` serves any number of tasks at once.
_open: ContextVar[tuple[str, ...]] = ContextVar("otel_cache.route", default=())


def current_route() -> str | None:
    names = _open.get()
    return names[-1] if names else None


class route:  # noqa: N801 - used like a function, as contextlib's classes are
    """Names the LLM calls made inside a `with` or `async with` block, or by a decorated function.

    Reports group by route, so use one name for each kind of prompt, with no user or request id in it.
    """

    def __init__(self, name: str) -> None:
        if not isinstance(name, str) or not name:
            raise TypeError('route() takes a name, as in @otel_cache.route("summarize")')
        self.name = name

    def __enter__(self) -> None:
        _open.set((*_open.get(), self.name))

    def __exit__(self, *_: object) -> None:
        # A generator that is closed from elsewhere must not end the route of whoever closes it.
        if current_route() is self.name:
            _open.set(_open.get()[:-1])

    async def __aenter__(self) -> None:
        self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        self.__exit__()

    def __call__(self, function: _F) -> _F:
        def plain(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            with self:
                return await function(*args, **kwargs)

        # A generator's route is open only while it runs, not while its consumer does.
        def generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            inner = function(*args, **kwargs)
            step, sent = inner.send, None
            while True:
                try:
                    with self:
                        item = step(sent)
                except StopIteration as stop:
                    return stop.value
                try:
                    step, sent = inner.send, (yield item)
                except BaseException as error:
                    step, sent = inner.throw, error

        async def async_generator(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
            inner = function(*args, **kwargs)
            step, sent = inner.asend, None
            while True:
                try:
                    with self:
                        item = await step(sent)
                except StopAsyncIteration:
                    return
                try:
                    step, sent = inner.asend, (yield item)
                except BaseException as error:
                    step, sent = inner.athrow, error

        wrapper: Callable[..., Any] = plain
        if inspect.iscoroutinefunction(function):
            wrapper = coroutine
        elif inspect.isgeneratorfunction(function):
            wrapper = generator
        elif inspect.isasyncgenfunction(function):
            wrapper = async_generator
        return cast(_F, wraps(function)(wrapper))

"""Chooses a call's route: the name given, the agent at work, the server's route or the calling function.

Frameworks are looked up, never imported. One that has moved what is read here only loses its name.
"""

import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

from otel_cache.capture.ancestry import loaded, traced_route
from otel_cache.capture.caller import Caller, hand_down_origin
from otel_cache.capture.guard import guarded
from otel_cache.capture.patching import Method, Patches
from otel_cache.capture.route import current_route

_MAX_ROUTE_LENGTH = 200
_LANGCHAIN_CONFIG = "langchain_core.runnables.config"
_UNNAMED_STRANDS_AGENT = "Strands Agents"
# What every prebuilt LangGraph agent calls its nodes.
_MODEL_NODE, _OLDER_MODEL_NODE, _TOOLS_NODE = "model", "agent", "tools"


def find_route(caller: Caller, span: Any) -> str | None:
    route = current_route()
    if not route:
        if caller.agent_framework or _LANGCHAIN_CONFIG in sys.modules:
            route = _agent(caller)
        if span is not None:
            route = traced_route(span, route)
    if not route and _request.get() is not _NO_REQUEST:
        route = _server_route()
    route = route or caller.function
    return route and route[:_MAX_ROUTE_LENGTH]


@guarded
def _agent(caller: Caller) -> str | None:
    """A tool that calls a model itself has a prompt of its own, so it does not take its agent's name."""
    name = None
    if caller.agent_framework == "strands" and caller.agent != _UNNAMED_STRANDS_AGENT:
        name = caller.agent
    elif caller.agent_framework == "pydantic_ai":
        run = _current("pydantic_ai._run_context", "_CURRENT_RUN_CONTEXT")
        name = getattr(getattr(run, "agent", None), "name", None)
    elif caller.agent_framework == "agents":
        # It is set with the SDK's tracing off too.
        span = _current("agents.tracing.provider", "_runner_agent_span")
        name = span and span.span_data.name
    name = name or _graph_node()
    return name if type(name) is str else None


def _current(module: str, variable: str) -> Any:
    found = loaded(module, variable)
    return found and found.get(None)


def _graph_node() -> Any:
    config = _current(_LANGCHAIN_CONFIG, "var_child_runnable_config")
    metadata = (config and config.get("metadata")) or {}
    node, agent = metadata.get("langgraph_node"), metadata.get("lc_agent_name")
    if node is None or node == _TOOLS_NODE:
        return None
    if agent:
        return agent if node in (_MODEL_NODE, _OLDER_MODEL_NODE) else f"{agent}/{node}"
    if node != _MODEL_NODE:
        return node
    # An unnamed agent takes the name of the node that runs it. The namespace is "outer:id|inner:id".
    steps = metadata.get("langgraph_checkpoint_ns", "").split("|")
    outer = [step.partition(":")[0] for step in steps if ":" in step][-2:-1]
    return None if outer in ([], [_TOOLS_NODE]) else outer[0]


class _Request(NamedTuple):
    # The patterns of the mounts passed so far. The scope's own `root_path` has their ids filled in.
    prefix: str = ""
    # None until the request reaches a router, which will put its route there.
    scope: Mapping[str, Any] | None = None


_NO_REQUEST = _Request()
_request: ContextVar[_Request] = ContextVar("otel_cache.request", default=_NO_REQUEST)


@guarded
def _server_route() -> str | None:
    prefix, scope = _request.get()
    if scope is None or (route := scope.get("route")) is None:
        return None
    # FastAPI keeps an included router's prefix apart from its routes.
    included = scope.get("fastapi", {}).get("effective_route_context")
    if included is not None and included.original_route is route:
        route = included.starlette_route or included
    pattern = getattr(route, "path_format", None)
    return pattern and prefix + pattern


def _at_router(router: Any, scope: Any) -> _Request:
    outer = _request.get()
    # An endpoint can call another app in its own process, which is mounted nowhere.
    return _Request(outer.prefix if outer.scope is None else "", scope)


def _at_mount(mount: Any, scope: Any) -> _Request:
    return _Request(_request.get().prefix + getattr(mount, "path_format", "").removesuffix("/{path}"))


def _follow_request(advance: Callable[[Any, Any], _Request], handle: Method) -> Method:
    async def handling(handler: Any, scope: Any, receive: Any, send: Any) -> Any:
        token = _request.set(advance(handler, scope))
        try:
            return await handle(handler, scope, receive, send)
        finally:
            # The garbage collector closes a coroutine from some other context.
            with suppress(ValueError):
                _request.reset(token)

    return handling


# For each module, the methods to wrap.
WRAPPED: dict[str, dict[str, Callable[[Method], Method]]] = {
    "asyncio.base_events": {"BaseEventLoop.create_task": hand_down_origin},
    "uvloop": {"Loop.create_task": hand_down_origin},
    # It runs the agent on another thread.
    "strands.agent.agent": {"Agent.__call__": hand_down_origin},
    "starlette.routing": {
        "Router.__call__": partial(_follow_request, _at_router),
        "Mount.handle": partial(_follow_request, _at_mount),
    },
}


def patch(module: ModuleType, patches: Patches) -> None:
    for name, wrap in WRAPPED[module.__name__].items():
        owner, method = name.split(".")
        patches.wrap(getattr(module, owner), method, wrap)

"""What the stack says about a call: its code and framework, and whether another tracer is counting it."""

import os
import sys
from contextlib import suppress
from contextvars import Context, ContextVar
from functools import lru_cache
from types import FrameType
from typing import Any, get_args

from msgspec import Struct
from msgspec.structs import replace

from otel_cache.capture.ancestry import loaded
from otel_cache.capture.guard import report
from otel_cache.capture.patching import Method

_MAX_PATH_LENGTH = 200
# Notebooks and templates make up file names without end.
_MAX_FILES = 10_000

_SDKS = ("anthropic", "bedrock", "boto", "genai", "google", "groq", "litellm", "mistral", "openai", "vertex")
# Instrumentations that wrap a provider's SDK and put the call's usage on a span of their own.
_COUNTERS = (
    *(
        f"{family}.instrumentation.{sdk}"
        for family in ("opentelemetry", "openinference", "openlit")
        for sdk in _SDKS
    ),
    "logfire._internal.integrations.llm_providers",
    "langfuse.openai",
)
# Instrumentations that count from a framework's callbacks, so that only the framework is on the stack.
_CALLBACK_COUNTERS = {
    framework: (f"opentelemetry.instrumentation.{theirs}", f"openinference.instrumentation.{inference}")
    for framework, theirs, inference in [
        ("langchain_core", "langchain", "langchain"),
        ("llama_index", "llamaindex", "llama_index"),
        ("agents", "openai_agents", "openai_agents"),
    ]
} | {"litellm": ("litellm.integrations.opentelemetry",)}

# Packages that stand between an application and a provider, and so never name a route.
_LIBRARIES = frozenset(
    """
    agents aioboto3 aiobotocore aiohttp anthropic anyio autogen_core autogen_ext backoff boto3 botocore crewai
    ddtrace dspy gevent google groq haystack httpx httpx2 instructor langchain langfuse langgraph langsmith
    litellm llama_index logfire mistralai newrelic openai openinference openlit opentelemetry pydantic
    pydantic_ai pydantic_graph requests sentry_sdk stamina strands tenacity together traceloop trio urllib3
    uvloop wrapt
    """.split()  # noqa: SIM905
)
# The packages that have cache settings of their own, and the client that each is recorded as.
_FRAMEWORKS = {name: name for name in ("dspy", "litellm", "llama_index", "pydantic_ai", "strands")} | {
    "langchain_core": "langchain"
}
_TAKES_SCHEMA = "takes a schema"
# The packages that bear on a route: agent frameworks, and those that are called through shared helpers.
_ROLES = {name: name for name in ("agents", "langgraph", "pydantic_ai", "strands")} | {
    "langchain_core": "langgraph",
    "instructor": _TAKES_SCHEMA,
}
# Strands keeps its running agent in no context variable, only in these modules' local ones.
_AGENT_VARIABLES = {"strands.event_loop.event_loop": "agent", "strands.agent.agent": "self"}
_STANDARD_LIBRARY = (os.path.dirname(os.__file__) + os.sep, "<frozen ")

# The kinds of code, best name first. What is installed but unknown to us is a framework or the application.
_APP, _INSTALLED, _LIBRARY, _COUNTER = range(4)


class _File(Struct, gc=False):
    kind: int
    path: str = ""
    # The modules that, if loaded, count the calls of this file's framework.
    counters: tuple[str, ...] = ()
    client: str | None = None
    role: str | None = None
    agent_variable: str | None = None


# A library that says nothing of a call, as most files on a stack are.
_PLAIN = _File(_LIBRARY)
_files: dict[str, _File] = {}


class Caller(Struct, gc=False):
    """The code that a call is credited to. It holds no frame, so a task that keeps it keeps nothing alive."""

    kind: int = _LIBRARY
    function: str | None = None
    site: str | None = None
    # The nearest agent framework between that code and here, and the agent's name if its frames hold it.
    agent_framework: str | None = None
    agent: str | None = None
    # The outermost framework between the calling code and the request, whose settings that code can reach.
    client: str | None = None
    counted_elsewhere: bool = False


_NOBODY = Caller()
# A task's stack ends at the event loop, so the code that started it is handed down.
_inherited: ContextVar[Caller] = ContextVar("otel_cache.origin", default=_NOBODY)


def find_caller(own_frames: int) -> Caller:
    """`own_frames` is how many of the functions that lead here are surely ours, and need no look."""
    start, root = sys._getframe(own_frames + 1), _task_root()
    in_task = _read_stack(start, root)
    if in_task.kind == _APP:
        return in_task
    whole = _read_stack(start, None) if root else in_task
    caller = _with_inherited(in_task)
    if caller.kind == _LIBRARY:
        # The task is older than the instrumentation, so only the code that runs the loop is known.
        caller = _with_inherited(whole)
    return replace(caller, client=whole.client, counted_elsewhere=whole.counted_elsewhere)


def _task_root() -> FrameType | None:
    """The outermost frame of the running task. Those beyond it belong to whoever runs the event loop."""
    # Importing asyncio would slow the start of every program that has no use for it.
    asyncio: Any = sys.modules.get("asyncio")
    get_loop = getattr(asyncio, "_get_running_loop", None)
    loop = get_loop and get_loop()
    task = loop and asyncio.current_task(loop)
    return getattr(task.get_coro(), "cr_frame", None) if task else None


def _read_stack(frame: FrameType | None, last: FrameType | None) -> Caller:
    """Finds the nearest code of the application. Installed code is second best."""
    caller = Caller()
    has_schema = is_past_app = False
    while frame is not None:
        file = _files.get(frame.f_code.co_filename) or _classify(frame)
        if file is _PLAIN:
            frame = None if frame is last else frame.f_back
            continue
        if file.kind <= _INSTALLED:
            kind = _INSTALLED if has_schema and _is_given_schema(frame) else file.kind
            if kind < caller.kind:
                caller.kind, caller.site = kind, f"{file.path}:{frame.f_lineno}"
                caller.function = _function_name(frame.f_code.co_qualname, file.path)
                if kind == _APP:
                    break
            is_past_app |= file.kind == _APP
        else:
            if file.kind == _COUNTER or not sys.modules.keys().isdisjoint(file.counters):
                caller.counted_elsewhere |= not is_past_app
            if file.client and caller.kind == _LIBRARY:
                caller.client = file.client
            if file.role == _TAKES_SCHEMA:
                has_schema = True
            elif file.role:
                caller.agent_framework = caller.agent_framework or file.role
                if file.agent_variable and caller.agent is None:
                    name = getattr(frame.f_locals.get(file.agent_variable), "name", None)
                    caller.agent = name if type(name) is str else None
        frame = None if frame is last else frame.f_back
    return caller


def _with_inherited(caller: Caller) -> Caller:
    """The code that started the task, where that is a better name than any on its stack."""
    inherited = _inherited.get()
    return replace(
        inherited if inherited.kind < caller.kind else caller,
        agent_framework=caller.agent_framework or inherited.agent_framework,
        agent=caller.agent or inherited.agent,
    )


def _is_given_schema(frame: FrameType) -> bool:
    """Whether a function takes a pydantic model's class, and so is a helper that serves many prompts."""
    code, base = frame.f_code, loaded("pydantic.main", "BaseModel")
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]

    # isinstance() would wake an application's lazy objects.
    def is_schema(value: Any) -> bool:
        if type(value).__module__ in ("types", "typing"):
            return any(map(is_schema, get_args(value)))
        return issubclass(type(value), type) and base in value.__mro__

    return any(map(is_schema, map(frame.f_locals.get, names))) if names else False


def hand_down_origin(start: Method) -> Method:
    """Wraps a method that starts work in a copy of the current context, or in the `context` given."""

    def starting(*args: Any, **kwargs: Any) -> Any:
        token = None
        try:
            root = _task_root()
            # A callback of the loop has no caller of its own.
            if root or not ((get_loop := loaded("asyncio", "_get_running_loop")) and get_loop()):
                origin = _read_stack(sys._getframe(1), root)
                if origin.kind != _APP:
                    origin = _with_inherited(origin)
                token = _inherited.set(origin)
                if type(context := kwargs.get("context")) is Context:
                    # A context that is in use cannot be entered.
                    with suppress(RuntimeError):
                        context.run(_inherited.set, origin)
        except Exception as error:
            report(error)
        try:
            return start(*args, **kwargs)
        finally:
            if token:
                _inherited.reset(token)

    return starting


def _classify(frame: FrameType) -> _File:
    file, module = frame.f_code.co_filename, str(frame.f_globals.get("__name__"))
    package = module.partition(".")[0]
    installed = "site-packages" in file or "dist-packages" in file
    if installed and module.startswith(_COUNTERS):
        kind = _COUNTER
    elif installed:
        known = package in _LIBRARIES or package.startswith(("langchain_", "otel_cache"))
        kind = _LIBRARY if known else _INSTALLED
    elif package == "otel_cache" or file.startswith(_STANDARD_LIBRARY):
        kind = _LIBRARY
    else:
        # A console script only starts an installed application.
        kind = _INSTALLED if module == "__main__" and not file.endswith(".py") else _APP
    if len(_files) > _MAX_FILES:
        _files.clear()
    entry = _File(
        kind=kind,
        path=_short_path(file)[-_MAX_PATH_LENGTH:] if kind <= _INSTALLED else "",
        counters=_CALLBACK_COUNTERS.get(package, ()) if installed else (),
        client=_FRAMEWORKS.get(package),
        role=_ROLES.get(package),
        agent_variable=_AGENT_VARIABLES.get(module),
    )
    _files[file] = entry = _PLAIN if entry == _PLAIN else entry
    return entry


def _short_path(file: str) -> str:
    """The path from where Python found the file, which leaves out the user's home directory."""
    roots = [root + os.sep for root in sys.path if isinstance(root, str) and root]
    inside = [file.removeprefix(root) for root in roots if file.startswith(root)]
    return min(inside, key=len, default=os.path.basename(file)).replace(os.sep, "/")


@lru_cache(maxsize=1024)
def _function_name(qualified: str, path: str) -> str:
    """Lambdas and comprehensions take the name of their function, and top-level code that of its file."""
    named = [part for part in qualified.split(".") if not part.startswith("<")]
    return ".".join(named) or os.path.basename(path).removesuffix(".py")

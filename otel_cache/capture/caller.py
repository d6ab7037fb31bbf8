"""What the stack says about a call: its code and framework, and whether another tracer is counting it."""

import os
import sys
from functools import lru_cache
from types import FrameType

from msgspec import Struct

_MAX_FRAMES = 100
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
    pydantic_ai pydantic_graph sentry_sdk stamina strands tenacity together traceloop trio wrapt
    """.split()  # noqa: SIM905
)
# The packages that have cache settings of their own, and the client that each is recorded as.
_FRAMEWORKS = {name: name for name in ("dspy", "litellm", "llama_index", "pydantic_ai", "strands")} | {
    "langchain_core": "langchain"
}
_STANDARD_LIBRARY = (os.path.dirname(os.__file__) + os.sep, "<frozen ")

# The kinds of code. What is installed but unknown to us is a framework, or the application itself.
_APP, _INSTALLED, _LIBRARY, _COUNTER = range(4)


class _File(Struct, gc=False):
    kind: int
    path: str
    # The modules that, if loaded, count the calls of this file's framework.
    counters: tuple[str, ...]
    client: str | None


_files: dict[str, _File] = {}


class Caller(Struct, gc=False):
    function: str | None
    site: str | None
    counted_elsewhere: bool
    # The outermost framework between the calling code and the request, whose settings that code can reach.
    client: str | None


def find_caller() -> Caller:
    # Past this function and its caller, which are ours.
    frame: FrameType | None = sys._getframe(2)
    found: FrameType | None = None
    path, counted, client = "", False, None
    for _ in range(_MAX_FRAMES):
        if frame is None:
            break
        file = _files.get(frame.f_code.co_filename) or _classify(frame)
        kind = file.kind
        if kind == _APP:
            found, path = frame, file.path
            break
        if kind == _INSTALLED:
            if found is None:
                found, path = frame, file.path
        elif kind == _COUNTER or (file.counters and any(name in sys.modules for name in file.counters)):
            counted = True
        if file.client and found is None:
            client = file.client
        frame = frame.f_back
    if found is None:
        return Caller(None, None, counted, client)
    site = f"{path[-_MAX_PATH_LENGTH:]}:{found.f_lineno}"
    return Caller(_function_name(found.f_code.co_qualname, path), site, counted, client)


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
    counters = _CALLBACK_COUNTERS.get(package, ()) if installed else ()
    _files[file] = entry = _File(kind, _short_path(file), counters, _FRAMEWORKS.get(package))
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

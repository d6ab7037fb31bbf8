"""`run --proxy`: which base-URL variables to set, and where each is relayed to.

A variable that we set outranks one that the program loads later, as loaders leave a set variable alone.
So where none names a host, the provider is only assumed, and gets no request without a key of its own.
"""

import re
from collections.abc import Callable, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from otel_cache.errors import OtelCacheError
from otel_cache.proxy.assumption import Assumption
from otel_cache.proxy.upstream import Upstream


@dataclass(frozen=True, kw_only=True)
class Provider:
    url: str
    # What its SDKs read, and what other clients name a gateway by.
    variable: str
    other_variables: tuple[str, ...]
    # How the keys that it issues start. Many gateways' keys start with a bare `sk-`.
    key_start: str
    # For a `variable` that breaks some clients: it is set only beside this key, and none of these signs.
    needed_key: str | None = None
    signs_of_another_host: tuple[str, ...] = ()


PROVIDERS = (
    Provider(
        url="https://api.anthropic.com",
        variable="ANTHROPIC_BASE_URL",
        other_variables=("ANTHROPIC_API_URL", "ANTHROPIC_API_BASE"),
        key_start="sk-ant-",
    ),
    Provider(
        url="https://api.openai.com/v1",
        variable="OPENAI_BASE_URL",
        other_variables=("OPENAI_API_BASE", "AZURE_OPENAI_ENDPOINT"),
        # Older keys have no prefix of their own, but hold "OpenAI" in base64.
        key_start=r"sk-(?:proj-|svcacct-|admin-|[\w-]+T3BlbkFJ)",
        # Node's Azure client throws if it has both an endpoint and OPENAI_BASE_URL.
        needed_key="OPENAI_API_KEY",
        signs_of_another_host=("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN", "OPENAI_API_VERSION"),
    ),
    Provider(
        url="https://generativelanguage.googleapis.com",
        variable="GOOGLE_GEMINI_BASE_URL",
        other_variables=("GEMINI_API_BASE",),
        key_start=r"AIza|AQ\.",
    ),
)
_ASSIGNMENT = re.compile(r"^[ \t]*(?:export +)?(\w+) *= *\S", re.MULTILINE)
# Files that only show how a .env file looks.
_TEMPLATES = (".example", ".sample", ".template")


def choose_upstreams(
    environment: Mapping[str, str], command: Sequence[str], say: Callable[[str], None]
) -> dict[str, Upstream]:
    """By variable. Beside a gateway no other variable is set, since a client might prefer that one."""
    upstreams, exported = {}, {name for name, value in environment.items() if value.strip()}
    known = exported | _names_in_env_files(command)
    for provider in PROVIDERS:
        gateways = [name for name in (provider.variable, *provider.other_variables) if name in exported]
        for name in gateways:
            try:
                upstreams[name] = Upstream.parse(environment[name])
            except OtelCacheError as error:
                say(f"{name} stays as it is, and its calls are not recorded: {error}.")
        if provider.variable in gateways:
            continue
        if reason := _reason_to_leave(provider, known):
            say(f"{provider.variable} is not set, as {reason}. To record clients that read it, export it.")
        else:
            assumption = Assumption(provider.variable, provider.key_start)
            upstreams[provider.variable] = replace(Upstream.parse(provider.url), assumption=assumption)
    return upstreams


def _reason_to_leave(provider: Provider, known: Set[str]) -> str | None:
    for name in (provider.variable, *provider.other_variables, *provider.signs_of_another_host):
        if name in known:
            return f"{name} shows another host"
    if provider.needed_key and provider.needed_key not in known:
        return f"there is no {provider.needed_key}"
    return None


def _names_in_env_files(command: Sequence[str]) -> set[str]:
    """Of the files in the working directory, and those that the command names or that lie beside one."""
    named = [Path(argument.rpartition("=")[2]) for argument in command]
    paths = [path for path in named if path.suffix == ".env"]
    for folder in {Path(), *(path.parent for path in named)}:
        with suppress(OSError):
            paths += folder.glob(".env*")
    names = set()
    for path in paths:
        with suppress(OSError):
            if path.is_file() and path.suffix not in _TEMPLATES:
                names.update(_ASSIGNMENT.findall(path.read_text("utf-8-sig", "replace")))
    return names

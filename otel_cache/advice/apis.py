"""How each API's request body spells a place and a breakpoint, and when to move to another API."""

import json

from msgspec import Struct

from otel_cache.catalog.schema import Feature, OtherApi
from otel_cache.reports.workload import Workload

NEW_CONVERSATIONS_ONLY = (
    "Do this in new conversations only: the provider refuses thinking that was signed under the old prompt."
)
_API_NAMES = {"anthropic.messages": "the Messages API", "openai.responses": "the Responses API"}
_BREAKPOINT_VALUES = {
    "cache_control": {"type": "ephemeral"},
    "cachePoint": {"type": "default"},
    "prompt_cache_breakpoint": {"mode": "explicit"},
}


class BreakpointForm(Struct, frozen=True, kw_only=True):
    field: str
    value: dict[str, str]
    # It is a list element of its own after the block, not a field of the block.
    follows_block: bool = False

    def __str__(self) -> str:
        entry = f'"{self.field}": {json.dumps(self.value)}'
        return f"a {{{entry}}}" if self.follows_block else entry

    @property
    def preposition(self) -> str:
        return "as a new list element after" if self.follows_block else "on"


class _Paths(Struct, frozen=True, kw_only=True):
    tools: str = "tools"
    # None where the system prompt is one of the messages.
    system: str | None = "system"
    system_is_list: bool = True
    messages: str = "messages"
    # None where a block may lie outside that list, as a tool call does, and a place does not say which.
    blocks: str | None = "content"
    # Only for the APIs whose entries a refresh request can keep.
    output_limit: str | None = None


_PATHS = {
    "anthropic.messages": _Paths(output_limit="max_tokens"),
    "bedrock.invoke": _Paths(output_limit="max_tokens"),
    "bedrock.converse": _Paths(tools="toolConfig.tools", output_limit="inferenceConfig.maxTokens"),
    "openai.chat": _Paths(system=None, blocks=None, output_limit="max_tokens"),
    "openai.responses": _Paths(
        system="instructions", system_is_list=False, messages="input", output_limit="max_output_tokens"
    ),
    "gemini.generate": _Paths(system="systemInstruction.parts", messages="contents", blocks="parts"),
    "gemini.interactions": _Paths(system="system_instruction", system_is_list=False, messages="input"),
}


def breakpoint_form(workload: Workload, moved_to: OtherApi | None = None) -> BreakpointForm:
    """In today's API, unless the calls have to move to another."""
    own = None if moved_to == "anthropic.messages" else workload.endpoint.breakpoint_field
    field = own or "cache_control"
    follows_block = bool(workload.endpoint.breakpoint_follows_block)
    return BreakpointForm(field=field, value=_BREAKPOINT_VALUES[field], follows_block=follows_block)


def api_to_move_to(workload: Workload, *needed: Feature) -> OtherApi | None:
    """None if today's API has all that is needed."""
    return workload.endpoint.other_api if set(needed) & set(workload.endpoint.lacks or ()) else None


def after_moving(api: OtherApi | None, sentence: str) -> str:
    return f"This needs {_API_NAMES[api]}, so move these calls to it. {sentence}" if api else sentence


def request_path(workload: Workload, where: str | None, block: int | None) -> str | None:
    """Of the block, or else of what holds it. None if the API is unknown or has no such section."""
    if where is None or (paths := _paths(workload)) is None:
        return None
    section = where.partition("[")[0]
    start = {"tools": paths.tools, "system": paths.system, "messages": paths.messages}[section]
    if start is None or (section == "system" and not paths.system_is_list):
        return start
    path = start + where.removeprefix(section)
    return path if block is None or paths.blocks is None else f"{path}.{paths.blocks}[{block}]"


def system_prompt_path(workload: Workload, moved_to: OtherApi | None) -> str | None:
    """Where a block goes that is to open the system prompt and take a breakpoint."""
    if (paths := _paths(workload, moved_to)) is None:
        return None
    return f"{paths.system if paths.system and paths.system_is_list else paths.messages}[0]"


def output_limit_path(workload: Workload, moved_to: OtherApi | None = None) -> str | None:
    return paths.output_limit if (paths := _paths(workload, moved_to)) else None


def _paths(workload: Workload, moved_to: OtherApi | None = None) -> _Paths | None:
    """On InvokeModel, Nova takes a body in the shape of Converse."""
    like_converse = workload.api == "bedrock.invoke" and workload.endpoint.breakpoint_field == "cachePoint"
    return _PATHS.get(moved_to or ("bedrock.converse" if like_converse else workload.api or ""))

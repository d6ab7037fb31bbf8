"""How each API's request body spells a place and a breakpoint."""

import json

from msgspec import Struct

from otel_cache.reports.workload import Workload


class BreakpointForm(Struct, frozen=True, kw_only=True):
    field: str
    value: dict[str, str]
    # It is a list element of its own after the block, not a field of the block.
    follows_block: bool = False

    def __str__(self) -> str:
        entry = f'"{self.field}": {json.dumps(self.value)}'
        return f"a {{{entry}}}" if self.follows_block else entry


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


def breakpoint_form(workload: Workload) -> BreakpointForm:
    if workload.cache_kind == "implicit":
        return BreakpointForm(field="prompt_cache_breakpoint", value={"mode": "explicit"})
    if workload.api == "bedrock.converse" or _is_nova(workload):
        return BreakpointForm(field="cachePoint", value={"type": "default"}, follows_block=True)
    return BreakpointForm(field="cache_control", value={"type": "ephemeral"})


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


def output_limit_path(workload: Workload) -> str | None:
    return paths.output_limit if (paths := _paths(workload)) else None


def _paths(workload: Workload) -> _Paths | None:
    """On InvokeModel, Nova takes a body in the shape of Converse."""
    like_converse = workload.api == "bedrock.invoke" and _is_nova(workload)
    return _PATHS.get("bedrock.converse" if like_converse else workload.api or "")


def _is_nova(workload: Workload) -> bool:
    return "nova" in (workload.model or "")

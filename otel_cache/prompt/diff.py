"""Compares two requests on this machine, and shows the text at which their prefixes part."""

from os.path import commonprefix

from msgspec import Struct

from otel_cache.errors import OtelCacheError
from otel_cache.fingerprint import MESSAGES, SECTION_NAMES, SYSTEM, TOOLS, unpack_place
from otel_cache.prompt.blocks import Block, encode_sorted, with_sorted_keys
from otel_cache.prompt.envelope import Envelope
from otel_cache.prompt.layout import Layout, Placed, read_layout
from otel_cache.prompt.masking import mask_values

_CONTEXT_BYTES = 40


class Difference(Struct, frozen=True):
    # "volatile_value", "reordered", "edited", "history_trimmed", "settings_changed" or "scope_changed".
    cause: str
    where: str
    # The content block of a message, and the byte in the block.
    block: int | None
    byte: int | None
    before: str
    after: str
    # How much of the second request comes before the difference, and its whole length.
    shared_bytes: int
    total_bytes: int
    # Whether a marker of the first request, and so a cache entry, lies at or beyond the difference.
    before_marker: bool


def first_difference(api: str | None, body_a: bytes, body_b: bytes) -> Difference | None:
    """None if one request's prompt is the start of the other's."""
    first, second = _layout(api, body_a, "first"), _layout(api, body_b, "second")
    total = sum(block.size for _, block in second.blocks)
    shared = 0
    for number, ((place_a, old), (place_b, new)) in enumerate(zip(first.blocks, second.blocks, strict=False)):
        place = place_a if unpack_place(place_a)[0] < unpack_place(place_b)[0] else place_b
        section, index, part, _ = unpack_place(place)
        setting = _changed_setting(first.envelope, second.envelope, section)
        if not setting and (old.label, old.data) == (new.label, new.data):
            shared += new.size
            continue
        marked = bool(first.envelope.tail_marker) or any(block.marker for _, block in first.blocks[number:])
        if setting:
            cause, name, before, after = setting
            return Difference(cause, name, None, None, before, after, shared, total, marked)
        byte = len(commonprefix([old.data, new.data]))  # noqa: RUF071 (bytes, not paths)
        return Difference(
            _cause(first.blocks[number:], second.blocks[number:], section),
            f"{SECTION_NAMES[section]}[{index}]",
            part if section == MESSAGES else None,
            byte,
            _excerpt(old, byte),
            _excerpt(new, byte),
            shared + min(byte, new.size),
            total,
            marked,
        )
    return None


def _layout(api: str | None, body: bytes, which: str) -> Layout:
    try:
        layout = read_layout(api, body)
    except (ValueError, RecursionError) as error:
        raise OtelCacheError(f"The {which} request is not a JSON request body: {error}") from None
    if layout is None:
        raise OtelCacheError(f"The {which} request has no messages, input or contents.")
    return layout


def _changed_setting(old: Envelope, new: Envelope, section: int) -> tuple[str, str, str, str] | None:
    for level, cause, name, before, after in (
        (TOOLS, "settings_changed", "model", old.model, new.model),
        (TOOLS, "scope_changed", "cache key", old.partition, new.partition),
        (TOOLS, "settings_changed", "settings", old.tools_settings, new.tools_settings),
        (SYSTEM, "settings_changed", "settings", old.system_settings, new.system_settings),
        (MESSAGES, "settings_changed", "settings", old.message_settings, new.message_settings),
    ):
        if level <= section and before != after:
            if isinstance(before, tuple) and isinstance(after, tuple):
                before, after = next(pair for pair in zip(before, after, strict=True) if pair[0] != pair[1])
            return cause, name, encode_sorted(before).decode(), encode_sorted(after).decode()
    return None


def _cause(old: list[Placed], new: list[Placed], section: int) -> str:
    """Judged from the first blocks that differ, and those after them."""
    if section == TOOLS:
        old_tools, new_tools = (
            sorted(with_sorted_keys(block) for place, block in blocks if unpack_place(place)[0] == TOOLS)
            for blocks in (old, new)
        )
    else:
        old_tools, new_tools = [with_sorted_keys(old[0][1])], [with_sorted_keys(new[0][1])]
    if old[0][1].label == new[0][1].label:
        if old_tools == new_tools:
            return "reordered"
        if sorted(mask_values(text)[0] for text in old_tools) == sorted(mask_values(t)[0] for t in new_tools):
            return "volatile_value"
    if section == MESSAGES and new[0][1].data in [block.data for _, block in old[1:]]:
        return "history_trimmed"
    return "edited"


def _excerpt(block: Block, byte: int) -> str:
    start, end = max(byte - _CONTEXT_BYTES, 0), byte + _CONTEXT_BYTES
    text = block.data[start:end].decode(errors="ignore")
    return ("…" if start else "") + text + ("…" if end < len(block.data) else "")

"""Names a place in a request the way its JSON does."""

from msgspec import Struct

from otel_cache.fingerprint import SECTION_NAMES, unpack_place


class Place(Struct, frozen=True):
    # "tools", "tools[3]", "system[0]" or "messages[4]".
    where: str
    # Within a message, the content block.
    block: int | None = None
    # Within the block's text, where it is long enough to tell.
    byte_range: tuple[int, int] | None = None


def path(place: int | None, *, whole_section: bool = False) -> str | None:
    if place is None:
        return None
    section, index, _, _ = unpack_place(place)
    return SECTION_NAMES[section] if whole_section else f"{SECTION_NAMES[section]}[{index}]"


def content_block(place: int | None) -> int | None:
    """The block's number within its message. Tools and system blocks are blocks themselves."""
    if place is None:
        return None
    section, _, part, _ = unpack_place(place)
    return part if SECTION_NAMES[section] == "messages" else None

"""Made-up prompt text. The same key always gives the same text, and different keys give different text."""

import random
from functools import lru_cache

from otel_cache.demo.rendering import Json

_WORDS = """
account advice agent answer balance before billing brief careful change charge check claim clear client
confirm contact credit damaged decide deliver detail during explain friend further handle history invoice
issue item label later member message method never notice number offer order package parcel payment period
please policy polite prefer product promise provide reason receipt record refund region remind renewal
replace reply report request return review salary search should status store summary support the and for
with when from that ticket today update verify warning within without
""".split()  # noqa: SIM905


def _words(key: str, count: int) -> list[str]:
    return random.Random(key).choices(_WORDS, k=count)


@lru_cache(maxsize=4096)
def prose(key: str, tokens: int) -> str:
    """Lines of English-like words."""
    words = _words(key, max(1, tokens * 12 // 13))
    return "".join(" ".join(words[at : at + 12]).capitalize() + ".\n" for at in range(0, len(words), 12))


@lru_cache(maxsize=4096)
def code(key: str, tokens: int) -> str:
    """Source code: about three times as many tokens a byte as prose."""
    names = [word[:3] for word in _words(key, max(4, tokens // 3))]
    lines = zip(names[::4], names[1::4], names[2::4], names[3::4], strict=False)
    return "".join(f"{a}[{b}]=({c},{d});\n" for a, b, c, d in lines)


def tool(key: str) -> Json:
    verb, noun, *fields = _words(key, 6)
    properties = {name: {"type": "string", "description": prose(f"{key}/{name}", 20)} for name in fields}
    return {
        "name": f"{verb}_{noun}",
        "description": prose(key, 80),
        "input_schema": {"type": "object", "properties": properties, "required": fields[:1]},
    }

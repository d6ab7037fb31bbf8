"""What may be sent to a provider that nobody named, since the caller may have meant a gateway.

A credential can have any name, so only the names that are known to be a provider's get through.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

_NAMES_CREDENTIAL = re.compile(
    "(?:auth|authorization|(?<!idempotency-)key|token|secret|password|jwt|assertion)$", re.IGNORECASE
).search
_IS_PROVIDERS_HEADER = re.compile(
    r"(?:x-)?(?:anthropic|claude|openai|codex|goog|gemini|stainless)-.+"
    r"|accept(?:-encoding|-language)?|content-(?:type|length|encoding|range)|range|user-agent|trace(?:parent|state)"
    r"|authorization|x-api-key|idempotency-key|x-(?:client-)?request-id|x-server-timeout"
    # Those of Claude Code and Codex.
    r"|x-app|originator|version|(?:session|thread|conversation)[-_]id",
    re.IGNORECASE,
).fullmatch
_IS_PROVIDERS_PARAMETER = re.compile(
    r"key|alt|beta|stream|include\w*(?:\[\])?|limit|order|filter|fields|purpose|force|variant|run_id"
    r"|(?:starting_)?(?:after|before)(?:_id)?|page(?:_?size|_?token)?|update_?mask|upload_?(?:id|type|protocol)",
    re.IGNORECASE,
).fullmatch


@dataclass(frozen=True)
class Assumption:
    """Nobody named the upstream in `variable`."""

    variable: str
    # A pattern for the start of the keys that the upstream issues.
    key_start: str

    def holds_for(self, headers: Mapping[str, str], query: Mapping[str, str]) -> bool:
        """Whether the request has a key of the upstream, and no sign of another's."""
        given = [value for name, value in headers.items() if _NAMES_CREDENTIAL(name)]
        words = " ".join([*given, query.get("key", "")]).split()
        keys = [word for word in words if word.lower() != "bearer"]
        has_own_keys = bool(keys) and all(re.match(self.key_start, key) for key in keys)
        return has_own_keys and all(map(_IS_PROVIDERS_PARAMETER, query))


def providers_own(headers: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """The rest are dropped and not refused: most are harmless, and the provider would ignore them."""
    return [(name, value) for name, value in headers if _IS_PROVIDERS_HEADER(name)]

"""The chance that a span was recorded, where the trace or the sampler tells it."""

import re
from typing import Any, NamedTuple

from otel_cache.capture.ancestry import began_elsewhere

# A trace state's threshold is the share that was dropped, as a hexadecimal fraction.
_THRESHOLD = re.compile(r"(?:^|;)th:([0-9a-f]{1,14})(?:;|$)")
_FIXED = r"AlwaysOnSampler|TraceIdRatioBased\{(?P<rate>[0-9.e-]+)\}"
_FOLLOWS_PARENT = (
    "remoteParentSampled:AlwaysOnSampler,remoteParentNotSampled:AlwaysOffSampler,"
    "localParentSampled:AlwaysOnSampler,localParentNotSampled:AlwaysOffSampler}"
)


class Policy(NamedTuple):
    root_rate: float | None
    follows_parent: bool


def _read_policy(description: str) -> Policy:
    follows = description.startswith("ParentBased{root:") and description.endswith(_FOLLOWS_PARENT)
    root = description[len("ParentBased{root:") : -len(_FOLLOWS_PARENT) - 1] if follows else description
    fixed = re.fullmatch(_FIXED, root)
    return Policy(float(fixed["rate"] or 1) if fixed else None, follows)


_last: tuple[object, Policy] = None, Policy(None, False)


def policy_of(sampler: Any) -> Policy:
    """A sampler's description is the only public account of what it does."""
    global _last
    known, policy = _last
    if sampler is not known:
        policy = _read_policy(str(sampler.get_description()) if sampler is not None else "")
        _last = sampler, policy
    return policy


def sample_rate(span: Any) -> float | None:
    state = span.get_span_context().trace_state
    if state and (threshold := _THRESHOLD.search(state.get("ot") or "")):
        return 1 - float.fromhex(f"0.{threshold[1]}")
    policy = policy_of(getattr(span, "_sampler", None))
    # Another service made the decision, at a rate that it did not pass on.
    return None if policy.follows_parent and began_elsewhere(span) else policy.root_rate

"""What every action has: a name, parameters, a way to get them from a policy, and a sentence."""

from typing import Any, ClassVar, Self

from msgspec import Struct

from otel_cache.advice.policies import Policy
from otel_cache.reports.workload import Workload

DEFINED: list[type["Edit"]] = []


class Prompts(Struct, frozen=True, kw_only=True):
    """Some of a route's calls: those whose `otel_cache.prompt_id` is among `ids`, or else all the others."""

    ids: tuple[str, ...]
    all_others: bool
    head_tokens: int | None

    def __str__(self) -> str:
        if self.all_others:
            return "calls whose system prompt is none of the route's common ones"
        size = f"about {self.head_tokens or 0:,} tokens"
        return f"prompt {' and '.join(self.ids)}, with tools and system prompt of {size}"


class Edit(Struct, frozen=True, kw_only=True, tag_field="action"):
    """Everything that it takes to make one change. A subclass's tag is the name of its action."""

    # The HTML report shows this in place of the action's name.
    title: ClassVar[str] = ""
    # The causes that a repair removes, and whether it makes the prompts longer.
    mends: ClassVar[tuple[str, ...]] = ()
    adds_tokens: ClassVar[bool] = False
    # Whether it could do harm if it were made to the route's other prompts too.
    may_harm_others: ClassVar[bool] = True

    only_for: Prompts | None = None

    def __init_subclass__(cls) -> None:
        DEFINED.append(cls)

    @classmethod
    def of(cls, policy: Policy) -> Self:
        return cls()

    @classmethod
    def remedy(cls, workload: Workload, detail: str | None) -> str | None:
        """What to say beside a cause that it mends, where that is more than the cause's own advice."""
        return None

    def sentence(self) -> str:
        raise NotImplementedError

    def summary(self) -> dict[str, Any]:
        """The fields of a `Change` that this action fills."""
        return {}

    @property
    def advice(self) -> str:
        return f"Only for {self.only_for}: {self.sentence()}" if self.only_for else self.sentence()

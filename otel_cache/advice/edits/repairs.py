"""The actions that change the prompts. Each one's tag is the name of its file in queries/repairs."""

from typing import Any, Literal, Self

from msgspec import Struct

from otel_cache.advice.apis import request_path
from otel_cache.advice.edits.base import Edit
from otel_cache.advice.policies import Policy
from otel_cache.reports.workload import Workload


class VaryingPlace(Struct, frozen=True, kw_only=True):
    where: str
    block: int | None
    path: str | None
    # None for the whole block.
    byte_range: tuple[int, int] | None


class StabilizePrefix(Edit, frozen=True, kw_only=True, tag="stabilize_prefix"):
    title = "Stabilize the prefix"
    mends = ("volatile_value", "reordered")
    may_harm_others = False

    places: tuple[VaryingPlace, ...]
    sort_tools: bool
    move_to: Literal["behind_last_breakpoint", "end_of_prompt"]

    @classmethod
    def of(cls, policy: Policy) -> Self:
        return cls.for_workload(policy.workload)

    @classmethod
    def remedy(cls, workload: Workload, detail: str | None) -> str | None:
        return cls.for_workload(workload).sentence() if workload.faults.unstable_at else None

    @classmethod
    def for_workload(cls, workload: Workload) -> Self:
        places = tuple(
            VaryingPlace(
                where=it.where,
                block=it.block,
                path=request_path(workload, it.where, it.block),
                byte_range=it.byte_range,
            )
            for it in workload.faults.unstable_at
        )
        return cls(
            places=places,
            sort_tools=any(place.where == "tools" for place in places),
            move_to="behind_last_breakpoint" if workload.takes_breakpoints else "end_of_prompt",
        )

    def sentence(self) -> str:
        blocks = " and ".join(dict.fromkeys(it.path or it.where for it in self.places if it.where != "tools"))
        target = (
            "to the end of the prompt" if self.move_to == "end_of_prompt" else "behind the last breakpoint"
        )
        tools = "Send the tools sorted by name, with fixed key order and no changing values in them."
        values = f"Move every time, id or number that changes in {blocks or 'the prefix'} {target}."
        if not self.sort_tools:
            return values
        return f"{tools} {values}" if blocks else tools

    def summary(self) -> dict[str, Any]:
        # A varying value outranks the tools' order, as it does among the causes.
        return {"where": min((place.where for place in self.places), key="tools".__eq__, default=None)}

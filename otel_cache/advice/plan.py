"""Chooses among a service's priced policies: each fix alone, and the best combination."""

from collections import Counter

from msgspec import Struct
from msgspec.structs import replace

from otel_cache.advice.policies import ACTIONS, Action, Marker, Policy
from otel_cache.advice.wording import describe_change, for_one_prompt

# A change is worth making if it saves this share of today's cost.
WORTHWHILE = 0.02


class Change(Struct, frozen=True, kw_only=True):
    """What one action means for one workload."""

    route: str | None
    model: str | None
    prompt: str | None
    action: Action
    where: str | None
    # They replace all of today's markers.
    markers: tuple[Marker, ...]
    head_ttl_s: int | None
    tail_ttl_s: int | None
    refresh_every_s: int | None
    max_refreshes: int | None
    pad_tokens: int | None
    advice: str


class Step(Struct, frozen=True):
    action: Action
    where: str | None


class Estimate(Struct, frozen=True, kw_only=True):
    input_cost_usd: float
    saving_usd: float
    saving_low_usd: float
    saving_high_usd: float
    changes: list[Change]


class Fix(Estimate, frozen=True, kw_only=True):
    action: Action
    where: str | None


class Plan(Estimate, frozen=True, kw_only=True):
    steps: list[Step]


class Planner:
    """`options` holds each workload's policies, with keeping things as they are among them."""

    def __init__(self, options: list[list[Policy]], cost_usd: float, replay_error: float) -> None:
        self.options, self.cost_usd = options, cost_usd
        self.least_saving_usd = max(WORTHWHILE, replay_error) * cost_usd
        self.prompts_on_route = Counter(policies[0].workload.stratum for policies in options)

    def fixes(self) -> list[Fix]:
        fixes = []
        for action in ACTIONS:
            chosen = self._best({action})
            if chosen and _saving(chosen) >= self.least_saving_usd:
                changes = self._changes(chosen)
                fixes.append(
                    Fix(action=action, where=changes[0].where, changes=changes, **self._money(chosen))
                )
        return sorted(fixes, key=lambda fix: -fix.saving_usd)

    def plan(self) -> Plan | None:
        """Drops the action that adds least, until each one left adds enough."""
        allowed = set(ACTIONS)
        while (chosen := self._best(allowed)) and _saving(chosen) >= self.least_saving_usd:
            used = [action for action in ACTIONS if any(action in policy.actions for policy in chosen)]
            adds = {action: _saving(chosen) - _saving(self._best(set(used) - {action})) for action in used}
            weakest = min(adds, key=adds.__getitem__)
            if adds[weakest] >= WORTHWHILE * self.cost_usd:
                changes = self._changes(chosen)
                places = {change.action: change.where for change in reversed(changes)}
                steps = [Step(action, places[action]) for action in used]
                return Plan(steps=steps, changes=changes, **self._money(chosen))
            allowed.remove(weakest)
        return None

    def _best(self, allowed: set[Action]) -> list[Policy]:
        """The policies that change something, largest saving first."""
        best = [
            max((it for it in policies if it.actions <= allowed), key=_merit) for policies in self.options
        ]
        return sorted((policy for policy in best if policy.actions), key=lambda policy: -policy.saving_usd)

    def _money(self, chosen: list[Policy]) -> dict[str, float]:
        saving = _saving(chosen)
        return {
            "input_cost_usd": self.cost_usd - saving,
            "saving_usd": saving,
            "saving_low_usd": saving - sum(policy.below_usd for policy in chosen),
            "saving_high_usd": min(saving + sum(policy.above_usd for policy in chosen), self.cost_usd),
        }

    def _changes(self, chosen: list[Policy]) -> list[Change]:
        taken = [(it, _change(it, action)) for action in ACTIONS for it in chosen if action in it.actions]
        alike = Counter((policy.workload.stratum, change.advice) for policy, change in taken)
        changes = []
        for policy, change in taken:
            stratum = policy.workload.stratum
            # A repair cannot harm the route's other prompts. Anything else must say which calls it means.
            for_all = alike[stratum, change.advice] == self.prompts_on_route[stratum]
            if policy.workload.shares_route and not for_all and change.action != "stabilize_prefix":
                change = replace(change, advice=for_one_prompt(change.advice, policy.workload))
            changes.append(change)
        return changes


def _change(policy: Policy, action: Action) -> Change:
    workload = policy.workload
    places = action in ("turn_on", "move_breakpoint")
    where = None
    if action == "stabilize_prefix":
        # A varying value outranks the tools' order, as it does among the causes.
        where = min((place.where for place in workload.unstable_at), key="tools".__eq__, default=None)
    elif places:
        follows = any(marker.rule != "fixed" for marker in policy.markers)
        where = "messages" if follows else policy.markers[-1].where
    return Change(
        route=workload.route,
        model=workload.model,
        prompt=workload.prompt,
        action=action,
        where=where,
        markers=policy.markers if places else (),
        head_ttl_s=policy.head_ttl_s,
        tail_ttl_s=policy.tail_ttl_s,
        refresh_every_s=policy.refresh_every_s if action == "keep_warm" else None,
        max_refreshes=policy.max_refreshes if action == "keep_warm" else None,
        pad_tokens=int(workload.pad_tokens or 0) if action == "lengthen_prefix" else None,
        advice=describe_change(policy, action),
    )


def _saving(chosen: list[Policy]) -> float:
    return sum(policy.saving_usd for policy in chosen)


def _merit(policy: Policy) -> float:
    """Each action must earn its place within the workload too, and a simpler layout wins a near tie."""
    effort = WORTHWHILE * len(policy.actions) + 0.001 * len(policy.markers)
    # Rounded, so that the order in which a database added up equal costs cannot choose between them.
    return round(policy.saving_usd / (policy.workload.cost_usd or 1) - effort, 9)

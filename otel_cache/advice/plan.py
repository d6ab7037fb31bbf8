"""Chooses among a service's priced policies: each fix alone, and the best combination."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import asdict, replace

from otel_cache.advice.clients import closed_client, in_client, needs_of
from otel_cache.advice.edits import ACTIONS
from otel_cache.advice.edits.base import Edit, Prompts
from otel_cache.advice.findings import Finding
from otel_cache.advice.policies import Breakpoint, Policy
from otel_cache.reports.workload import Workload

# A change is worth making if it saves this share of today's cost.
WORTHWHILE = 0.02
# A further breakpoint must save this share, so that a simpler layout wins a near tie.
_WORTH_A_BREAKPOINT = 0.001
# Refresh requests take code and a timer, so they must save this many times what a TTL setting would.
_WORTH_REFRESHING = 1.2


class Change(Struct, frozen=True, kw_only=True):
    """What one action means for one workload. The edit holds all of it, and the other fields a summary."""

    route: str | None
    model: str | None
    prompt: str | None
    action: str
    where: str | None = None
    markers: tuple[Breakpoint, ...] = ()
    # The TTLs once all of the workload's changes are made.
    head_ttl_s: int | None
    tail_ttl_s: int | None
    refresh_every_s: int | None = None
    max_refreshes: int | None = None
    pad_tokens: int | None = None
    trim_at_messages: int | None = None
    keep_messages: int | None = None
    advice: str
    edit: Edit


class Step(Struct, frozen=True):
    action: str
    where: str | None


class Estimate(Struct, frozen=True, kw_only=True):
    input_cost_usd: float
    saving_usd: float
    saving_low_usd: float
    saving_high_usd: float
    changes: list[Change]


class Fix(Estimate, frozen=True, kw_only=True):
    action: str
    where: str | None


class Plan(Estimate, frozen=True, kw_only=True):
    steps: list[Step]


class Planner:
    """`options` holds each workload's policies, with keeping things as they are among them."""

    def __init__(
        self, options: list[list[Policy]], findings: list[Finding], cost_usd: float, replay_bias: float
    ) -> None:
        if unknown := {action for own in options for it in own for action in it.actions} - ACTIONS.keys():
            raise LookupError(f"queries/repairs/{min(unknown)}.sql needs a class in advice/edits/repairs.py")
        self.options, self.findings, self.cost_usd = options, findings, cost_usd
        self.least_saving_usd = max(WORTHWHILE, replay_bias) * cost_usd
        self.on_route: dict[int, list[Workload]] = defaultdict(list)
        for keep, *_ in options:
            self.on_route[keep.workload.stratum].append(keep.workload)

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

    def _best(self, allowed: set[str]) -> list[Policy]:
        """The policies that change something, largest saving first."""
        best = [_choose(policies, allowed) for policies in self.options]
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
        return [change for action in ACTIONS for change in self._changes_by(action, chosen)]

    def _changes_by(self, action: str, chosen: list[Policy]) -> Iterator[Change]:
        edits = [(policy, edit_of(action, policy)) for policy in chosen if action in policy.actions]
        alike = Counter((policy.workload.stratum, edit.advice) for policy, edit in edits)
        for policy, edit in edits:
            workload = policy.workload
            on_route = self.on_route[workload.stratum]
            for_all = alike[workload.stratum, edit.advice] == len(on_route)
            if workload.shares_route and edit.may_harm_others and not (for_all or closed_client(workload)):
                edit = replace(edit, only_for=_prompts(workload, on_route, self.findings))
            yield Change(
                route=workload.route,
                model=workload.model,
                prompt=workload.prompt,
                action=action,
                head_ttl_s=policy.head_ttl_s,
                tail_ttl_s=policy.tail_ttl_s,
                advice=edit.advice,
                edit=edit,
                **edit.summary(),
            )


def _choose(policies: list[Policy], allowed: set[str]) -> Policy:
    def best_without(*actions: str) -> Policy:
        left = allowed.difference(actions)
        return max((it for it in policies if it.actions <= left), key=_merit)

    best = best_without()
    if "keep_warm" not in best.actions:
        return best
    by_ttl, neither_usd = best_without("keep_warm"), best_without("keep_warm", "change_ttl").saving_usd
    is_worth_it = best.saving_usd - neither_usd > _WORTH_REFRESHING * (by_ttl.saving_usd - neither_usd)
    return best if is_worth_it else by_ttl


def edit_of(action: str, policy: Policy) -> Edit:
    """With the client's settings, for the API that the calls will use."""
    edit = ACTIONS[action].of(policy)
    fields = asdict(edit) | edit.summary()
    workload = replace(policy.workload, api=fields.get("move_to_api") or policy.workload.api)
    places = {place.where for place in fields.get("places", ())}
    return replace(edit, client=in_client(workload, needs_of(action, policy, fields), places))


def _prompts(workload: Workload, on_route: list[Workload], findings: list[Finding]) -> Prompts:
    """A workload with no prompt of its own is what the route's common prompts leave."""
    named = [workload] if workload.prompt else on_route
    calls = {it.workload: it.calls for it in on_route}
    own = [it for it in findings if it.workload == workload.workload]
    elsewhere = {it.call_site for it in findings if it.workload in calls.keys() - {workload.workload}}
    sites = {it.call_site for it in own}
    return Prompts(
        ids=tuple(it.prompt for it in named if it.prompt),
        all_others=not workload.prompt,
        head_tokens=workload.head_tokens,
        share_of_calls=workload.calls / sum(calls.values()),
        call_site=own[0].call_site if len(sites) == 1 and sites.isdisjoint(elsewhere) else None,
        example_trace_id=own[0].trace_ids[0] if own else None,
    )


def _saving(chosen: list[Policy]) -> float:
    return sum(policy.saving_usd for policy in chosen)


def _merit(policy: Policy) -> float:
    """Each action must earn its place within the workload too."""
    effort = WORTHWHILE * len(policy.actions) + _WORTH_A_BREAKPOINT * len(policy.breakpoints)
    # Rounded, so that the order in which a database added up equal costs cannot choose between them.
    return round(policy.saving_usd / (policy.workload.billed_usd or 1) - effort, 9)

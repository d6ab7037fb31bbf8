"""Keeps advice to what the user of a program such as Claude Code can do, who cannot change its requests."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from otel_cache.advice.clients import InClient, Needs, closed_client, in_client, table
from otel_cache.advice.edits import ACTIONS
from otel_cache.advice.findings import Finding
from otel_cache.advice.plan import WORTHWHILE, edit_of
from otel_cache.advice.policies import Policy
from otel_cache.reports.workload import Workload
from otel_cache.store.engine import Row

# A healthy client loses some reads to chance and to its compactions, but seldom this share of the cost.
ORDINARY_LOSS = 0.1
# An agent's calls that continue no conversation, as its session files and its log events name them.
_ONE_OFF_ROUTES = ("background", "compact")


def within_reach(options: list[list[Policy]]) -> list[list[Policy]]:
    """A setting holds for all of a client's calls.

    So a TTL's saving bears the losses of the others, and the calls that gain from any other setting must be
    most of the client's cost.
    """
    workloads = [own[0].workload for own in options]
    possible = _with_shared_ttl([[it for it in own if _is_possible(it, workloads)] for own in options])
    gaining: dict[InClient | None, dict[int, float]] = defaultdict(dict)
    for policy in (it for own in possible for it in own if closed_client(it.workload)):
        for setting in _settings(policy):
            gaining[setting][policy.workload.workload] = policy.workload.billed_usd or 0

    def suits_most(policy: Policy) -> bool:
        if policy.actions == {"change_ttl"}:
            return True
        cost_usd = sum(it.billed_usd or 0 for it in workloads if it.client == policy.workload.client)
        return all(sum(gaining[setting].values()) > cost_usd / 2 for setting in _settings(policy))

    return [[it for it in own if not closed_client(it.workload) or suits_most(it)] for own in possible]


def _with_shared_ttl(options: list[list[Policy]]) -> list[list[Policy]]:
    """The workloads under one setting are offered its best TTL, and those that gain bear the losses."""
    settings = [_ttl_setting(own[0].workload) for own in options]
    savings: dict[InClient, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for setting, (keep, *_) in zip(settings, options, strict=True):
        if setting:
            for ttl_s, saving_usd in keep.saving_by_ttl_usd.items():
                savings[setting][ttl_s].append(saving_usd)

    def shared(policy: Policy, setting: InClient | None) -> Iterator[Policy]:
        if not setting or "change_ttl" not in policy.actions:
            yield policy
            return
        by_ttl = savings[setting]
        best_ttl_s = max(by_ttl, key=lambda ttl_s: sum(by_ttl[ttl_s]), default=None)
        if best_ttl_s and best_ttl_s == policy.tail_ttl_s:
            lost_usd = -sum(min(it, 0) for it in by_ttl[best_ttl_s])
            gained_usd = sum(max(it, 0) for it in by_ttl[best_ttl_s])
            kept_share = 1 - lost_usd / max(gained_usd, lost_usd) if lost_usd else 1
            if (net := replace(policy, saving_usd=policy.saving_usd * kept_share)).is_safe:
                yield net

    return [
        [net for policy in own for net in shared(policy, setting)]
        for own, setting in zip(options, settings, strict=True)
    ]


def _ttl_setting(workload: Workload) -> InClient | None:
    return in_client(workload, {"ttl": workload.long_ttl_s}, set()) if closed_client(workload) else None


def _is_possible(policy: Policy, workloads: list[Workload]) -> bool:
    if not (policy.actions and closed_client(policy.workload)):
        return True
    if "turn_on" in policy.actions and not _is_turned_off(policy.workload, workloads):
        return False
    # The client chooses its own breakpoints, and gives them all one TTL.
    if "move_breakpoint" in policy.actions or policy.head_ttl_s != policy.tail_ttl_s:
        return False
    return None not in _settings(policy)


def _settings(policy: Policy) -> list[InClient | None]:
    return [edit_of(action, policy).client for action in policy.actions]


def _is_turned_off(workload: Workload, workloads: list[Workload]) -> bool:
    """A client that marks some of its calls leaves the others unmarked on purpose."""
    return not any(it.marked_calls for it in workloads if it.client == workload.client)


def with_client_advice(finding: Finding, workloads: list[Workload]) -> Finding:
    """For a closed client, its setting in place of the cause's advice, or else no advice."""
    workload = next(it for it in workloads if it.workload == finding.workload)
    if not closed_client(workload) or _is_up_to_the_user(finding):
        return finding
    needs: Needs = {name: None for name, action in ACTIONS.items() if finding.cause in action.mends}
    if finding.cause == "not_marked" and _is_turned_off(workload, workloads):
        needs = {"system": None, "last_message": None}
    elif finding.cause == "expired" and workload.long_ttl_s > workload.short_ttl_s:
        needs = {} if workload.moving_is_long else {"ttl": workload.long_ttl_s}
    setting = in_client(workload, needs, {finding.where})
    return replace(finding, advice=str(setting) if setting else None)


def _is_up_to_the_user(finding: Finding) -> bool:
    """The user chooses the gateway and the model, whatever the client."""
    return finding.cause == "not_honored" or finding.detail == "model_changed"


def out_of_reach_usd(findings: list[Finding], workloads: list[Workload]) -> dict[str, float]:
    """By closed client, what the faults cost that its user cannot mend, where that is enough to mention."""
    clients = {it.workload: closed_client(it) for it in workloads}
    lost_usd: dict[str, float] = defaultdict(float)
    cost_usd = sum(it.billed_usd or 0 for it in workloads)
    unexplained_usd = sum(it.cost_usd or 0 for it in findings if it.cause == "unexplained")
    no_faults = (
        ("first_seen",) if unexplained_usd > ORDINARY_LOSS * cost_usd else ("first_seen", "unexplained")
    )
    for finding in findings:
        if (client := clients[finding.workload]) and finding.cause not in no_faults and not finding.advice:
            lost_usd[client.title] += finding.cost_usd or 0
    return {title: lost for title, lost in lost_usd.items() if lost >= WORTHWHILE * cost_usd > 0}


def out_of_reach_note(title: str, share: float) -> str:
    return (
        f"{title} builds its own requests, and no setting of it is known to mend misses that are "
        f"{share:.0%} of the input cost."
    )


def _has_ttl_setting(workload: Workload) -> bool:
    settings = table().settings if closed_client(workload) else []
    return any(workload.client in it.clients and "ttl" in it.does for it in settings)


def unlinked_turns_note(findings: list[Finding], workloads: list[Workload], evidence: Row) -> str | None:
    """Without its session, a turn that reads only the head after a pause looks like a new conversation."""
    if evidence.get("first_long_us") and not evidence.get("first_short_us"):
        return None
    unlinked = {
        it.workload
        for it in workloads
        if it.hashed_calls < it.calls and it.route not in _ONE_OFF_ROUTES and _has_ttl_setting(it)
    }
    new_usd = sum(it.cost_usd or 0 for it in findings if it.workload in unlinked and it.cause == "first_seen")
    cost_usd = sum(it.billed_usd or 0 for it in workloads)
    if not new_usd >= WORTHWHILE * cost_usd > 0:
        return None
    return (
        f"{new_usd / cost_usd:.0%} of the input cost looks new, in calls that no session links, so it is not "
        "known whether a longer TTL would pay. Import the agent's session files to find out."
    )

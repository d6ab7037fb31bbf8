"""Withdraws a cause's advice where the replay shows that following it would not pay."""

from msgspec.structs import replace

from otel_cache.advice.clients import closed_client
from otel_cache.advice.edits import ACTIONS
from otel_cache.advice.findings import Finding
from otel_cache.advice.plan import WORTHWHILE, Estimate
from otel_cache.advice.policies import FEW_CALLS, Policy
from otel_cache.advice.wording import is_in_head
from otel_cache.causes import NEVER_REPLAYED
from otel_cache.reports.totals import Totals
from otel_cache.reports.workload import Workload

# A remedy that adds less than this share to the cost does no harm.
_HARMFUL_SHARE = 0.01
_MENDED_BY_BREAKPOINTS = ("not_marked", "look_back", "breakpoint_misplaced")
_NEVER_READ = "Leave it as it is: replayed on these calls, no breakpoint would have been read."


def without_dear_remedies(
    findings: list[Finding], options: list[list[Policy]], advised: list[Estimate]
) -> list[Finding]:
    """`options` holds each workload's policies, whether they pay or not."""
    policies = {own[0].workload.workload: own for own in options}
    taken = {(it.route, it.model, it.prompt, it.action) for estimate in advised for it in estimate.changes}

    def weighed(finding: Finding) -> Finding:
        own = policies[finding.workload]
        action = _remedy(finding, own[0].workload)
        if action is None or (finding.route, finding.model, finding.prompt, action) in taken:
            return finding
        return _weighed(finding, action, own)

    return [*map(weighed, findings)]


def dear_remedy_notes(findings: list[Finding], totals: Totals) -> list[str]:
    """Why the plan leaves the dearest of these misses alone."""
    least_usd = WORTHWHILE * (totals.input_cost_usd or 0)
    left = [it for it in findings if it.remedy_saving_usd is not None and (it.cost_usd or 0) >= least_usd]
    return [f"{it.explanation} {it.advice}" for it in left[:1]]


def _weighed(finding: Finding, action: str, policies: list[Policy]) -> Finding:
    workload, edit = policies[0].workload, ACTIONS[action]
    savings = [it.saving_usd for it in policies if action in it.actions]
    if not workload.billed_usd or workload.calls < FEW_CALLS:
        return finding
    if not savings:
        # A layout that reads nothing is no policy.
        return replace(finding, advice=_NEVER_READ) if action == "turn_on" else finding
    saving_usd = max(savings) - max(it.saving_usd for it in policies if action not in it.actions)
    share = saving_usd / workload.billed_usd
    if share <= -_HARMFUL_SHARE:
        outcome = f"would add about {-share:.0%} to their input cost"
    elif edit.adds_tokens and share < WORTHWHILE:
        outcome = f"adds tokens, and would save under {WORTHWHILE:.0%} of their input cost"
    else:
        return finding
    advice = f'Leave it as it is: replayed on these calls, the remedy ("{edit.title}") {outcome}.'
    return replace(finding, advice=advice, remedy_saving_usd=saving_usd)


def _remedy(finding: Finding, workload: Workload) -> str | None:
    """The action that does what the finding's advice says."""
    if finding.inferred or finding.detail in NEVER_REPLAYED or closed_client(workload):
        return None
    if finding.cause == "edited" and is_in_head(finding.where, workload):
        return None
    if finding.cause in _MENDED_BY_BREAKPOINTS and workload.takes_breakpoints:
        return "move_breakpoint" if workload.marked_calls else "turn_on"
    return next((action for action, edit in ACTIONS.items() if finding.cause in edit.mends), None)

"""The follower, given a hand-written edit, saves what the remedy that each case knows does."""

import pytest

from tests.field.caches import bill, log
from tests.field.cases import CASES
from tests.field.trials import followed


def stabilize(path, varies, byte_range=None):
    place = {"path": path, "block": 0, "varies": varies, "byte_range": byte_range}
    return {"sort_tools": False, "places": [place]}


EDITS = {
    "memory_recall": stabilize("system[0]", "text", [9500, 11_000]),
    "customer_name": stabilize("system[0]", "text", [0, 40]),
    "retrieved_text_first": stabilize("system[0]", "text", [0, 3000])
    | {
        "marks_fixed_text": True,
        "form": {"field": "cache_control", "value": {"type": "ephemeral"}, "follows_block": False},
    },
    "session_start_time": stabilize("messages[0]", "values"),
    "tools_picked": {"path": "tools"},
    "reminder_removed": {},
    "thinking_stripped": {},
    "call_ids_regenerated": {},
    "pruned_results": {},
    "sliding_window": {"trim_at_messages": 41, "keep_messages": 21},
    "random_cache_key": {"varies": ["cache_key"], "within": "route"},
    "upstream_changes": {"varies": ["upstream"], "within": "conversation"},
}


@pytest.mark.parametrize("name", EDITS)
def test_the_edit_saves_what_the_remedy_does(name):
    case = CASES[name]
    calls = case.calls(seed=1)
    edit = {"action": case.action, "only_for": None, **EDITS[name]}
    edited = followed(calls, [{"route": None, "model": calls[0].model, "edit": edit}])
    today, by_edit, by_remedy = (bill(log(name, it)) for it in (calls, edited, case.calls(1, mended=True)))
    # Moved text ends in a message, which these caches count as denser than a system prompt.
    assert today - by_edit == pytest.approx(today - by_remedy, rel=0.02)

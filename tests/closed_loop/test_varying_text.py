"""Varying text in shapes that the mixtures do not draw."""

from functools import partial

from otel_cache.demo.prompt import message
from otel_cache.demo.text import prose
from tests.closed_loop import faults as fault
from tests.closed_loop.judging import judge
from tests.support.workloads import CHAT, Workload, calls_of, run


def test_questions_ahead_of_twenty_documents_are_one_place(tmp_path):
    def ask(prompt, turn):
        document = prose(f"document {turn.conversation // 3}", 3000)
        prompt.messages[:] = [message("user", f"{prose(f'question {turn.conversation}', 30)}\n\n{document}")]

    log = run(Workload("documents", url=CHAT, model="gpt-4.1", alter=ask, conversations=60, turns=1))
    verdict = judge(tmp_path, calls_of(log))["documents"]
    assert verdict["action"] == "stabilize_prefix"
    [place] = verdict["plan"]["changes"][0]["edit"]["places"]
    assert (place["where"], place["byte_range"][0]) == ("messages[1]", 0)


def test_a_repair_whose_range_includes_a_loss_is_no_all_clear(tmp_path):
    alter = partial(fault.varying_text, kind="passages", spot="top", per="turn")
    sizes = {"system_tokens": 1200, "conversations": 5, "turns": 6}
    log = run(Workload("rag", url=CHAT, model="gpt-4.1", alter=alter, **sizes))
    verdict = judge(tmp_path, calls_of(log))["rag"]
    assert (verdict["action"], verdict["plan"]) == ("look_into", None)
    assert any("range includes a loss" in note for note in verdict["notes"])

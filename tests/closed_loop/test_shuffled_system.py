"""A system prompt whose parts come in another order each time, and prompts that only look like one."""

import random
import string
from dataclasses import replace

import pytest

from otel_cache.demo.prompt import text_block
from otel_cache.demo.text import prose
from tests.closed_loop.judging import advised, faults, is_near, judge, tokens_of
from tests.support.variants import slow_except
from tests.support.workloads import CHAT, CONVERSE, RESPONSES, Workload, bill, calls_of, run, store

MARKED = {"system": "5m", "last": "5m"}
SHORT_RULES = [prose(f"rule {it}", 25) for it in range(120)]
LONG_RULES = [prose(f"policy {it}", 300) for it in range(10)]
RULES_WITH_NUMBERS = [f"{rule} Allow {it + 1000} days." for it, rule in enumerate(SHORT_RULES)]


def rules_in(order, rules, *, ahead=()):
    def alter(prompt, turn):
        prompt.system = [*map(text_block, ahead), text_block("\n".join(order(rules, turn)))]

    return alter


def for_each_conversation(rules, turn):
    return random.Random(turn.own).sample(rules, len(rules))


def for_each_call(rules, turn):
    return random.Random(f"{turn.own}/{turn.number}").sample(rules, len(rules))


def as_written(rules, turn):
    return rules


CASES = {
    "short rules": (for_each_conversation, SHORT_RULES, {"markers": MARKED, "turns": 4}, "system[0]"),
    "behind tools": (for_each_call, LONG_RULES, {"markers": MARKED, "turns": 4, "tools": 4}, "system[0]"),
    "with numbers": (for_each_call, RULES_WITH_NUMBERS, {"markers": {"system": "5m"}}, "system[0]"),
    "on Bedrock": (
        for_each_call,
        LONG_RULES,
        {"markers": {"system": "5m"}, "url": CONVERSE, "model": "us.anthropic.claude-sonnet-4-6"},
        "system[0]",
    ),
    "in an automatic cache": (for_each_call, SHORT_RULES, {"url": CHAT, "model": "gpt-5"}, "messages[0]"),
    "with the provider's own breakpoint": (
        for_each_call,
        SHORT_RULES,
        {"markers": {"system": "5m"}, "url": RESPONSES, "model": "gpt-5.6-terra", "turns": 4},
        "messages[0]",
    ),
}


@pytest.mark.parametrize("name", slow_except(CASES, "behind tools", "in an automatic cache"))
def test_one_order_saves_what_is_promised(name, tmp_path):
    order, rules, fields, place = CASES[name]
    log, mended = (
        run(Workload("shop", conversations=20, alter=rules_in(it, rules), **fields))
        for it in (order, as_written)
    )
    [verdict] = judge(tmp_path, calls_of(log)).values()
    assert (faults(verdict)[0]["cause"], faults(verdict)[0]["where"]) == ("reordered", place)
    [fix] = [it for it in verdict["fixes"] if it["action"] == "stabilize_prefix"]
    [change] = fix["changes"]
    assert [(it["where"], it["varies"]) for it in change["edit"]["places"]] == [(place, "order")]
    assert "Build the system prompt in one order" in change["advice"]
    assert "tools" not in change["advice"]
    assert is_near(fix["saving_usd"], bill(log) - bill(mended), bill(log))


def test_a_set_that_is_joined_with_commas_is_shuffled_too(tmp_path):
    def alter(prompt, turn):
        labels = for_each_call([it.strip(".") for it in SHORT_RULES], turn)
        prompt.system = [text_block(f"Choose one of: {', '.join(labels)}.")]

    log = run(Workload("shop", conversations=20, markers={"system": "5m"}, alter=alter))
    [verdict] = judge(tmp_path, calls_of(log)).values()
    assert [it["cause"] for it in faults(verdict)] == ["reordered"]


def test_of_several_blocks_none_is_named(tmp_path):
    alter = rules_in(for_each_call, SHORT_RULES, ahead=["You are a shop's assistant."])
    log = run(Workload("shop", conversations=20, markers={"system": "5m"}, alter=alter))
    [verdict] = judge(tmp_path, calls_of(log)).values()
    assert [(it["cause"], it["where"]) for it in faults(verdict)] == [("reordered", "system")]


def test_once_it_is_in_one_order_nothing_is_left_to_do(tmp_path, cli):
    rules = Workload("shop", markers={"system": "5m"}, conversations=30, version="1")
    before = replace(rules, alter=rules_in(for_each_call, LONG_RULES, ahead=[prose("role", 400)]))
    after = replace(rules, alter=rules_in(as_written, LONG_RULES, ahead=[prose("role", 400)]))
    db = store(tmp_path, calls_of(run(before, replace(after, version="2", start_s=before.start_s + 1000))))
    assert "nothing to do" in cli("verdict", "--service", "shop", "--db", db).stdout
    compared = cli("compare", "--service", "shop", "--db", db).stdout
    assert "caching got better" in compared
    assert "Next:" not in compared


def passages_cut_to_one_length(prompt, turn):
    prompt.system = [text_block(prose(turn.own, 3000)[:8000])]


def a_short_random_name(prompt, turn):
    name = "".join(random.Random(turn.own).choices(string.ascii_lowercase, k=5))
    prompt.system = [text_block(f"You are helping {name}.\n{prompt.system[0]['text']}")]


def roles_that_rotate(prompt, turn):
    roles = random.Random(turn.own).sample(["Alice", "Bob", "Carol"], 3)
    head = "You are {}. You debate {}, and {} judges.".format(*roles)
    prompt.system = [text_block(f"{head}\n{prompt.system[0]['text']}")]


def rows_with_new_numbers(prompt, turn):
    chance = random.Random(turn.own)
    rows = [f"{rule} Stock {chance.randrange(10_000, 99_999)}." for rule in SHORT_RULES]
    prompt.system = [text_block("\n".join(for_each_call(rows, turn)))]


@pytest.mark.parametrize(
    ("alter", "has_text_to_move"),
    [
        (passages_cut_to_one_length, False),
        (a_short_random_name, True),
        (roles_that_rotate, True),
        (rows_with_new_numbers, False),
    ],
)
def test_texts_that_no_order_makes_equal_are_not_taken_for_shuffled(alter, has_text_to_move, tmp_path):
    log = run(Workload("shop", conversations=300, markers={"system": "5m"}, alter=alter))
    [verdict] = judge(tmp_path, calls_of(log)).values()
    assert tokens_of(verdict, "reordered") == 0
    assert ("stabilize_prefix" in advised(verdict)) == has_text_to_move


def test_tenants_with_shuffled_rules_are_told_only_to_keep_one_order(tmp_path):
    def tenants(order):
        def alter(prompt, turn):
            tenant = turn.conversation % 5
            rules_in(order, LONG_RULES, ahead=[prose(f"tenant {tenant}", 700 + tenant)])(prompt, turn)

        return run(Workload("shop", conversations=100, markers={"system": "5m"}, alter=alter))

    log, mended = tenants(for_each_call), tenants(as_written)
    [verdict] = judge(tmp_path, calls_of(log)).values()
    [fix] = [it for it in verdict["fixes"] if it["action"] == "stabilize_prefix"]
    assert {it["varies"] for change in fix["changes"] for it in change["edit"]["places"]} == {"order"}
    assert is_near(fix["saving_usd"], bill(log) - bill(mended), bill(log))

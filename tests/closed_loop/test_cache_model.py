"""The judge is itself checked against the providers' documented rules, with counts worked out on paper."""

import pytest

from tests.support.cache_model import Provider

CLAUDE = "https://api.anthropic.com/v1/messages"
CONVERSE = "https://bedrock-runtime.us-east-1.amazonaws.com/model/us.anthropic.claude-sonnet-4-6/converse"
RESPONSES = "https://api.openai.com/v1/responses"


def text(tokens, word="rule", ttl=None):
    breakpoint = {"cache_control": {"type": "ephemeral", "ttl": ttl}} if ttl else {}
    return {"type": "text", "text": f"{word} " * tokens, **breakpoint}


def claude(system, *content, **extra):
    messages = [{"role": "user", "content": list(content) or "Hello"}]
    return {"model": "claude-sonnet-5", "system": [system], "messages": messages, **extra}


def gpt(*turns, breakpoint=None, model="gpt-6-sol", **extra):
    head = {"type": "input_text", "text": "rule " * 1997}
    if breakpoint:
        head["prompt_cache_breakpoint"] = {"mode": "explicit", "ttl": breakpoint}
    items = [{"role": ("user", "assistant")[at % 2], "content": turn} for at, turn in enumerate(turns)]
    return {"model": model, "input": [{"role": "developer", "content": [head]}, *items], **extra}


def traffic(url, calls, **options):
    provider = Provider(**options)
    usages = [provider.call(url, body, start_s, ttft_s=1).usage for start_s, body in calls]
    return [(usage.read_tokens, usage.write_tokens) for usage in usages]


def test_a_read_renews_the_entry_and_a_pause_ends_it():
    body = claude(text(2000, ttl="5m"))
    calls = [(start_s, body) for start_s in (0, 0.5, 290, 580, 881)]
    assert traffic(CLAUDE, calls) == [(0, 2000), (0, 2000), (2000, 0), (2000, 0), (0, 2000)]


def test_a_short_prefix_is_ignored():
    assert traffic(CLAUDE, [(0, claude(text(1023, ttl="5m")))]) == [(0, 0)]


@pytest.mark.parametrize(("added", "read"), [(19, 2000), (20, 0)])
def test_look_back_covers_twenty_positions(added, read):
    later = claude(text(2000), *[text(1)] * (added - 1), text(1, ttl="5m"))
    assert traffic(CLAUDE, [(0, claude(text(2000, ttl="5m"))), (5, later)])[1][0] == read


@pytest.mark.parametrize(("merge", "read"), [(True, 2000), (False, 0)])
def test_a_run_of_tool_results_can_count_once(merge, read):
    results = [{"type": "tool_result", "tool_use_id": str(at), "content": "ok"} for at in range(25)]
    later = claude(text(2000), *results, cache_control={"type": "ephemeral"})
    assert (
        traffic(CLAUDE, [(0, claude(text(2000, ttl="5m"))), (5, later)], merge_tool_runs=merge)[1][0] == read
    )


def test_mixed_ttls_are_billed_apart():
    provider, body = Provider(), claude(text(2000, ttl="1h"), text(497, ttl="5m"))
    first, second = (provider.call(CLAUDE, body, start_s).usage for start_s in (0, 600))
    assert first.cost_usd == pytest.approx((2000 * 2 + 500 * 1.25 + 3) * 2e-6)
    assert second.cost_usd == pytest.approx((2000 * 0.1 + 500 * 1.25 + 3) * 2e-6)


def test_tool_choice_loses_only_the_messages():
    parts = text(2000, ttl="5m"), text(497, ttl="5m")
    calls = [(0, claude(*parts)), (5, claude(*parts, tool_choice={"type": "any"}))]
    assert traffic(CLAUDE, calls) == [(0, 2500), (2000, 500)]


def test_hosts_share_nothing():
    provider, body = Provider(), claude(text(2000, ttl="5m"))
    urls = [CLAUDE, "https://gateway.example/v1/messages", CLAUDE]
    assert [provider.call(url, body, at).usage.read_tokens for at, url in enumerate(urls)] == [0, 0, 2000]


def test_a_cache_point_marks_the_block_before_it():
    body = {
        "system": [{"text": "rule " * 2000}, {"cachePoint": {"type": "default"}}],
        "messages": [{"role": "user", "content": [{"text": "Hello"}]}],
    }
    assert traffic(CONVERSE, [(0, body), (5, body)]) == [(0, 2000), (2000, 0)]


def test_openai_pays_for_writes_that_one_off_calls_never_read():
    assert traffic(RESPONSES, [(0, gpt("one")), (5, gpt("two"))]) == [(0, 2004), (0, 2004)]
    explicit = {"breakpoint": "30m", "prompt_cache_options": {"mode": "explicit"}}
    assert traffic(RESPONSES, [(0, gpt("one", **explicit)), (5, gpt("two", **explicit))]) == [
        (0, 2000),
        (2000, 0),
    ]


def test_openai_finds_the_previous_turn_unless_the_mode_is_explicit():
    assert traffic(RESPONSES, [(0, gpt("a")), (5, gpt("a", "b", "c"))]) == [(0, 2004), (2004, 8)]
    assert traffic(RESPONSES, [(0, gpt("a", prompt_cache_options={"mode": "explicit"}))]) == [(0, 0)]


def test_a_twelve_hour_breakpoint_does_not_read_a_thirty_minute_entry():
    short, long = (
        gpt("a", breakpoint=ttl, prompt_cache_options={"mode": "explicit"}) for ttl in ("30m", "12h")
    )
    assert traffic(RESPONSES, [(0, short), (5, long), (9000, short)]) == [(0, 2000), (0, 2000), (2000, 0)]


def test_held_history_is_billed_and_read():
    provider = Provider()
    first = provider.call(RESPONSES, gpt("a"), 0, reply="b")
    second = provider.call(
        RESPONSES, {"model": "gpt-6-sol", "input": "c", "previous_response_id": first.id}, 5
    )
    assert (second.usage.input_tokens, second.usage.read_tokens) == (2015, 2004)


def test_automatic_caches_round_down_and_miss_at_random():
    calls = [(at * 5, gpt(f"question {at}", model="gpt-5")) for at in range(200)]
    reads = [read for read, _ in traffic(RESPONSES, calls, miss_rate=0.25)]
    assert set(reads) == {0, 1920}
    assert 35 <= reads.count(0) <= 65

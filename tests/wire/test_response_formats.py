"""How each provider's usage is read. Counts are (input, read, write, output)."""

import pytest

from tests.support.responses import aws_chunks, aws_frame, counts, read, sse

ANTHROPIC = "https://api.anthropic.com/v1/messages"
CHAT = "https://api.openai.com/v1/chat/completions"
RESPONSES = "https://api.openai.com/v1/responses"
GATEWAY = "http://gateway.example/v1/chat/completions"
BEDROCK = "https://bedrock-runtime.us-east-1.amazonaws.com/model/m"
GEMINI = "https://generativelanguage.googleapis.com/v1beta"
TEXT = {"type": "content_block_delta", "delta": {"text": "hi"}}
STOP = {"type": "message_stop"}
CHUNK = {"id": "c1", "choices": [{"delta": {"content": "hi"}}], "usage": None}


def claude(uncached, reads=0, writes=0, output=1, **more):
    cache = {"cache_read_input_tokens": reads, "cache_creation_input_tokens": writes}
    return {"input_tokens": uncached, "output_tokens": output, **cache, **more}


def start(usage, **more):
    return {"type": "message_start", "message": {"id": "msg_1", "model": "claude", "usage": usage, **more}}


def delta(usage):
    return {"type": "message_delta", "usage": usage}


def test_anthropic_input_leaves_out_the_cache():
    assert counts(read(ANTHROPIC, {"type": "message", "usage": claude(20, 900, 80)})) == (1000, 900, 80, 1)


@pytest.mark.parametrize(
    "closing",
    [claude(20, 900, 80, 7), {"output_tokens": 7}, claude(None, None, None, 7), claude(0, 0, 0, 7)],
)
def test_running_totals_replace_each_other(closing):
    call = read(ANTHROPIC, sse(start(claude(20, 900, 80)), TEXT, delta(closing), STOP))
    assert (counts(call), call.multi_pass, call.outcome) == ((1000, 900, 80, 7), False, "complete")


def test_an_imitators_opening_estimate_is_replaced():
    call = read(ANTHROPIC, sse(start({"input_tokens": 8834}), TEXT, delta(claude(18, 8831)), STOP))
    assert (counts(call), call.multi_pass) == ((8849, 8831, 0, 1), False)


def test_lifetime_split_survives_a_server_tools_further_writes():
    split = {"ephemeral_5m_input_tokens": 400, "ephemeral_1h_input_tokens": 600}
    opening = start(claude(5, 0, 1000, cache_creation=split))
    call = read(ANTHROPIC, sse(opening, TEXT, delta(claude(9, 1000, 1300)), STOP))
    assert (counts(call), call.cache_write_long_tokens) == ((2309, 1000, 1300, 1), 600)
    assert (call.multi_pass, call.prompt_tokens) == (True, 1005)


def test_a_write_with_no_split_has_an_unknown_lifetime():
    assert read(ANTHROPIC, {"usage": claude(5, 0, 1000)}).cache_write_long_tokens is None


@pytest.mark.parametrize(
    ("iterations", "billed", "prompt"),
    [
        ([claude(50_000, type="compaction"), claude(2000, type="message")], 52_000, 50_000),
        (
            [claude(900, type="message"), claude(7, type="advisor_message"), claude(1100, type="message")],
            2000,
            900,
        ),
        ([claude(1990, type="message"), claude(2000, type="fallback_message")], 2000, None),
        ([claude(2000, type="message")], 2000, None),
    ],
)
def test_iterations(iterations, billed, prompt):
    call = read(ANTHROPIC, {"usage": claude(2000, iterations=iterations)})
    assert (call.input_tokens, call.prompt_tokens, call.multi_pass) == (billed, prompt, len(iterations) > 1)


def test_anthropic_tier_workspace_and_miss_reason():
    usage = claude(5, service_tier="priority", speed="fast", inference_geo="us")
    opening = start(usage, diagnostics={"cache_miss_reason": {"type": "system_changed"}})
    headers = {"anthropic-organization-id": "org", "anthropic-workspace-id": "wrkspc_1"}
    call = read(ANTHROPIC, sse(opening, delta({"output_tokens": 2}), STOP), headers=headers)
    assert (call.service_tier, call.speed, call.inference_geo) == ("priority", "fast", "us")
    assert (call.workspace, call.miss_reason) == ("wrkspc_1", "system_changed")


def test_chat_usage_comes_in_a_chunk_with_no_choices_or_not_at_all():
    last = {"choices": [], "usage": {"prompt_tokens": 50, "completion_tokens": 2}}
    assert counts(read(CHAT, sse(CHUNK, last, "[DONE]"))) == (50, 0, 0, 2)
    call = read(CHAT, sse(CHUNK, "[DONE]"))
    assert (counts(call), call.outcome, call.response_id) == ((None,) * 4, "complete", "c1")


def test_openai_writes_in_both_formats():
    details = {"cached_tokens": 1200, "cache_write_tokens": 700}
    chat = read(CHAT, {"usage": {"prompt_tokens": 2000, "prompt_tokens_details": details}})
    details["cache_write_tokens_details"] = {"ttl_30m_tokens": 200, "ttl_12h_tokens": 500}
    response = {
        "usage": {"input_tokens": 2000, "input_tokens_details": details},
        "service_tier": "flex",
        "prompt_cache_diagnostics": {"type": "cache_miss", "reason": "tools_changed"},
    }
    call = read(RESPONSES, sse({"type": "response.incomplete", "response": response}))
    assert counts(chat) == counts(call) == (2000, 1200, 700, None)
    assert (call.cache_write_long_tokens, call.service_tier, call.miss_reason) == (
        500,
        "flex",
        "tools_changed",
    )


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        ({}, (1000, None, None)),
        ({"prompt_tokens_details": None}, (1000, None, None)),
        ({"prompt_cache_hit_tokens": 640, "prompt_tokens_details": {"cached_tokens": 640}}, (1000, 640, 0)),
        ({"cached_tokens": "640"}, (1000, 640, 0)),
        ({"prompt_tokens_details": {"cached_tokens": 0, "cache_creation_input_tokens": 900}}, (1000, 0, 900)),
        ({"prompt_tokens_details": {"cached_tokens": 16.0, "created_cache_tokens": 32}}, (1000, 16, 32)),
        ({"cache_read_input_tokens": 900, "cache_creation_input_tokens": 80}, (1000, 900, 80)),
        ({"cache_read_input_tokens": 900, "total_tokens": 1903}, (1900, 900, 0)),
    ],
)
def test_gateway_aliases(usage, expected):
    call = read(GATEWAY, {"usage": {"prompt_tokens": 1000, "completion_tokens": 3, **usage}})
    assert (counts(call), call.contradictory) == ((*expected, 3), False)


def test_parts_beyond_their_total_are_flagged_and_not_floored():
    call = read(GATEWAY, {"usage": {"prompt_tokens": 20, "prompt_tokens_details": {"cached_tokens": 900}}})
    assert (counts(call), call.contradictory) == ((920, 900, 0, None), True)


def test_a_gateway_that_gives_only_claudes_reads_leaves_its_writes_unknown():
    body = {"model": "alias", "usage": {"prompt_tokens": 1000, "cached_tokens": 0}}
    call = read(GATEWAY, body, headers={"x-litellm-model-name": "claude-sonnet-5"})
    assert (call.model, counts(call)) == ("claude-sonnet-5", (1000, 0, None, None))


@pytest.mark.parametrize(
    "last",
    [
        {"x_groq": {"usage": {"prompt_tokens": 90, "completion_tokens": 2, "cached_tokens": 64}}},
        {"choices": [{"usage": {"prompt_tokens": 90, "completion_tokens": 2, "cached_tokens": 64}}]},
        {"timings": {"cache_n": 64, "prompt_n": 26, "predicted_n": 2}},
    ],
)
def test_usage_in_other_places(last):
    assert counts(read(GATEWAY, sse(CHUNK, last, "[DONE]"))) == (90, 64, 0, 2)


def test_moonshots_split_is_in_a_header():
    body = {"usage": {"prompt_tokens": 90, "prompt_tokens_details": {"cache_write_tokens": 64}}}
    assert (
        read(GATEWAY, body, headers={"msh-usage-cache-write-tokens-1h": "60"}).cache_write_long_tokens == 60
    )


def test_converse_split_and_tier():
    details = [{"ttl": "1h", "inputTokens": 60}, {"ttl": "5m", "inputTokens": 20}]
    usage = {
        "inputTokens": 20,
        "cacheReadInputTokens": 900,
        "cacheWriteInputTokens": 80,
        "cacheDetails": details,
    }
    closing = aws_frame("metadata", {"usage": usage, "serviceTier": {"type": "flex"}})
    call = read(f"{BEDROCK}/converse-stream", aws_frame("contentBlockDelta", {"delta": {}}), closing)
    assert (counts(call), call.cache_write_long_tokens, call.service_tier) == (
        (1000, 900, 80, None),
        60,
        "flex",
    )


@pytest.mark.parametrize(
    "events",
    [
        [start(claude(20, 900, 80)), TEXT, delta({"output_tokens": 7})],
        [start({"input_tokens": 20}), TEXT, delta({"output_tokens": 7})],
        [{"generation": "hi", "prompt_token_count": 20}],
    ],
)
def test_invoke_streams(events):
    metrics = {"inputTokenCount": 20, "outputTokenCount": 7}
    metrics |= {"cacheReadInputTokenCount": 900, "cacheWriteInputTokenCount": 80}
    body = aws_chunks(*events, {**STOP, "amazon-bedrock-invocationMetrics": metrics})
    call = read(f"{BEDROCK}/invoke-with-response-stream", body)
    assert (counts(call), call.outcome) == ((1000, 900, 80, 7), "complete")


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        ({"generation": "hi", "prompt_token_count": 20, "generation_token_count": 7}, {}),
        ({"inputTextTokenCount": 20, "results": [{"tokenCount": 7}]}, {}),
        ({"choices": [{}], "usage": {"prompt_tokens": 20, "completion_tokens": 7}}, {}),
        (
            {"outputs": []},
            {"x-amzn-bedrock-input-token-count": "20", "x-amzn-bedrock-output-token-count": "7"},
        ),
    ],
)
def test_other_models_on_invoke(body, headers):
    assert counts(read(f"{BEDROCK}/invoke", body, headers=headers)) == (20, 0, 0, 7)


def test_gemini_keeps_the_last_value_of_each_count():
    first = {"usageMetadata": {"promptTokenCount": 3000, "cachedContentTokenCount": 2048}}
    usage = {"candidatesTokenCount": 5, "thoughtsTokenCount": 9, "trafficType": "ON_DEMAND_FLEX"}
    last = {"candidates": [{"finishReason": "STOP"}], "usageMetadata": usage}
    for body in (sse(first, last, newline="\r\n"), [first, last]):
        call = read(f"{GEMINI}/models/g:streamGenerateContent", body)
        assert (counts(call), call.service_tier, call.outcome) == ((3000, 2048, 0, 14), "flex", "complete")


def test_interactions_never_sum_steps():
    usage = {"total_input_tokens": 5000, "total_cached_tokens": 4096, "total_output_tokens": 8}
    body = sse(
        {"event_type": "step.delta", "id": "step"},
        {"event_type": "step.stop", "usage": usage, "step_usage": usage},
        {"event_type": "interaction.completed", "interaction": {"id": "v1_a", "usage": usage}},
    )
    call = read(f"{GEMINI}/interactions", body)
    assert (counts(call), call.response_id, call.outcome) == ((5000, 4096, 0, 8), "v1_a", "complete")


def test_explicit_cache_life_cycle():
    cache = {
        "name": "projects/1/locations/l/cachedContents/c",
        "model": "models/gemini-2.5-flash",
        "expireTime": "1970-01-01T01:00:00.000001999Z",
        "usageMetadata": {"totalTokenCount": 3512},
    }
    created = read(f"{GEMINI}/cachedContents", cache)
    assert (created.cache_name, created.model) == ("cachedContents/c", "gemini-2.5-flash")
    assert (created.input_tokens, created.cache_expires_us) == (3512, 3_600_000_001)
    updated = read(f"{GEMINI}/cachedContents/c", cache, method="PATCH")
    assert (updated.input_tokens, updated.cache_expires_us) == (None, 3_600_000_001)
    assert read(f"{GEMINI}/cachedContents/c", method="DELETE").outcome == "complete"


ERROR = {"type": "error", "error": {"message": "SECRET"}}


@pytest.mark.parametrize(
    ("url", "body", "status", "outcome", "tokens"),
    [
        (ANTHROPIC, ERROR, 529, "rejected", None),
        (ANTHROPIC, sse(ERROR), 200, "rejected", None),
        (ANTHROPIC, sse(start(claude(20, 900)), TEXT, ERROR), 200, "incomplete", 920),
        (ANTHROPIC, sse(start(claude(20, 900)), TEXT), 200, "incomplete", 920),
        (ANTHROPIC, sse(start(claude(0)), TEXT), 200, "incomplete", None),
        (CHAT, ERROR, 200, "rejected", None),
        (CHAT, sse(CHUNK, ERROR, "[DONE]"), 200, "incomplete", None),
        (CHAT, b"<html>SECRET</html>", 200, "incomplete", None),
        (
            RESPONSES,
            sse({"type": "response.failed", "response": {"id": "r", **ERROR}}),
            200,
            "incomplete",
            None,
        ),
        (
            f"{BEDROCK}/converse-stream",
            aws_frame("throttled", ERROR, ":exception-type"),
            200,
            "rejected",
            None,
        ),
    ],
)
def test_failures(url, body, status, outcome, tokens):
    call = read(url, body, status=status)
    assert (call.outcome, call.input_tokens) == (outcome, tokens)
    assert "SECRET" not in repr(call)


@pytest.mark.parametrize("bad", [-1, 1.5, True, 1 << 40, "many", [1], float("nan")])
def test_absurd_values_are_unknown(bad):
    call = read(CHAT, {"id": "x" * 300, "model": "a\nb", "usage": {"prompt_tokens": bad}})
    assert (call.input_tokens, call.response_id, call.model, call.outcome) == (None, None, None, "complete")

"""A span without ids gets the ones that the first release gave it, so a second import adds nothing."""

import json

from otel_cache.hash_key import HashKey
from otel_cache.spans.convert import SpanRecord, span_to_call
from tests.support.next_version import NextVersion

CONVERT = """
from otel_cache.hash_key import HashKey
from otel_cache.spans.convert import SpanRecord, span_to_call

plain = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-5", "gen_ai.usage.input_tokens": 2000}
with_prompt = plain | {"gen_ai.input.messages": '[{"role":"user","content":"Hello at 10:30."}]'}
start_ns, resource = 1_797_206_400 * 10**9, {"service.name": "shop"}
for attributes in (plain, with_prompt):
    span = SpanRecord("", "", "", "chat", "", start_ns, start_ns + 10**9, attributes, resource)
    print(span_to_call(span, HashKey.from_text("key")).trace_id)
"""


def test_new_fields_change_no_id(tmp_path):
    ids = NextVersion(tmp_path).python("-c", CONVERT).stdout.split()
    assert ids == ["b25d77511f4bb74a09ef0d6008af10c4", "7dbecfb048c9f690b8cf9f21fd97de3f"]


def test_a_request_with_a_tool_call_keeps_its_id():
    """The id covers the fingerprint, so a change to its hashes or places would count such spans twice."""
    tool_call = {"id": "c1", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    messages = [
        {"role": "user", "content": "Hello at 10:30."},
        {"role": "assistant", "content": None, "tool_calls": [tool_call]},
        {"role": "tool", "tool_call_id": "c1", "content": "x"},
    ]
    attributes = {
        "openinference.span.kind": "LLM",
        "llm.model_name": "gpt-5",
        "llm.token_count.prompt": 2000,
        "input.value": json.dumps({"model": "gpt-5", "messages": messages}),
    }
    start_ns, scope = 1_797_206_400 * 10**9, "openinference.instrumentation.openai"
    span = SpanRecord(
        "", "", "", "chat", scope, start_ns, start_ns + 10**9, attributes, {"service.name": "shop"}
    )
    assert span_to_call(span, HashKey.from_text("key")).trace_id == "bc5954e50cbfe65a91a0a896b286715f"

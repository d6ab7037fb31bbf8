"""A cacheable request in each format, and the real SDKs set up for the loopback provider."""

from tests.support.loopback import MANUAL

CLAUDE = "claude-sonnet-4-6"
BEDROCK_CLAUDE = "global.anthropic.claude-sonnet-4-6"
GPT = "gpt-5.6-terra"
QUESTION = [{"role": "user", "content": "What is the answer?"}]

MESSAGES = {
    "model": CLAUDE,
    "max_tokens": 50,
    "system": [{"type": "text", "text": MANUAL, "cache_control": {"type": "ephemeral", "ttl": "1h"}}],
    "messages": QUESTION,
}
CHAT = {"model": GPT, "messages": [{"role": "system", "content": MANUAL}, *QUESTION]}
CHAT_STREAM = CHAT | {"stream": True, "stream_options": {"include_usage": True}}
RESPONSES = {"model": GPT, "instructions": MANUAL, "input": QUESTION}
CONVERSE = {
    "modelId": BEDROCK_CLAUDE,
    "system": [{"text": MANUAL}, {"cachePoint": {"type": "default"}}],
    "messages": [{"role": "user", "content": [{"text": "What is the answer?"}]}],
}
INVOKE = {"anthropic_version": "bedrock-2023-05-31"} | {k: v for k, v in MESSAGES.items() if k != "model"}
GEMINI = {"model": "gemini-2.5-flash", "contents": "What is it?", "config": {"system_instruction": MANUAL}}


def bedrock_options(url):
    return {"service_name": "bedrock-runtime", "region_name": "us-east-1", "endpoint_url": url}


def truth(answer):
    usage = answer.usage
    return usage.input_tokens, usage.read_tokens, usage.write_tokens


def counts(call):
    """Providers that never bill a write do not report one."""
    return call.input_tokens, call.cache_read_tokens, call.cache_write_tokens or 0

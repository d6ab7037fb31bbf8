"""Valid inputs for each parser to start from. A first byte, where there is one, picks the format."""

import json

from tests.support import loopback_requests as asks
from tests.support.loopback import MANUAL, Loopback
from tests.support.otlp import CAPTURES, as_protobuf, capture_lines

_BEDROCK = f"https://bedrock-runtime.us-east-1.amazonaws.com/model/{asks.BEDROCK_CLAUDE}"
_GOOGLE = "https://generativelanguage.googleapis.com/v1beta"
_SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
_IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "iVBORw0K"}}
_MESSAGES = asks.MESSAGES | {
    "tools": [{"name": "find", "input_schema": _SCHEMA}, {"name": "add", "input_schema": _SCHEMA}],
    "messages": [
        {"role": "user", "content": [{"type": "text", "text": "It is 2027-01-02 10:00."}, _IMAGE]},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "t1", "name": "find", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t1", "content": "Lima"}]},
    ],
}
_GEMINI = {
    "systemInstruction": {"parts": [{"text": MANUAL}]},
    "tools": [{"functionDeclarations": [{"name": "find", "parameters": _SCHEMA}]}],
    "contents": [{"role": "user", "parts": [{"text": "Why?"}]}],
}
_CHAT_TOOLS = {"tools": [{"type": "function", "function": {"name": "find", "parameters": _SCHEMA}}]}
_STREAM = {"stream": True}
_SERVED = [
    ("https://api.anthropic.com/v1/messages", _MESSAGES),
    ("https://api.anthropic.com/v1/messages", asks.MESSAGES | _STREAM),
    ("https://api.openai.com/v1/chat/completions", asks.CHAT | _CHAT_TOOLS),
    ("https://api.openai.com/v1/chat/completions", asks.CHAT_STREAM),
    ("https://api.openai.com/v1/responses", asks.RESPONSES),
    ("https://api.openai.com/v1/responses", asks.RESPONSES | _STREAM),
    (f"{_BEDROCK}/converse", asks.CONVERSE),
    (f"{_BEDROCK}/converse-stream", asks.CONVERSE),
    (f"{_BEDROCK}/invoke", asks.INVOKE),
    (f"{_BEDROCK}/invoke-with-response-stream", asks.INVOKE),
    (f"{_GOOGLE}/models/gemini-2.5-flash:generateContent", _GEMINI),
    (f"{_GOOGLE}/models/gemini-2.5-flash:streamGenerateContent", _GEMINI),
]
_WRITTEN = [
    (
        f"{_GOOGLE}/cachedContents",
        _GEMINI | {"model": "models/gemini-2.5-flash", "ttl": "300s"},
        {
            "name": "cachedContents/a",
            "expireTime": "2027-01-02T10:00:00Z",
            "usageMetadata": {"totalTokenCount": 5000},
        },
    ),
    (
        f"{_GOOGLE}/interactions",
        {"model": "gemini-2.5-flash", "input": "Why?", "system_instruction": "Be kind."},
        {"id": "i", "status": "completed", "usage": {"total_input_tokens": 9, "total_cached_tokens": 4}},
    ),
]
# Only ever matched, never contacted.
URLS = [url for url, *_ in (*_SERVED, *_WRITTEN)]


def _exchanges():
    with Loopback() as provider:
        for url, request in _SERVED:
            _, chunks = provider.answer(url, request)
            yield url, json.dumps(request).replace(MANUAL, MANUAL[:200]).encode(), b"".join(chunks)
    for url, request, response in _WRITTEN:
        yield url, json.dumps(request).replace(MANUAL, MANUAL[:200]).encode(), json.dumps(response).encode()


def requests():
    return [bytes([number]) + request for number, (_, request, _) in enumerate(_exchanges())]


def responses():
    return [bytes([number]) + response for number, (_, _, response) in enumerate(_exchanges())]


def exchange_logs():
    facts = {"time": "2027-01-02T10:00:00Z", "service": "shop", "status": 200, "duration_ms": 5}
    return [
        json.dumps(facts | {"url": url, "request": json.loads(request), "response": answer}).encode()
        for url, request, response in _exchanges()
        for answer in [json.loads(response) if response[:1] == b"{" else response.decode("latin-1")]
    ]


def usage_tables():
    usage = {"prompt_tokens": 2000, "prompt_tokens_details": {"cached_tokens": 1900}}
    return [
        b"time,model,input_tokens,cache_read_tokens,cache_write_tokens\n2027-01-13T15:04:05Z,m,2000,1900,80\n",
        b'Usage\r\n\r\nTime;Input Tokens;Cache-Read Tokens\r\n13.01.2027 15:04;"2.000";1.900\r\nTotal;2\r\n',
        b"date\ttime\tuncached\tcache_read\tcache_write\n1/13/2027\t3:04:05 PM\t20\t1,900\t80\n",
        json.dumps({"time": 1799852645, "model": "m", "input": 20, "cacheRead": 9, "cacheWrite": 8}).encode(),
        json.dumps({"created": 1799852645, "service": "shop", "id": "a", "usage": usage}).encode(),
    ]


def otlp_json():
    """One span a request, so that a mutation is likely to land in an attribute that is read."""
    found = {}
    for path in sorted(CAPTURES.glob("*.jsonl.gz")):
        for line in capture_lines(path.name.removesuffix(".jsonl.gz")):
            for resource in json.loads(line).get("resourceSpans", []):
                for scope in resource["scopeSpans"]:
                    for span in scope["spans"]:
                        single = {"resourceSpans": [{"scopeSpans": [scope | {"spans": [span]}]}]}
                        text = json.dumps(single).encode()
                        if len(text) < 16_000 and b"token" in text:
                            found[path.name, span["name"]] = text
    return list(found.values())


def otlp_protobuf():
    return [as_protobuf(body) for body in otlp_json()]

"""The httpx hook passes on only some of a response's headers, and must miss none that bears on a call."""

import httpx
import httpx2
import pytest

from tests.support.loopback_requests import MESSAGES

INVOKE = "/model/meta.llama3/invoke"
USAGE = {"input_tokens": 5, "cache_creation_input_tokens": 90}


@pytest.mark.parametrize("client", [httpx, httpx2])
@pytest.mark.parametrize(
    ("path", "header", "value", "field", "expected"),
    [
        ("/v1/messages", "Anthropic-Workspace-Id", "wrkspc_1", "workspace", "wrkspc_1"),
        ("/v1/messages", "X-Inference-Provider", "together", "upstream", "together"),
        ("/v1/messages", "X-LiteLLM-Model-Name", "claude-sonnet-5", "model", "claude-sonnet-5"),
        ("/v1/messages", "Msh-Usage-Cache-Write-Tokens-1h", "60", "cache_write_long_tokens", 60),
        (INVOKE, "X-Amzn-Bedrock-Service-Tier", "flex", "service_tier", "flex"),
        (INVOKE, "X-Amzn-Bedrock-Input-Token-Count", "70", "input_tokens", 70),
    ],
)
def test_a_header_reaches_the_call(client, path, header, value, field, expected, traced):
    body = {"generation": "Hi"} if path == INVOKE else {"type": "message", "usage": USAGE}
    transport = client.MockTransport(lambda _: client.Response(200, headers={header: value}, json=body))
    client.Client(transport=transport).post(f"http://127.0.0.1{path}", json=MESSAGES)
    assert getattr(traced.call, field) == expected

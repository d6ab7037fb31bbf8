"""What a request's headers tell of who sent it: the account, and the client."""

import re
from collections.abc import Mapping
from functools import lru_cache

from otel_cache.hash_key import HashKey

# A gateway's own key travels in `authorization`, beside the provider's in one of the others.
_CREDENTIAL_HEADERS = ("x-api-key", "api-key", "x-goog-api-key", "authorization")
# No other header of a request is read.
REQUEST_HEADERS = frozenset((*_CREDENTIAL_HEADERS, "user-agent", "anthropic-beta"))
_KEY_IN_QUERY = re.compile(r"(?:^|&)key=([^&#]+)").search
# The rest of a SigV4 header differs on every request.
_ACCESS_KEY_ID = re.compile(r"AWS4-\S+ Credential=([^/]+)").match
# Tells one team's few keys apart, and is too short to single out a key.
_ACCOUNT_MASK = (1 << 32) - 1
_MAX_ACCOUNTS = 256
# By Python's own hash of the credential, so that none is kept.
_accounts: dict[int, str] = {}

# What each client writes in `user-agent`. One that is built on another stands ahead of it.
_USER_AGENTS = {
    "claude_code": r"^claude-(?:cli|code)/",
    "codex": r"^codex[_ -]",
    "gemini_cli": r"^GeminiCLI",
    "opencode": r"^opencode/",
    "vercel_ai": r"\bai-sdk/",
    "dspy": r"\bDSPy/",
    "langchain": r"\blangchain[_-](?:anthropic|openai|aws|google)",
    "llama_index": r"\bllama[_-]index",
    "pydantic_ai": r"\bpydantic-ai/",
    "strands": r"\bstrands-agents",
    "litellm": r"\blitellm/",
}


def account_of(url: str, headers: Mapping[str, str], key: HashKey) -> str | None:
    """A keyed hash of the credential."""
    for header in _CREDENTIAL_HEADERS:
        if credential := headers.get(header, ""):
            break
    else:
        credential = found[1] if (found := _KEY_IN_QUERY(url.partition("?")[2])) else ""
    known_as = hash((credential, key.secret))
    if account := _accounts.get(known_as):
        return account
    if found := _ACCESS_KEY_ID(credential):
        credential = found[1]
    # The scheme goes, so that a key is the same in whichever header it travels.
    secret = credential.strip().rpartition(" ")[2].encode(errors="replace")
    if not secret:
        return None
    if len(_accounts) >= _MAX_ACCOUNTS:
        _accounts.clear()
    _accounts[known_as] = account = f"{key.hash(b'account ' + secret) & _ACCOUNT_MASK:08x}"
    return account


@lru_cache(maxsize=64)
def client_of(user_agent: str) -> str | None:
    return next((client for client, sign in _USER_AGENTS.items() if re.search(sign, user_agent)), None)

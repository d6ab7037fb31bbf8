"""The one row type. Every source of calls ends here, and its fields are the store's columns."""

from msgspec import Struct

from otel_cache.fingerprint import Fingerprint

# The coding agents, as `client` names them.
AGENTS = ("claude_code", "codex", "gemini_cli")


class Call(Struct, kw_only=True, gc=False):
    """One description of one request to a provider. Unknown is None, never zero.

    Several spans can describe the same call; the store merges them.
    """

    # Lower-case hex. A source without ids derives them, so that importing twice changes nothing.
    trace_id: str = ""
    span_id: str = ""
    parent_span_id: str | None = None
    # What produced this row: "otel_cache", "exchange_log", "usage_table" or a dialect's name.
    source: str = "otel_cache"
    # Of the copies of a call, the one nearest the wire wins: 0 is the wire itself, and `run`'s copy is -1.
    distance: int = 0
    # The chance that this call was recorded: 1 for a complete source.
    sample_rate: float | None = None

    service: str | None = None
    route: str | None = None
    version: str | None = None
    call_site: str | None = None

    start_us: int = 0
    duration_us: int | None = None
    ttft_us: int | None = None
    # "complete", "incomplete" (closed early or cut off) or "rejected" (the provider did not accept it).
    outcome: str = "complete"
    streamed: bool | None = None

    # "inference"; "poll" for a later look at a background response; or "cache_create", "cache_update"
    # and "cache_delete" for Gemini's explicit caches.
    operation: str = "inference"
    # The wire format: "anthropic.messages", "openai.chat", "openai.responses", "bedrock.converse",
    # "bedrock.invoke", "gemini.generate" or "gemini.interactions".
    api: str | None = None
    # As the GenAI conventions spell it: "anthropic", "openai", "aws.bedrock", "gcp.vertex_ai" and so on.
    provider: str | None = None
    host: str | None = None
    region: str | None = None
    # The provider's own cache boundary (workspace, organisation or project), where it names one.
    workspace: str | None = None
    request_model: str | None = None
    # The response's model, else the request's.
    model: str | None = None
    response_id: str | None = None
    previous_response_id: str | None = None
    service_tier: str | None = None
    speed: str | None = None
    inference_geo: str | None = None

    # All billed input, reads and writes included.
    input_tokens: int | None = None
    # The prompt's own length, set only where extra server-side passes make it differ from the bill.
    prompt_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    # The part of the write made at the provider's longer TTL (1 hour, 12 hours).
    cache_write_long_tokens: int | None = None
    output_tokens: int | None = None
    # The counts add up several passes over the prompt, so they reveal no position in it.
    multi_pass: bool = False
    # The reported parts exceed their total, or overlap.
    contradictory: bool = False
    # The provider's own account of a miss, such as "system_changed".
    miss_reason: str | None = None

    # Gemini's explicit caches: the object that was used or managed, and when it lapses.
    cache_name: str | None = None
    cache_expires_us: int | None = None

    fingerprint: Fingerprint | None = None
    # Attributes were dropped or cut short on the way here.
    truncated: bool = False

    # The provider behind a gateway that answered, where the reply names it.
    upstream: str | None = None
    # A short keyed hash of the credential, which tells keys in rotation apart.
    account: str | None = None
    # The framework or program that made the call, such as "langchain" or "claude_code".
    client: str | None = None

    # The parts of the input, and of the read, that are audio.
    audio_tokens: int | None = None
    audio_read_tokens: int | None = None
    # The row is a sum of calls, as in a usage report, and of so many where that says.
    is_sum: bool = False
    summed_calls: int | None = None

    # The id of the hash key, where the row's ids are a keyed hash of an imported line.
    id_key: str | None = None
    # The imported file has other response ids too, so its server does not give one to every response.
    response_ids_vary: bool = False
    # A hash of a sum's period and groups, which a later export of that sum shares.
    sum_key: str | None = None

    # What tells coding agents' calls apart where their counts are equal: the provider's id of the request,
    # and a hash of the agent's random id of the session.
    request_id: str | None = None
    session_hash: str | None = None
    # Set by the store: a service that one of the call's descriptions named, and that lost to `service`.
    other_service: str | None = None


def default_service(call: Call) -> str | None:
    """What a coding agent calls its service where nobody has named one."""
    return call.client.replace("_", "-") if call.client in AGENTS else None

"""A call as the GenAI semantic conventions describe it."""

from otel_cache import attributes as names
from otel_cache.attributes import Value
from otel_cache.call import Call


def _operation(call: Call) -> str:
    if call.operation != "inference":
        return call.operation
    return "generate_content" if call.api and call.api.startswith("gemini") else "chat"


def span_name(call: Call) -> str:
    return f"{_operation(call)} {call.request_model}" if call.request_model else _operation(call)


def request_attributes(call: Call) -> dict[str, Value]:
    found: dict[str, Value] = {
        names.OPERATION_NAME: _operation(call),
        # Required by the conventions. Behind a gateway, the format's owner is the best that is known.
        names.PROVIDER_NAME: call.provider or (call.api or "").partition(".")[0],
    }
    if call.request_model is not None:
        found[names.REQUEST_MODEL] = call.request_model
    if call.host is not None:
        found[names.SERVER_ADDRESS] = call.host
    return found


def response_attributes(call: Call, error_type: str | None, *, with_usage: bool) -> dict[str, Value]:
    """`with_usage` is false where another span already gives the backend this call's counts."""
    found: dict[str, Value | None] = {
        names.RESPONSE_MODEL: call.model if call.outcome != "rejected" else None,
        names.RESPONSE_ID: call.response_id,
        names.TIME_TO_FIRST_CHUNK: call.ttft_us and call.ttft_us / 1e6,
        names.ERROR_TYPE: error_type,
    }
    if with_usage and call.operation == "inference":
        found[names.INPUT_TOKENS] = call.input_tokens
        found[names.CACHE_READ_TOKENS] = call.cache_read_tokens
        found[names.CACHE_WRITE_TOKENS] = call.cache_write_tokens
        found[names.OUTPUT_TOKENS] = call.output_tokens
    return {name: value for name, value in found.items() if value is not None}

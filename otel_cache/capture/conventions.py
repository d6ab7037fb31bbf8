"""A call as the GenAI semantic conventions describe it."""

from otel_cache import attributes as names
from otel_cache.attributes import Value
from otel_cache.call import Call

_INFERENCE = {"gemini.generate": "generate_content", "gemini.interactions": "generate_content"}


def span_name(request: dict[str, Value]) -> str:
    """From the `request_attributes`."""
    operation, model = request[names.OPERATION_NAME], request.get(names.REQUEST_MODEL)
    return f"{operation} {model}" if model else str(operation)


def request_attributes(call: Call) -> dict[str, Value]:
    api, operation = call.api or "", call.operation
    found: dict[str, Value] = {
        names.OPERATION_NAME: _INFERENCE.get(api, "chat") if operation == "inference" else operation,
        # Required by the conventions. Behind a gateway, the format's owner is the best that is known.
        names.PROVIDER_NAME: call.provider or api.partition(".")[0],
    }
    if call.request_model is not None:
        found[names.REQUEST_MODEL] = call.request_model
    if call.host is not None:
        found[names.SERVER_ADDRESS] = call.host
    return found


def response_attributes(call: Call, error_type: str | None, *, with_usage: bool) -> dict[str, Value]:
    """`with_usage` is false where another span already gives the backend this call's counts."""
    found: dict[str, Value] = {}
    if call.model is not None and call.outcome != "rejected":
        found[names.RESPONSE_MODEL] = call.model
    if call.response_id is not None:
        found[names.RESPONSE_ID] = call.response_id
    if call.ttft_us is not None:
        found[names.TIME_TO_FIRST_CHUNK] = call.ttft_us / 1e6
    if error_type is not None:
        found[names.ERROR_TYPE] = error_type
    if with_usage and call.operation == "inference":
        for name, tokens in (
            (names.INPUT_TOKENS, call.input_tokens),
            (names.CACHE_READ_TOKENS, call.cache_read_tokens),
            (names.CACHE_WRITE_TOKENS, call.cache_write_tokens),
            (names.OUTPUT_TOKENS, call.output_tokens),
        ):
            if tokens is not None:
                found[name] = tokens
    return found

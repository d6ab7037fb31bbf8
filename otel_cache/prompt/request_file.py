"""A request body saved to a file: bare, or as one line of an exchange log."""

import json
from pathlib import Path
from typing import Any

from otel_cache.errors import OtelCacheError
from otel_cache.wire.endpoints import recognize

_MAX_BYTES = 128 << 20


def read_request_file(path: Path) -> tuple[str | None, bytes]:
    """The wire format, and the body."""
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise OtelCacheError(f"{path} is larger than the limit of {_MAX_BYTES >> 20} MB for a request.")
        saved = json.loads(path.read_bytes())
        logged = isinstance(saved, dict) and "request" in saved
        body = saved["request"] if logged else saved
        if isinstance(body, str):
            body = json.loads(body)
    except OSError as error:
        raise OtelCacheError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise OtelCacheError(f"{path} is not one JSON value: {error}") from None
    if not isinstance(body, dict):
        raise OtelCacheError(f"{path} holds no request body: that is a JSON object.")
    call = recognize("POST", str(saved.get("url"))) if logged else None
    return call.api if call else _format_of(body), json.dumps(body).encode()


def _format_of(body: dict[str, Any]) -> str:
    if "contents" in body:
        return "gemini.generate"
    if "input" in body:
        return "openai.responses"
    claude_fields = {"system", "anthropic_version", "toolConfig", "inferenceConfig"}
    is_claude = claude_fields & body.keys() or str(body.get("model")).startswith("claude")
    return "anthropic.messages" if is_claude else "openai.chat"

"""Amazon Bedrock's model invocation logs, from S3 or CloudWatch. A record holds both bodies, and no URL."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec

from otel_cache.call import Call
from otel_cache.errors import OtelCacheError
from otel_cache.importers.exchange_log import read_line
from otel_cache.importers.protocol import Item, Note, NotInference, Options
from otel_cache.importers.records import Record, has_fields, identify, moment, nested, read_records
from otel_cache.importers.source import Source
from otel_cache.wire.formats.bedrock import Converse
from otel_cache.wire.values import count, mapping, mappings, name, word

_SCHEMA = "ModelInvocationLog"
# CloudWatch's pages of events, its deliveries to a subscription, and the results of Logs Insights.
_WRAPPERS = ("events", "logEvents", "results")
_SIGNS = (
    ("schemaType",),
    ("message", "ingestionTime"),
    ("message", "logGroup"),
    ("@message",),
    ("field", "value"),
)
_PATHS = {
    "Converse": "converse",
    "ConverseStream": "converse-stream",
    "InvokeModel": "invoke",
    "InvokeModelWithResponseStream": "invoke-with-response-stream",
}
_CACHE_COUNTS = ("cacheReadInputTokenCount", "cacheWriteInputTokenCount")
# Bedrock puts a large body into a file of its own, in a folder beside the log.
_BODY_FOLDER = "data"
_BODY_FILE = re.compile(r"[\w-]+_(?:input|output)\.json(?:\.gz)?").fullmatch
_STATUS_OK, _STATUS_ERROR = 200, 400
_NO_PROMPT = Note(
    "Some records hold no prompt, so they show cost but no exact causes. Turn on Bedrock's logging of text, "
    f"and keep the `{_BODY_FOLDER}` folders of large bodies beside the logs."
)


def claims(source: Source) -> bool:
    if _is_body(source.path):
        return True
    has_sign = any(has_fields(source, names, _WRAPPERS) for names in _SIGNS)
    is_cloudwatch_csv = source.head_text.startswith(b"timestamp,message")
    return (has_sign or is_cloudwatch_csv) and _SCHEMA.encode() in source.head


def read(source: Source, options: Options) -> Iterator[Item]:
    # A body is read with its record. Taken for a table of usage, it would count twice.
    if not _is_body(source.path):
        yield from read_records(source, partial(_read_record, source.path.parent, options), _WRAPPERS)


def _is_body(path: Path) -> bool:
    return path.parent.name == _BODY_FOLDER and bool(_BODY_FILE(path.name))


def _read_record(folder: Path, options: Options, record: Record) -> Iterator[Item]:
    # Logs Insights gives an event as a list of its fields.
    if record.keys() == {"field", "value"}:
        if record["field"] != "@message":
            return
        record = {"@message": record["value"]}
    if isinstance(message := nested(record.get("@message") or record.get("message")), str):
        # Bedrock and CloudWatch test their permissions with a line of plain text.
        if message.startswith("{"):
            raise ValueError("the event's message is not valid JSON")
        yield NotInference()
        return
    record = mapping(message) or record
    model, request_id = name(record.get("modelId")), name(record.get("requestId"))
    if not (model and request_id):
        raise ValueError("no `modelId` and `requestId`")
    # In a CSV file each is JSON in a cell.
    sent, received, labels = (
        mapping(nested(record.get(it))) for it in ("input", "output", "requestMetadata")
    )
    counts = {field: sent.get(field) for field in ("inputTokenCount", *_CACHE_COUNTS)}
    counts["outputTokenCount"] = received.get("outputTokenCount")
    path = _PATHS.get(str(record.get("operation")), "invoke" if counts["outputTokenCount"] else None)
    if path is None:
        yield NotInference()
        return
    region = word(record.get("region"))
    origin = f"https://bedrock-runtime.{region}.amazonaws.com" if region else ""
    response, has_failed = _body(received, "output", folder), bool(record.get("errorCode"))
    exchange = {
        "time": moment(record, "timestamp") / 1e6,
        "duration_ms": _latency_ms(response),
        "url": f"{origin}/model/{quote(model, safe='')}/{path}",
        "request": _body(sent, "input", folder),
        "status": _STATUS_ERROR if has_failed and not count(counts["inputTokenCount"]) else _STATUS_OK,
        "response": response or {"usage": counts},
        **{label: name(labels.get(label)) for label in ("service", "route", "version")},
    }
    call = read_line(msgspec.json.encode(exchange), options.key, options.service)
    if call is None:
        yield NotInference()
        return
    if call.outcome != "rejected":
        _complete_counts(call, counts, has_response=bool(response))
        call.outcome = "incomplete" if has_failed else "complete"
        if exchange["request"] is None:
            yield _NO_PROMPT
    identify(call, request_id)
    yield call


def _complete_counts(call: Call, counts: Record, *, has_response: bool) -> None:
    """The body's usage wins, as it splits writes by TTL. A stream's may be logged without cache counts."""
    logged = [count(counts[field]) for field in _CACHE_COUNTS]
    has_usage = has_response and call.input_tokens is not None
    if not has_usage or (any(logged) and not (call.cache_read_tokens or call.cache_write_tokens)):
        call.cache_write_long_tokens = None
        Converse(call, {}).on_usage(counts)
        if all(number is None for number in logged):
            call.cache_read_tokens = call.cache_write_tokens = call.cache_write_long_tokens = None


def _body(side: Record, prefix: str, folder: Path) -> Any:
    if body := side.get(f"{prefix}BodyJson"):
        return nested(body)
    file_name = str(side.get(f"{prefix}BodyS3Path")).rpartition("/")[2]
    if not _BODY_FILE(file_name):
        return None
    for path in (folder / _BODY_FOLDER / it for it in (file_name, file_name.removesuffix(".gz"))):
        try:
            return Source(str(path)).read_json()
        except OtelCacheError:
            continue
    return None


def _latency_ms(response: Any) -> int | None:
    last = mapping(response) or next(reversed(mappings(response)), {})
    metrics = mapping(last.get("metrics") or last.get("amazon-bedrock-invocationMetrics"))
    return count(metrics.get("latencyMs", metrics.get("invocationLatency")))

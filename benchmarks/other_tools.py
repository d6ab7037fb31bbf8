"""What other tools save. Each function turns an exchange log of calls to Claude into one tool's records."""

import csv
from datetime import UTC, datetime
from functools import partial

import msgspec

_HOUR_S, _WORKSPACES = 3600, 50
_FIRST_HOUR_S = datetime(2026, 9, 1, tzinfo=UTC).timestamp()


def rfc3339(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _text(value):
    return msgspec.json.encode(value).decode()


def _end_s(line):
    return line["time"] + line["duration_ms"] / 1000


def _counts(line):
    """Uncached, read, written and output tokens."""
    usage = line["response"]["usage"]
    names = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
    return [usage[name] for name in names]


def _chat_messages(line):
    return [{"role": "system", "content": line["request"]["system"]}, *line["request"]["messages"]]


def har(lines):
    def entry(line):
        headers = [{"name": "x-api-key", "value": "key"}, {"name": "cookie", "value": "a=b"}]
        sent, received = ({"text": _text(line[side])} for side in ("request", "response"))
        return {
            "startedDateTime": rfc3339(line["time"]),
            "time": line["duration_ms"],
            "request": {"method": "POST", "url": line["url"], "headers": headers, "postData": sent},
            "response": {"status": 200, "headers": [], "content": received},
        }

    yield {"log": {"version": "1.2", "entries": list(map(entry, lines))}}


def bedrock_log(lines):
    for line in lines:
        uncached, read, written, output = _counts(line)
        yield {
            "schemaType": "ModelInvocationLog",
            "timestamp": rfc3339(int(line["time"])),
            "region": "us-east-1",
            "requestId": line["response"]["id"],
            "operation": "InvokeModel",
            "modelId": f"us.anthropic.{line['request']['model']}",
            "requestMetadata": {"service": line["service"]},
            "input": {
                "inputBodyJson": line["request"],
                "inputTokenCount": uncached,
                "cacheReadInputTokenCount": read,
                "cacheWriteInputTokenCount": written,
            },
            "output": {"outputBodyJson": line["response"], "outputTokenCount": output},
        }


def litellm_log(lines):
    for line in lines:
        uncached, read, written, output = _counts(line)
        totals = {"prompt_tokens": uncached + read + written, "completion_tokens": output}
        details = {"prompt_tokens_details": {"cached_tokens": read, "cache_write_tokens": written}}
        yield totals | {
            "id": line["response"]["id"],
            "call_type": "acompletion",
            "status": "success",
            "custom_llm_provider": "anthropic",
            "api_base": line["url"],
            "model": line["request"]["model"],
            "startTime": line["time"],
            "endTime": _end_s(line),
            "response_cost": 0.01,
            "metadata": {"user_api_key_team_alias": line["service"], "usage_object": totals | details},
            "messages": _chat_messages(line),
            "model_parameters": {"tools": line["request"].get("tools")},
        }


def litellm_spend_log(lines):
    """The rows of its table, with `store_prompts_in_spend_logs`."""
    for record in litellm_log(lines):
        request = {"messages": record.pop("messages"), **record.pop("model_parameters")}
        own = {"request_id": record.pop("id"), "spend": record.pop("response_cost")}
        times = {name: rfc3339(record[name]) for name in ("startTime", "endTime")}
        yield record | own | times | {"proxy_server_request": request}


def langfuse_export(lines):
    buckets = ("input", "input_cache_read", "input_cache_creation", "output")
    for line in lines:
        yield {
            "id": line["response"]["id"],
            "traceId": line["response"]["id"],
            "type": "GENERATION",
            "name": line["service"],
            "startTime": rfc3339(line["time"]),
            "endTime": rfc3339(_end_s(line)),
            "model": line["request"]["model"],
            "input": _text({"messages": _chat_messages(line), "tools": line["request"].get("tools")}),
            "usageDetails": dict(zip(buckets, _counts(line), strict=True)) | {"total": sum(_counts(line))},
            "metadata": {"ls_provider": "anthropic"},
        }


def usage_report(lines):
    """Anthropic's, a page for each hour. Each line stands for the sum of one workspace."""
    results = []
    for number, line in enumerate(lines):
        hour, workspace = divmod(number, _WORKSPACES)
        if not workspace:
            results.append([])
        uncached, read, written, output = _counts(line)
        results[hour].append(
            {
                "model": line["request"]["model"],
                "workspace_id": f"wrkspc_{workspace}",
                "uncached_input_tokens": uncached,
                "cache_read_input_tokens": read,
                "cache_creation": {"ephemeral_5m_input_tokens": written, "ephemeral_1h_input_tokens": 0},
                "output_tokens": output,
            }
        )
    for hour, of_hour in enumerate(results):
        start_s = _FIRST_HOUR_S + hour * _HOUR_S
        bucket = {"starting_at": rfc3339(start_s), "ending_at": rfc3339(start_s + _HOUR_S)}
        yield {"data": [bucket | {"results": of_hour}], "has_more": False}


def _as_lines(records_of, lines, file):
    file.writelines(f"{_text(record)}\n" for record in records_of(lines))


def _as_array(records_of, lines, file):
    file.write(_text(list(records_of(lines))))


def _as_csv(records_of, lines, file):
    table = csv.writer(file)
    for number, record in enumerate(records_of(lines)):
        if not number:
            table.writerow(record)
        table.writerow(cell if isinstance(cell, str) else _text(cell) for cell in record.values())


# Each with the kind that `import` takes it for, and the function that writes a log's lines to a file.
FILES = {
    "HAR": ("har", partial(_as_lines, har)),
    "Bedrock logs": ("bedrock-log", partial(_as_lines, bedrock_log)),
    "LiteLLM payloads": ("litellm-log", partial(_as_lines, litellm_log)),
    "LiteLLM spend logs, as CSV": ("litellm-log", partial(_as_csv, litellm_spend_log)),
    "Langfuse, as lines": ("langfuse-export", partial(_as_lines, langfuse_export)),
    "Langfuse, as an array": ("langfuse-export", partial(_as_array, langfuse_export)),
    "usage report": ("usage-report", partial(_as_lines, usage_report)),
}

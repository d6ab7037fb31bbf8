"""Turns a whole response into the stream that its provider would send."""

import json

from tests.support.responses import aws_chunks, aws_frame


def sse(event, *, named=True):
    head = f"event: {event['type']}\n" if named else ""
    return f"{head}data: {json.dumps(event)}\n\n".encode()


def _words(text):
    return [word + " " for word in text.split()]


def _message_events(whole):
    opening = whole | {"content": [], "stop_reason": None, "usage": whole["usage"] | {"output_tokens": 1}}
    return [
        {"type": "message_start", "message": opening},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *(
            {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": word}}
            for word in _words(whole["content"][0]["text"])
        ),
        {"type": "content_block_stop", "index": 0},
        {
            "type": "message_delta",
            "delta": {"stop_reason": "end_turn", "stop_sequence": None},
            "usage": {"output_tokens": whole["usage"]["output_tokens"]},
        },
        {"type": "message_stop"},
    ]


def messages_stream(whole, request):
    return [sse(event) for event in _message_events(whole)]


def invoke_stream(whole, request):
    return [aws_chunks(event) for event in _message_events(whole)]


def converse_stream(whole, request):
    text = whole["output"]["message"]["content"][0]["text"]
    return [
        aws_frame("messageStart", {"role": "assistant"}),
        *(
            aws_frame("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": w}})
            for w in _words(text)
        ),
        aws_frame("contentBlockStop", {"contentBlockIndex": 0}),
        aws_frame("messageStop", {"stopReason": "end_turn"}),
        aws_frame("metadata", {"usage": whole["usage"], "metrics": whole["metrics"]}),
    ]


def chat_stream(whole, request):
    head = {"id": whole["id"], "object": "chat.completion.chunk", "created": 0, "model": whole["model"]}
    words = _words(whole["choices"][0]["message"]["content"])
    choices = [{"index": 0, "delta": {"role": "assistant", "content": word}} for word in words]
    choices.append({"index": 0, "delta": {}, "finish_reason": "stop"})
    events = [head | {"choices": [choice]} for choice in choices]
    if request.get("stream_options", {}).get("include_usage"):
        events.append(head | {"choices": [], "usage": whole["usage"]})
    return [*(sse(event, named=False) for event in events), b"data: [DONE]\n\n"]


def responses_stream(whole, request):
    item = whole["output"][0]
    place = {"item_id": item["id"], "output_index": 0, "content_index": 0}
    events = [
        {
            "type": "response.created",
            "response": whole | {"status": "in_progress", "output": [], "usage": None},
        },
        {"type": "response.output_item.added", "output_index": 0, "item": item | {"content": []}},
        {"type": "response.content_part.added", **place, "part": item["content"][0] | {"text": ""}},
        *(
            {"type": "response.output_text.delta", **place, "delta": word, "logprobs": []}
            for word in _words(item["content"][0]["text"])
        ),
        {"type": "response.completed", "response": whole},
    ]
    return [sse(event | {"sequence_number": number}) for number, event in enumerate(events)]


def gemini_whole(answer, model, text):
    counts = {
        "promptTokenCount": answer.usage.input_tokens,
        "candidatesTokenCount": answer.usage.output_tokens,
    }
    if answer.usage.read_tokens:
        counts["cachedContentTokenCount"] = answer.usage.read_tokens
    candidate = {"content": {"role": "model", "parts": [{"text": text}]}, "finishReason": "STOP"}
    return {
        "candidates": [candidate],
        "usageMetadata": counts,
        "modelVersion": model,
        "responseId": answer.id,
    }


def gemini_stream(whole, request):
    *words, last = _words(whole["candidates"][0]["content"]["parts"][0]["text"])

    def event(word, **ending):
        return whole | {"candidates": [{"content": {"role": "model", "parts": [{"text": word}]}, **ending}]}

    early = {"usageMetadata": {"promptTokenCount": whole["usageMetadata"]["promptTokenCount"]}}
    events = [*(event(word) | early for word in words), event(last, finishReason="STOP")]
    return [sse(each, named=False) for each in events]

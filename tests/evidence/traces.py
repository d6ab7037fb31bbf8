"""Public traffic traces as exchange logs, and their exact reuse worked out from the traces' own block ids."""

import gzip
import json
from itertools import pairwise
from typing import NamedTuple

from otel_cache.demo.caches import Caches, Request
from otel_cache.demo.prompt import MESSAGES, message, text_block
from otel_cache.demo.rendering import TTL_SECONDS, Block
from otel_cache.demo.workload import Workload

MOONCAKE_BLOCK_TOKENS = 512
WEKA_BLOCK_TOKENS = 64
TOKENS_PER_BYTE = 4
_LETTERS = str.maketrans("0123456789", "ghjkmnpqrs")


class Traced(NamedTuple):
    """One request of a trace. Each block has a name, which stands for its whole prefix, and a token count."""

    start_s: float
    input_tokens: int
    blocks: list[tuple[str, int]]


def _lines(path):
    with gzip.open(path) as lines:
        yield from map(json.loads, lines)


def mooncake(data, name):
    for row in _lines(data / "traces" / "mooncake" / f"{name}_trace.jsonl.gz"):
        total, size = row["input_length"], MOONCAKE_BLOCK_TOKENS
        blocks = [(str(block), min(size, total - at * size)) for at, block in enumerate(row["hash_ids"])]
        yield Traced(row["timestamp"] / 1000, total, blocks)


def weka(data, every=1):
    """Its 64-token blocks are joined into the longest runs that no request enters or leaves midway."""
    conversations = _lines(data / "traces" / "claude-code-weka" / "conversations.jsonl.gz")
    for number, conversation in enumerate(conversations):
        if number % every:
            continue
        rows = [row for row in conversation["requests"] if row["type"] != "subagent"]
        cuts = sorted(
            {cut for row in rows for first, last in row["hash_ranges"] for cut in (first, last + 1)}
        )
        runs = [
            (start, (f"{number}x{start}", (end - start) * WEKA_BLOCK_TOKENS)) for start, end in pairwise(cuts)
        ]
        for row in sorted(rows, key=lambda row: row["t"]):
            blocks = [
                run for first, last in row["hash_ranges"] for start, run in runs if first <= start <= last
            ]
            yield Traced(row["t"], row["in"], blocks)


def exact_share(requests, ttl_s):
    last_used, hit, total = {}, 0, 0
    for request in requests:
        reused = 0
        for name, tokens in request.blocks:
            if request.start_s - last_used.get(name, float("-inf")) > ttl_s:
                break
            reused += tokens
        hit += min(reused, request.input_tokens)
        total += request.input_tokens
        last_used.update((name, request.start_s) for name, _ in request.blocks)
    return hit / total


def _text(name, tokens):
    """Letters only, since digits would be taken for volatile values, and as long as the block's tokens."""
    word = name.translate(_LETTERS) + " "
    return word.ljust(tokens // TOKENS_PER_BYTE, "z")


def _record(service, number, request, messages, read=0, short_write=0, long_write=0):
    usage = {
        "input_tokens": max(0, request.input_tokens - read - short_write - long_write),
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": short_write + long_write,
        "cache_creation": {"ephemeral_5m_input_tokens": short_write, "ephemeral_1h_input_tokens": long_write},
        "output_tokens": 1,
    }
    return {
        "time": Workload.start_s + request.start_s,
        "url": MESSAGES,
        "service": service,
        "ttft_ms": 1,
        "duration_ms": 2,
        "request": {"model": "claude-sonnet-5", "max_tokens": 1, "messages": messages},
        "response": {
            "id": f"msg_{service}_{number}",
            "type": "message",
            "model": "claude-sonnet-5",
            "usage": usage,
        },
    }


def unmarked_log(service, requests):
    """One message a block, and no caching."""
    for number, request in enumerate(requests):
        roles = ("user", "assistant")
        messages = [message(roles[at % 2], _text(*block)) for at, block in enumerate(request.blocks)]
        yield _record(service, number, request, messages)


def _turns(request, turn_ends):
    """A user message ends wherever some request does, and a short reply follows it."""
    messages, blocks = [message("user")], []
    for name, tokens in request.blocks:
        messages[-1]["content"].append(text_block(_text(name, tokens)))
        blocks.append(Block("user", "text", "", tokens, settings=name))
        if name in turn_ends and name != request.blocks[-1][0]:
            messages += [message("assistant", "."), message("user")]
            blocks.append(Block("assistant", "text", ""))
    return messages, blocks


def marked_log(service, requests, ttl):
    """Conversations with their first and last block marked. The sequential model gives the usage."""
    caches = Caches()
    turn_ends = {request.blocks[-1][0] for request in requests if request.blocks}
    for number, request in enumerate(requests):
        messages, blocks = _turns(request, turn_ends)
        for at in (0, -1) if blocks else ():
            messages[at]["content"][at]["cache_control"] = {"type": "ephemeral", "ttl": ttl}
            blocks[at].breakpoint_ttl_s = TTL_SECONDS[ttl]
        asked = Request(service, blocks, request.start_s, request.start_s + 0.001, min_tokens=1024)
        used = caches.claude(asked, merge_tool_runs=True)
        yield _record(service, number, request, messages, used.read, used.short_write, used.long_write)

"""What a request body says about a call: its model, its history and its fingerprint."""

from itertools import accumulate
from typing import Any

import msgspec
from xxhash import xxh3_64_intdigest

from otel_cache.call import Call
from otel_cache.fingerprint import HEAD_END, LONG_TTL, MARKED, Fingerprint, unpack_place
from otel_cache.hash_key import HashKey
from otel_cache.prompt.blocks import encode_sorted
from otel_cache.prompt.digests import NO_HISTORY
from otel_cache.prompt.memo import LongBody, Memo
from otel_cache.prompt.outline import outline_of
from otel_cache.prompt.parse import Prompt, count_system_messages, is_claude, parse_prompt
from otel_cache.prompt.turns import add_turns
from otel_cache.prompt.value_kinds import values_kind
from otel_cache.wire.formats.base import BAD_JSON

# Below this, splitting the body again is as cheap as a bookmark.
LONG_BODY = 16 << 10
# The settings end with the images and the betas, which count as unset when they are false or empty.
_ADDED_SETTINGS = 2


def read_request(call: Call, body: bytes, memo: Memo, betas: str | None = None) -> bool:
    """Fills in the call. False if the body holds no prompt. `betas` is the `anthropic-beta` header."""
    try:
        long_body = LongBody(call.api, body, memo) if len(body) >= LONG_BODY else None
        prompt = long_body.prompt if long_body else parse_prompt(call.api, body)
    except BAD_JSON:
        return False
    if prompt is None:
        return False
    call.request_model = call.request_model or prompt.model
    call.model = call.model or call.request_model
    if call.streamed is None:
        call.streamed = prompt.streamed
    call.speed, call.inference_geo = prompt.speed, prompt.inference_geo
    call.previous_response_id = prompt.previous_response_id
    call.cache_name = call.cache_name or prompt.cache_name
    # A named cache is read as a whole, and nothing after it is cached: there is no prefix to follow.
    if call.operation == "inference" and not prompt.cache_name:
        try:
            for_claude = call.host == "api.anthropic.com" or is_claude(call.request_model)
            call.fingerprint = _fingerprint(
                prompt, memo, call.start_us, for_claude=for_claude, betas=betas, body=long_body
            )
        except BAD_JSON:
            call.fingerprint = None
    return True


def approximate_fingerprint(call: Call, body: dict[str, Any], memo: Memo) -> None:
    """Fingerprints another instrumentation's copy of a prompt, which has usually lost its breakpoints."""
    request = {"tools": body.get("tools"), "instructions": body.get("system"), "input": body.get("messages")}
    try:
        if prompt := parse_prompt("openai.responses", msgspec.json.encode(request)):
            prompt.previous_response_id = call.previous_response_id
            call.fingerprint = _fingerprint(prompt, memo, call.start_us)
    except (TypeError, *BAD_JSON):
        return
    if call.fingerprint is not None:
        call.fingerprint.approximate = True
        if not any(flags & MARKED for flags in call.fingerprint.point_flags):
            _infer_breakpoints(call, call.fingerprint)


def _fingerprint(
    prompt: Prompt,
    memo: Memo,
    start_us: int,
    *,
    for_claude: bool = False,
    betas: str | None = None,
    body: LongBody | None = None,
) -> Fingerprint | None:
    """None for an empty prompt."""
    key = memo.key
    held = prompt.previous_response_id.encode() if prompt.previous_response_id else b""
    conversation = None
    if prompt.conversation:
        conversation = key.hash(b"conversation" + prompt.conversation.encode())
        held = b"conversation %d" % conversation
    bookmark = body.bookmark if body else None
    first_item = bookmark.first_item if bookmark else 0 if held else count_system_messages(prompt)
    head = memo.head(prompt, prompt.messages[:first_item], for_claude=for_claude)
    messages = prompt.messages[first_item:]
    digests = memo.digests(prompt, messages, first_item, opening=not (held or bookmark))
    history = (
        body.history(messages, digests, first_item) if body and not held else NO_HISTORY.extended(digests)
    )
    if not (head.blocks or history.links or held):
        return None

    outline = outline_of(history.shapes, prompt, memo.outlines, head.blocks, first_item, is_held=bool(held))
    prints = add_turns(head, history, outline, held, memo.hashes)
    prints.conversation_hash = conversation
    prints.cache_mode, prints.has_thinking_budget = prompt.cache_mode, prompt.has_thinking_budget
    if prompt.partition:
        prints.partition_hash = key.hash(b"partition" + encode_sorted(prompt.partition))
    settings = prompt.tools_settings + prompt.system_settings + prompt.message_settings
    if betas or prints.image_blocks or settings.count(None) < len(settings):
        prints.tools_settings, prints.system_settings, prints.message_settings = _settings(
            prompt, bool(prints.image_blocks), betas, memo
        )
    if head.times:
        prints.head_values_kind = values_kind(head.times, start_us)
    if history.opening:
        prints.message_values_kind = values_kind(history.opening.times, start_us)
    return prints


def _settings(prompt: Prompt, has_image: bool, betas: str | None, memo: Memo) -> list[int]:
    """A hash for each section, which covers the settings of the sections before it too."""
    beta_set = sorted(set(map(str.strip, betas.split(",")))) if betas else None
    messages = (*prompt.message_settings, prompt.images_in_key and has_image, beta_set)
    sections = prompt.tools_settings, prompt.system_settings, messages
    name = xxh3_64_intdigest(encode_sorted(sections))
    return memo.settings.get(name) or memo.settings.keep(
        name, [_hash_settings(values, memo.key) for values in accumulate(sections)]
    )


def _hash_settings(values: tuple[object, ...], key: HashKey) -> int:
    """A request that sets nothing hashes to zero, in every format."""
    if all(value is None for value in values[:-_ADDED_SETTINGS]) and not any(values[-_ADDED_SETTINGS:]):
        return 0
    return key.hash(b"settings" + encode_sorted(values))


def _infer_breakpoints(call: Call, prints: Fingerprint) -> None:
    """What was cached ends at a breakpoint. So does a read that stops at the end of the head."""
    read, written = call.cache_read_tokens or 0, call.cache_write_tokens or 0
    if not call.input_tokens or not read + written:
        return
    bytes_per_token = prints.point_bytes[-1] / call.input_tokens
    block_ends = [index for index, place in enumerate(prints.point_place) if not unpack_place(place).byte]

    def nearest(tokens: int) -> int:
        return min(block_ends, key=lambda index: abs(prints.point_bytes[index] - tokens * bytes_per_token))

    marked = MARKED | (LONG_TTL if call.cache_write_long_tokens else 0)
    prints.point_flags[nearest(read + written)] |= marked
    if read and prints.point_flags[nearest(read)] & HEAD_END:
        prints.point_flags[nearest(read)] |= marked

"""Puts a request's fingerprint together."""

from xxhash import xxh3_64_intdigest

from otel_cache.fingerprint import Fingerprint
from otel_cache.hash_key import HashKey
from otel_cache.prompt.blocks import encode_sorted
from otel_cache.prompt.bookmarks import UNSETTLED_MESSAGES, LongBody
from otel_cache.prompt.digests import SAMPLES
from otel_cache.prompt.envelope import Envelope
from otel_cache.prompt.head import sketch
from otel_cache.prompt.history import NO_HISTORY
from otel_cache.prompt.layout import count_system_messages
from otel_cache.prompt.memory import Memory, recall_head, recall_messages
from otel_cache.prompt.turns import Turns

_known_settings = Memory[list[int]](256)


def build_fingerprint(
    envelope: Envelope, key: HashKey, direct: bool = False, betas: str = "", body: LongBody | None = None
) -> Fingerprint | None:
    """None for an empty prompt. `direct` says that the request goes to Anthropic's own API."""
    held = envelope.previous_response_id.encode() if envelope.previous_response_id else b""
    conversation = None
    if envelope.conversation:
        conversation = key.hash(b"conversation" + envelope.conversation.encode())
        held = b"conversation %d" % conversation
    bookmark = body.bookmark if body else None
    first_index = bookmark.first_index if bookmark else 0 if held else count_system_messages(envelope)
    head = recall_head(envelope, envelope.messages[:first_index], key, direct)
    messages = envelope.messages[first_index:]
    digests = recall_messages(envelope, messages, opening=not (held or bookmark))
    settled = bookmark.history if bookmark else NO_HISTORY
    settled_count = max(len(digests) - UNSETTLED_MESSAGES, 0) if body and not held else 0
    if settled_count:
        settled = settled.extended(digests[:settled_count], envelope.by_message)
    history = settled.extended(digests[settled_count:], envelope.by_message)

    turns = Turns(history, first_index, head, held, key)
    points = turns.points(envelope, bookmark.points if bookmark and bookmark.head is head else {})
    if not points:
        return None
    if body and settled_count:
        last = settled.ends[-1]
        kept = {number: point for number, point in turns.plain.items() if number <= last}
        body.advance(messages[:settled_count], first_index, settled, head, kept)

    count, previous, masked = len(history.roles), turns.previous_count, history.masked
    message_sample = sketch(masked.samples, key) if masked and masked.samples else 0
    tools_settings, system_settings, message_settings = _settings(envelope, history.has_image, betas, key)
    return Fingerprint(
        key.id,
        False,
        envelope.cache_mode,
        key.hash(b"partition" + encode_sorted(envelope.partition)) if envelope.partition else 0,
        tools_settings,
        system_settings,
        message_settings,
        count,
        previous,
        turns.link(count),
        turns.link(previous) if previous and not held else None,
        conversation,
        history.thinking_blocks[-1],
        history.thinking_blocks[previous],
        head.masked_bytes,
        masked.total_bytes if masked else 0,
        head.masked_sample | message_sample << 4 * SAMPLES,
        head.points[-1][0] if head.points else 0,
        head.points[-1][0] ^ head.points[-1][1] ^ head.order if head.points else 0,
        head.own_points,
        head.tools_bytes,
        *map(list, zip(*points, strict=True)),
    )


def _settings(envelope: Envelope, has_image: bool, betas: str, key: HashKey) -> list[int]:
    """A hash for each level, which covers the levels before it too."""
    beta_set = sorted({name.strip() for name in betas.split(",")}) if betas else None
    last = (*envelope.message_settings, envelope.images_in_key and has_image, beta_set)
    levels = envelope.tools_settings, envelope.system_settings, last
    name = key.id, xxh3_64_intdigest(encode_sorted(levels))
    return _known_settings.get(name) or _known_settings.keep(
        name, [_hash_settings(sum(levels[:depth], ()), key) for depth in (1, 2, 3)]
    )


def _hash_settings(values: tuple[object, ...], key: HashKey) -> int:
    """A request that sets nothing hashes to zero, in every format."""
    if all(value is None for value in values[:-2]) and not any(values[-2:]):
        return 0
    return key.hash(b"settings" + encode_sorted(values))

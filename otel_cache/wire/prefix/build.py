"""Puts a request's fingerprint together."""

from otel_cache.fingerprint import Fingerprint
from otel_cache.hash_key import HashKey
from otel_cache.wire.prefix.blocks import encode_sorted
from otel_cache.wire.prefix.digests import SAMPLES
from otel_cache.wire.prefix.envelope import Envelope
from otel_cache.wire.prefix.head import sketch
from otel_cache.wire.prefix.layout import count_system_messages
from otel_cache.wire.prefix.memory import recall_head, recall_messages
from otel_cache.wire.prefix.turns import Turns


def build_fingerprint(
    envelope: Envelope, key: HashKey, *, direct: bool = False, betas: str = ""
) -> Fingerprint | None:
    """None for an empty prompt. `direct` says that the request goes to Anthropic's own API."""
    history = (envelope.previous_response_id or "").encode()
    conversation = (
        key.hash(b"conversation" + envelope.conversation.encode()) if envelope.conversation else None
    )
    if conversation is not None:
        history = b"conversation %d" % conversation
    system_count = 0 if history else count_system_messages(envelope)
    head = recall_head(envelope, envelope.messages[:system_count], key, direct)
    messages = recall_messages(envelope, envelope.messages[system_count:], opening=not history)
    turns = Turns(envelope, messages, system_count)
    points = turns.points(head, history, key)
    if not points:
        return None

    previous = turns.previous_count
    thinking = [message.thinking_blocks for message in messages]
    images = envelope.images_in_key and any([message.has_image for message in messages])  # noqa: C419
    masked = messages[0].values if messages else None
    message_sample = sketch(masked.samples, key) if masked and masked.samples else 0
    beta_set = sorted({name.strip() for name in betas.split(",")}) if betas else None
    levels = envelope.tools_settings, envelope.system_settings, (*envelope.message_settings, images, beta_set)
    return Fingerprint(
        key.id,
        False,
        envelope.cache_mode,
        key.hash(b"partition" + encode_sorted(envelope.partition)) if envelope.partition else 0,
        _settings(key, levels[:1]),
        _settings(key, levels[:2]),
        _settings(key, levels),
        len(messages),
        previous,
        turns.link(len(messages), key),
        turns.link(previous, key) if previous and not history else None,
        conversation,
        sum(thinking),
        sum(thinking[:previous]),
        head.masked_bytes,
        masked.total_bytes if masked else 0,
        head.masked_sample | message_sample << 4 * SAMPLES,
        head.points[-1][0] if head.points else 0,
        head.points[-1][0] ^ head.points[-1][1] ^ head.order if head.points else 0,
        head.own_points,
        head.tools_bytes,
        *map(list, zip(*points, strict=True)),
    )


def _settings(key: HashKey, levels: tuple[tuple[object, ...], ...]) -> int:
    """A request that sets nothing hashes to zero, in every format."""
    values = sum(levels, ())
    if all(value is None for value in values[:-2]) and not any(values[-2:]):
        return 0
    return key.hash(b"settings" + encode_sorted(values))

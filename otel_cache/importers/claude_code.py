"""Claude Code's transcripts: a tree of lines, in which each block of an answer repeats the answer's usage."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from otel_cache.call import Call
from otel_cache.fingerprint import AUTOMATIC, BEFORE_LAST_BLOCK, BEFORE_LAST_MESSAGE, LAST_BLOCK, Fingerprint
from otel_cache.hash_key import HashKey
from otel_cache.importers.protocol import Item, Options
from otel_cache.importers.sessions import (
    Timestamp,
    calls_of,
    end_call,
    new_call,
    opening_records,
    read_records,
)
from otel_cache.importers.sessions.links import Turn
from otel_cache.importers.source import Source
from otel_cache.prompt.memo import shared_memo
from otel_cache.prompt.request import read_request
from otel_cache.spans.counted import session_hash
from otel_cache.wire.formats.anthropic import Messages
from otel_cache.wire.formats.base import BAD_JSON
from otel_cache.wire.values import mapping, mappings, name

_API = "anthropic.messages"
# Claude Code writes its own notices, such as an error's, as answers of this model.
_NO_MODEL = "<synthetic>"
# Of a message, and of the summaries and snapshots that can fill the start of a file.
_TELLING_FIELDS = (
    {"type", "parentUuid"},
    {"type", "sessionId", "message"},
    {"type", "leafUuid"},
    {"type", "messageId", "snapshot"},
)
_INPUT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_PROMPT_END_FLAGS = AUTOMATIC | LAST_BLOCK | BEFORE_LAST_BLOCK | BEFORE_LAST_MESSAGE


class _Message(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    usage: dict[str, Any] | None = None
    stop_reason: Any = None


class _Attachment(Struct, gc=False):
    """Of the type `model_call`: a call outside the conversation, such as a compaction, on two lines."""

    type: Any = None
    sent: Any = None
    came: Any = None


class _Line(Struct, gc=False, rename="camel"):
    type: str | None = None
    subtype: str | None = None
    timestamp: Timestamp = None
    uuid: str | None = None
    parent_uuid: str | None = None
    logical_parent_uuid: str | None = None
    session_id: Any = None
    is_sidechain: bool | None = None
    agent_id: str | None = None
    version: Any = None
    cwd: Any = None
    message: _Message | str | None = None
    attachment: _Attachment | None = None
    request_id: str | None = None
    # An answer names its `api-request` line, and that its `api-request-shape` line.
    request_ref: str | None = None
    id: Any = None
    shape_hash: str | None = None
    shape: Raw = Raw()
    params: Raw = Raw()
    cache_control: Raw = Raw()


class _Branch(Struct, kw_only=True, gc=False):
    """What leads up to a line."""

    turn: Turn | None = None
    is_compacted: bool = False
    # The time of the newest question or tool result, which the next request follows at once.
    asked: Timestamp = None
    # Of a call outside the conversation, whose answer does not name it.
    model: Any = None


_LINE = msgspec.json.Decoder(_Line)
_FIELDS = msgspec.json.Decoder(dict[str, Raw])


def claims(source: Source) -> bool:
    is_alike = False
    for record in opening_records(source):
        if _has_foreign_message(record):
            return False
        is_alike = is_alike or any(record.keys() >= fields for fields in _TELLING_FIELDS)
        # An answer in the right form settles it.
        if is_alike and bytes(record.get("type", b"")) == b'"assistant"':
            break
    return is_alike


def _has_foreign_message(record: dict[str, Raw]) -> bool:
    """Other agents have copied the lines, and put another API's messages in them."""
    if bytes(record.get("type", b"")) not in (b'"user"', b'"assistant"'):
        return False
    with suppress(*BAD_JSON):
        fields = _FIELDS.decode(record.get("message", b"{}")).keys()
        return bool(fields) and fields.isdisjoint(("content", "id", "usage"))
    return False


def read(source: Source, options: Options) -> Iterator[Item]:
    transcript = _Transcript(options.key)
    yield from read_records(source, _LINE, transcript.take)
    yield from calls_of(transcript.finish(), options)


class _Transcript:
    def __init__(self, key: HashKey) -> None:
        self._turns: dict[str, Turn] = {}
        self._usage: dict[str, dict[str, Any]] = {}
        # Until a line gives its stop reason, an answer's output count may be a placeholder.
        self._unfinished: set[str] = set()
        # The answers that ended for another reason than to use a tool.
        self._closed: set[str] = set()
        # The newest answer that had each `message.id` and no request id.
        self._last_with_id: dict[str, Turn] = {}
        self._heads = _Heads(key)
        self._branches: dict[str | None, _Branch] = {}
        # By agent, for a line whose parent is not in the file.
        self._newest: dict[str | bool, _Branch] = {}
        self._requests: dict[str | None, _Line] = {}

    def take(self, line: _Line) -> None:
        if line.type == "api-request-shape":
            self._heads.shapes[line.shape_hash] = bytes(line.shape)
        elif line.type == "api-request":
            self._requests[str(line.id)] = line
        elif line.attachment and line.attachment.type == "model_call":
            self._take_background_call(line, line.attachment)
        elif line.uuid or line.message:
            self._take_conversation(line)

    def finish(self) -> list[Turn]:
        for turn_name, usage in self._usage.items():
            call = self._turns[turn_name].call
            Messages(call, {}).on_usage(usage)
            if turn_name in self._unfinished:
                call.output_tokens = None
        return list(self._turns.values())

    def _take_conversation(self, line: _Line) -> None:
        agent, parent = line.agent_id or bool(line.is_sidechain), line.parent_uuid or line.logical_parent_uuid
        branch = self._branches.get(parent) if parent else None
        # Older versions keep all sub-agents in the session's file, with no ids.
        if not branch and not (agent is True and line.type == "user" and not parent):
            branch = self._newest.get(agent)
        branch, message = branch or _Branch(), line.message
        if line.subtype == "compact_boundary":
            branch = _Branch(turn=branch.turn, is_compacted=True)
        elif line.type == "user":
            branch = replace(branch, asked=line.timestamp)
        elif line.type == "assistant" and isinstance(message, _Message) and message.model != _NO_MODEL:
            branch = _Branch(turn=self._take_answer(line, message, branch))
        self._branches[line.uuid] = self._newest[agent] = branch

    def _take_answer(self, line: _Line, message: _Message, branch: _Branch) -> Turn:
        if not (identity := message.id or line.request_id or line.uuid):
            raise ValueError("the answer has no `message.id`")
        if line.request_id:
            turn_name = f"{identity} {line.request_id}"
        else:
            turn_name = self._name_without_request(identity, line, message, branch)
        if not (turn := self._turns.get(turn_name)):
            request = self._requests.pop(line.request_ref, None)
            call = _new_call(line, (request.timestamp if request else branch.asked) or line.timestamp)
            call.route = "subagent" if line.is_sidechain else "main"
            call.model, call.response_id = name(message.model), name(message.id)
            # A fork copies the answers without their requests, and the original is to win.
            call.distance += request is None
            # It also gives them its own session, so only a request proves the session.
            call.session_hash = session_hash(line.session_id) if request else None
            call.request_id = name(line.request_id)
            turn = self._turns[turn_name] = Turn(
                call=call,
                name=turn_name,
                previous=branch.turn,
                follows_compaction=branch.is_compacted,
                head=self._heads.of(request) if request else None,
                # Sub-agents differ in their tools.
                head_name=None if line.is_sidechain else f"{line.version} {message.model} {line.cwd}",
            )
            self._unfinished.add(turn_name)
        if not line.request_id:
            self._last_with_id[identity] = turn
        end_call(turn.call, line.timestamp)
        # The last line of an answer has its final counts, though a placeholder never replaces them.
        if message.usage and (
            message.stop_reason or turn_name in self._unfinished or turn_name not in self._usage
        ):
            self._usage[turn_name] = message.usage
        if message.stop_reason:
            self._unfinished.discard(turn_name)
            if message.stop_reason != "tool_use":
                self._closed.add(turn_name)
        return turn

    def _name_without_request(self, identity: str, line: _Line, message: _Message, branch: _Branch) -> str:
        """A gateway may give many answers one id, so their counts and times must tell them apart."""
        counts, before = _input_counts(message.usage), branch.turn
        follows_own_id = before is not None and before.call.response_id == identity
        if earlier := (before if follows_own_id else self._last_with_id.get(identity)):
            earlier_counts = _input_counts(self._usage.get(earlier.name))
            is_next_block = follows_own_id and branch.asked is None
            # Tools' results may come between the blocks, but no question does.
            may_go_on = is_next_block or earlier.name not in self._closed
            is_placeholder = earlier.name in self._unfinished and (is_next_block or not earlier_counts)
            if may_go_on and (is_placeholder or counts in (earlier_counts, None)):
                return earlier.name
        # A fork keeps both.
        return f"{identity} {line.timestamp} {counts}"

    def _take_background_call(self, line: _Line, attachment: _Attachment) -> None:
        if attachment.sent:
            self._branches[line.uuid] = _Branch(
                asked=line.timestamp, model=mapping(attachment.sent).get("model")
            )
        elif usage := mapping(mapping(attachment.came).get("usage")):
            branch = self._branches.get(line.parent_uuid) or _Branch()
            call = _new_call(line, branch.asked or line.timestamp)
            call.route, call.model = "background", name(branch.model)
            end_call(call, line.timestamp)
            turn_name = f"background {line.uuid}"
            self._usage[turn_name] = usage
            self._turns[turn_name] = Turn(call=call, name=turn_name, is_in_conversation=False)


def _input_counts(usage: dict[str, Any] | None) -> list[Any] | None:
    """None for a placeholder."""
    counts = [mapping(usage).get(field) or 0 for field in _INPUT_COUNTS]
    return counts if any(counts) else None


def _new_call(line: _Line, timestamp: Timestamp) -> Call:
    call = new_call(client="claude_code", provider="anthropic", api=_API, timestamp=timestamp)
    call.version = name(line.version)
    return call


class _Heads:
    """Fingerprints of the tools, system prompts and settings that a file's requests name."""

    def __init__(self, key: HashKey) -> None:
        self.shapes: dict[str | None, bytes] = {}
        self._memo = shared_memo(key)
        self._known: dict[tuple[object, ...], Fingerprint | None] = {}

    def of(self, request: _Line) -> Fingerprint | None:
        if not (shape := self.shapes.get(request.shape_hash)):
            return None
        breakpoints = [
            it
            for it in mappings(msgspec.json.decode(request.cache_control or b"[]"))
            if type(path := it.get("path")) is list and path[:1] != ["messages"]
        ]
        params = bytes(request.params) or b"{}"
        known_as = (request.shape_hash, params, repr(breakpoints))
        if known_as not in self._known:
            body = mapping(msgspec.json.decode(params)) | mapping(msgspec.json.decode(shape))
            self._known[known_as] = self._fingerprint(body, breakpoints)
        return self._known[known_as]

    def _fingerprint(self, body: dict[str, Any], breakpoints: list[dict[str, Any]]) -> Fingerprint | None:
        for marked in breakpoints:
            match marked["path"]:
                case [str(section), int(item)] if 0 <= item < len(blocks := mappings(body.get(section))):
                    blocks[item]["cache_control"] = marked.get("value")
        betas = body.pop("betas", None)
        call = Call(api=_API)
        request = msgspec.json.encode(body | {"messages": []})
        read_request(call, request, self._memo, ",".join(map(str, betas)) if type(betas) is list else None)
        if head := call.fingerprint:
            # With no messages, the head's end is flagged as the prompt's too.
            head.point_flags = [flags & ~_PROMPT_END_FLAGS for flags in head.point_flags]
        return head

"""Cuts a body into JSON events and hands a format the few that matter. Memory is bounded."""

import re
from binascii import a2b_base64
from struct import unpack_from

from msgspec import Struct

from otel_cache.wire.formats.base import Format

# Of a longer event only the end is kept, which is where every format puts its usage.
MAX_EVENT_BYTES = 16 << 20
_TAIL_BYTES = 1 << 18
_BRACE = ord("{")
_EVENT_END = b"\n\n"
# A document's closing brace is looked for among this many last bytes.
_CLOSING_BYTES = 8
_AWS_PRELUDE_BYTES, _AWS_CHECKSUM_BYTES = 12, 4
_MAX_FRAME_BYTES = 2 * MAX_EVENT_BYTES


class Framing(Struct, gc=False):
    target: Format
    # The start of an event that has not ended yet.
    pending: bytearray = bytearray()
    _clipped: bool = False

    def feed(self, data: bytes) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        """The body has ended, with bytes still pending."""

    def _hold(self, data: bytes) -> None:
        self.pending += data
        if len(self.pending) > MAX_EVENT_BYTES:
            self.pending = self.pending[-_TAIL_BYTES:]
            self._clipped = True

    def _release(self, data: bytes = b"") -> bytes:
        """The event that `data` completes. One that was clipped is read here, and comes back empty."""
        if not self.pending:
            return data
        event = b"".join((self.pending, data))
        self.pending = bytearray()
        if self._clipped:
            self._clipped = False
            self.target.read_tail(event)
            return b""
        return event


class EventStream(Framing):
    """Server-sent events."""

    # The last plain event, up to its last opening brace.
    _plain_start: bytes = b""

    def is_plain(self, chunk: bytes) -> bool:
        """Whether a chunk is one whole event that holds only more output, and so need not be fed."""
        # Such events differ only in their innermost object. Comparing is much quicker than the pattern.
        try:
            rest = chunk.removeprefix(self._plain_start)
            if _BRACE not in rest and rest.removesuffix(b"}\n\n") != rest != chunk:
                return True
        # A transport can yield what is not bytes.
        except (AttributeError, TypeError):
            return False
        if not (self.target.plain_event and self.target.plain_event.fullmatch(chunk)):
            return False
        self._plain_start = chunk[: chunk.rfind(_BRACE) + 1]
        return True

    def feed(self, data: bytes) -> None:
        data = data.replace(b"\r", b"")
        if self.pending or not data.endswith(_EVENT_END):
            data = self._whole_events(data)
        if not self.target.saw_output:
            self._scan(data)
            return
        # Nearly every chunk of a stream ends here.
        for needle in self.target.needles:
            if data.find(needle) >= 0:
                self._scan(data)
                return

    def finish(self) -> None:
        self._scan(self._release())

    def _whole_events(self, data: bytes) -> bytes:
        if self.pending[-1:] == b"\n":
            del self.pending[-1]
            data = b"\n" + data
        first = data.find(_EVENT_END)
        if first < 0:
            self._hold(data)
            return b""
        last = data.rfind(_EVENT_END) + len(_EVENT_END)
        events = self._release(data[:first]) + data[first:last]
        self._hold(data[last:])
        return events

    def _scan(self, events: bytes) -> None:
        target = self.target
        start = 0
        while not target.saw_output and start < len(events):
            end = _event_end(events, start)
            self._read(events[start:end])
            start = end + len(_EVENT_END)
        # For the end of each event that can matter, where a needle stands in it.
        needles_by_end = {}
        for needle in target.needles:
            end = start
            while (at := events.find(needle, end)) >= 0:
                needles_by_end[end := _event_end(events, at)] = at
        for end, at in sorted(needles_by_end.items()):
            self._read(events[max(start, events.rfind(_EVENT_END, start, at)) : end])

    def _read(self, event: bytes) -> None:
        target = self.target
        lines = event.split(b"\n")
        data = [line.removeprefix(b"data:") for line in lines if line.startswith(b"data:")]
        if len(data) == 1:
            target.read(data[0])
        # Google sends an error as bare JSON. A log may have lost the blank lines between events.
        elif not target.read(b"\n".join(data or lines)):
            for line in data or lines:
                target.offer(line)
        if b"event: error" in lines:
            target.failed = True


def _event_end(events: bytes, start: int) -> int:
    end = events.find(_EVENT_END, start)
    return len(events) if end < 0 else end


class Document(Framing):
    """One JSON object."""

    # A chunk that ends in a brace is usually the last. Few tries keep the cost linear where it is not.
    _tries: int = 4

    def feed(self, data: bytes) -> None:
        if self._tries and not self._clipped and data[-_CLOSING_BYTES:].rstrip().endswith(b"}"):
            self._tries -= 1
            if self.target.read(b"".join((self.pending, data)) if self.pending else data):
                self.pending.clear()
                self.target.done = True
                return
        self._hold(data)

    def finish(self) -> None:
        body = self._release()
        if not body.strip():
            return
        if self.target.read(body):
            self.target.done = True
        else:
            for line in body.split(b"\n"):
                if line.startswith(b"{"):
                    self.target.offer(line)


class JsonArray(Framing):
    """An array whose elements arrive one by one, as Gemini streams without `alt=sse`."""

    _TO_BRACE = re.compile(rb'(?:[^"{}]++|"(?:[^"\\]++|\\.)*+")*+', re.DOTALL)
    _TO_QUOTE = re.compile(rb'(?:[^"\\]++|\\.)*+', re.DOTALL)
    _depth: int = 0
    _in_string: bool = False
    _escaped: bool = False

    def feed(self, data: bytes) -> None:
        start, at = 0, int(self._escaped)
        self._escaped = False
        while found := (self._TO_QUOTE if self._in_string else self._TO_BRACE).match(data, at):
            at = found.end() + 1
            mark = data[at - 1 : at]
            if mark == b'"':
                self._in_string = not self._in_string
            elif mark == b"{":
                start = start if self._depth else at - 1
                self._depth += 1
            elif mark == b"}":
                self._depth -= 1
                if self._depth == 0:
                    self.target.offer(self._release(data[start:at]))
            else:
                self._escaped = mark == b"\\"
                break
        if self._depth > 0:
            self._hold(data[start:])


class AwsFrames(Framing):
    """AWS's binary event stream: two lengths and a checksum, headers, a payload and a checksum."""

    _EVENT_TYPE = re.compile(rb"\x0b:event-type\x07\x00(.)", re.DOTALL)
    _BYTES = re.compile(rb'"bytes"\s*:\s*"')
    _needed: int = _AWS_PRELUDE_BYTES

    def feed(self, data: bytes) -> None:
        if len(self.pending) + len(data) < self._needed:
            self.pending += data
            return
        data = self._release(data)
        start = 0
        self._needed = _AWS_PRELUDE_BYTES
        while len(data) - start >= _AWS_PRELUDE_BYTES:
            size, header_size = unpack_from(">II", data, start)
            if not _AWS_PRELUDE_BYTES + header_size + _AWS_CHECKSUM_BYTES <= size <= _MAX_FRAME_BYTES:
                raise ValueError("not an AWS event stream")
            if start + size > len(data):
                self._needed = size
                break
            headers = start + _AWS_PRELUDE_BYTES
            self._read(data, headers, headers + header_size, start + size - _AWS_CHECKSUM_BYTES)
            start += size
        self.pending += data[start:]

    def _read(self, data: bytes, headers: int, payload: int, end: int) -> None:
        found = self._EVENT_TYPE.search(data, headers, payload)
        if found is None:
            self.target.failed = True
            return
        kind = data[found.end() : found.end() + found[1][0]]
        if kind == b"chunk":
            if inner := self._BYTES.search(data, payload, end):
                self.target.offer(a2b_base64(data[inner.end() : data.index(b'"', inner.end(), end)]))
        elif kind != b"contentBlockDelta" or not self.target.saw_output:
            # Named like this, a Converse event is the same as Nova's own.
            self.target.offer(b'{"%b":%b}' % (kind, data[payload:end]))


# By a body's first byte, as gateways mislabel bodies and logs leave the label out. Any other begins events.
# An AWS frame begins with the high byte of its length.
FRAMINGS: dict[int, type[Framing]] = {_BRACE: Document, ord("["): JsonArray, 0: AwsFrames, 1: AwsFrames}

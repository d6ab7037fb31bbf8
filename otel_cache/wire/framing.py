"""Cuts a body into JSON events and hands a format the few that matter. Memory is bounded."""

import re
from binascii import a2b_base64
from struct import Struct

from otel_cache.wire.formats.base import Format

# Of a longer event only the end is kept, which is where every format puts its usage.
MAX_EVENT_BYTES = 16 << 20
_TAIL_BYTES = 1 << 18
_EVENT_END = b"\n\n"
# A document's closing brace is looked for among this many last bytes.
_CLOSING_BYTES = 8
_AWS_PRELUDE_BYTES, _AWS_CHECKSUM_BYTES = 12, 4
_MAX_FRAME_BYTES = 2 * MAX_EVENT_BYTES


class Framing:
    def __init__(self, target: Format) -> None:
        self._format = target
        self._pending = bytearray()
        self._clipped = False

    def feed(self, data: bytes) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        """The body has ended."""

    def _hold(self, data: bytes) -> None:
        self._pending += data
        if len(self._pending) > MAX_EVENT_BYTES:
            self._pending = self._pending[-_TAIL_BYTES:]
            self._clipped = True

    def _release(self, data: bytes = b"") -> bytes:
        """The event that `data` completes. One that was clipped is read here, and comes back empty."""
        if not self._pending:
            return data
        event = b"".join((self._pending, data))
        self._pending = bytearray()
        if self._clipped:
            self._clipped = False
            self._format.read_tail(event)
            return b""
        return event


class EventStream(Framing):
    """Server-sent events."""

    def feed(self, data: bytes) -> None:
        data = data.replace(b"\r", b"")
        if self._pending or not data.endswith(_EVENT_END):
            data = self._whole_events(data)
        target = self._format
        if not target.saw_output:
            self._scan(data)
            return
        # Nearly every chunk of a stream ends here.
        for needle in target.needles:
            if data.find(needle) >= 0:
                self._scan(data)
                return

    def finish(self) -> None:
        self._scan(self._release())

    def _whole_events(self, data: bytes) -> bytes:
        if self._pending[-1:] == b"\n":
            del self._pending[-1]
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
        target = self._format
        start = 0
        while not target.saw_output and start < len(events):
            end = _event_end(events, start)
            self._read(events[start:end])
            start = end + len(_EVENT_END)
        # The next offset of each needle, so that no byte is searched twice.
        offsets = {needle: at for needle in target.needles if (at := events.find(needle, start)) >= 0}
        while offsets:
            at = min(offsets.values())
            end = _event_end(events, at)
            self._read(events[max(start, events.rfind(_EVENT_END, start, at)) : end])
            start = end + len(_EVENT_END)
            offsets = {
                needle: later
                for needle, at in offsets.items()
                if (later := at if at >= start else events.find(needle, start)) >= 0
            }

    def _read(self, event: bytes) -> None:
        target = self._format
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
    _tries = 4

    def feed(self, data: bytes) -> None:
        if self._tries and not self._clipped and data[-_CLOSING_BYTES:].rstrip().endswith(b"}"):
            self._tries -= 1
            if self._format.read(b"".join((self._pending, data)) if self._pending else data):
                self._pending = bytearray()
                self._format.done = True
                return
        self._hold(data)

    def finish(self) -> None:
        body = self._release()
        if not body.strip():
            return
        if self._format.read(body):
            self._format.done = True
        else:
            for line in body.split(b"\n"):
                if line.startswith(b"{"):
                    self._format.offer(line)


class JsonArray(Framing):
    """An array whose elements arrive one by one, as Gemini streams without `alt=sse`."""

    _TO_BRACE = re.compile(rb'(?:[^"{}]++|"(?:[^"\\]++|\\.)*+")*+', re.DOTALL)
    _TO_QUOTE = re.compile(rb'(?:[^"\\]++|\\.)*+', re.DOTALL)
    _depth = 0
    _in_string = False
    _escaped = False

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
                    self._format.offer(self._release(data[start:at]))
            else:
                self._escaped = mark == b"\\"
                break
        if self._depth > 0:
            self._hold(data[start:])


class AwsFrames(Framing):
    """AWS's binary event stream: two lengths and a checksum, headers, a payload and a checksum."""

    _PRELUDE = Struct(">II")
    _EVENT_TYPE = re.compile(rb"\x0b:event-type\x07\x00(.)", re.DOTALL)
    _BYTES = re.compile(rb'"bytes"\s*:\s*"')
    _needed = _AWS_PRELUDE_BYTES

    def feed(self, data: bytes) -> None:
        if len(self._pending) + len(data) < self._needed:
            self._pending += data
            return
        data = self._release(data)
        start = 0
        self._needed = _AWS_PRELUDE_BYTES
        while len(data) - start >= _AWS_PRELUDE_BYTES:
            size, header_size = self._PRELUDE.unpack_from(data, start)
            if not _AWS_PRELUDE_BYTES + header_size + _AWS_CHECKSUM_BYTES <= size <= _MAX_FRAME_BYTES:
                raise ValueError("not an AWS event stream")
            if start + size > len(data):
                self._needed = size
                break
            headers = start + _AWS_PRELUDE_BYTES
            self._read(data, headers, headers + header_size, start + size - _AWS_CHECKSUM_BYTES)
            start += size
        self._pending += data[start:]

    def _read(self, data: bytes, headers: int, payload: int, end: int) -> None:
        found = self._EVENT_TYPE.search(data, headers, payload)
        if found is None:
            self._format.failed = True
            return
        kind = data[found.end() : found.end() + found[1][0]]
        if kind == b"chunk":
            if inner := self._BYTES.search(data, payload, end):
                self._format.offer(a2b_base64(data[inner.end() : data.index(b'"', inner.end(), end)]))
        elif kind != b"contentBlockDelta" or not self._format.saw_output:
            # Named like this, a Converse event is the same as Nova's own.
            self._format.offer(b'{"%b":%b}' % (kind, data[payload:end]))


def framing_for(first_byte: int, target: Format) -> Framing:
    """By content, as gateways mislabel bodies and logs leave the label out."""
    if first_byte == ord("{"):
        return Document(target)
    if first_byte == ord("["):
        return JsonArray(target)
    # An AWS frame begins with the high byte of its length.
    return AwsFrames(target) if first_byte <= 1 else EventStream(target)

"""A request while it is being edited. Paths keep meaning what they meant in the body as it was sent."""

import copy
import re
from itertools import chain
from typing import NamedTuple

from otel_cache.demo.rendering import BREAKPOINT_FIELDS


class Request(NamedTuple):
    """What the sender knows of a request."""

    # Tells the caller which request an edited one, or a refresh, came from.
    number: int
    url: str
    route: str | None
    start_s: float
    ttft_s: float
    body: dict
    is_refresh: bool = False


def content_of(block):
    return {name: value for name, value in block.items() if name not in BREAKPOINT_FIELDS}


def blocks_in(parts):
    """Without the entries that are only a breakpoint."""
    return [part for part in parts if content_of(part)]


def _index(parts, block):
    return next((at for at, part in enumerate(parts) if part is block), None)


class Draft:
    def __init__(self, request):
        self.request, self.url = request, request.url
        # By the id of each object in the body as it was sent, its copy.
        self._copies = {}
        self.body = body = copy.deepcopy(request.body, self._copies)
        self.tools = body.get("toolConfig", body).get("tools", [])
        self.turns = body.get("messages") or body["input"]
        self._lists = [self.tools, body.get("system", []), *(turn["content"] for turn in self.turns)]
        # Whether its breakpoints are the advice's own.
        self.placed = False
        # The lines that were taken out, each as a match in the text that held it.
        self.moved = []

    def at(self, place):
        """None if this request has nothing there."""
        found, path = self.request.body, place["path"]
        if re.fullmatch(r"messages\[\d+\]", path):
            path += f".content[{place['block']}]"
        try:
            for name, index in re.findall(r"([A-Za-z_]+)|\[(\d+)\]", path):
                found = found[name or int(index)]
        except LookupError:
            return None
        return self._copies[id(found)]

    def set(self, path, value):
        *parents, last = path.split(".")
        holder = self.body
        for name in parents:
            holder = holder.setdefault(name, {})
        holder[last] = value

    def blocks(self, turn_count=None):
        """In cache order, up to the end of so many messages."""
        dropped = 0 if turn_count is None else len(self.turns) - turn_count
        return blocks_in(chain.from_iterable(self._lists[: len(self._lists) - dropped]))

    def system_turns(self):
        return next(at for at, turn in enumerate(self.turns) if turn["role"] != "developer")

    def siblings(self, block):
        """The list that holds a block, and its index there."""
        return next((parts, at) for parts in self._lists if (at := _index(parts, block)) is not None)

    def breakpoints(self, field):
        """Each one's value, and the block that it marks."""
        block = None
        for part in chain.from_iterable(self._lists):
            block = part if content_of(part) else block
            if field in part:
                yield part[field], block
        if field in self.body:
            yield self.body[field], block

    def unmark(self, form):
        self.body.pop(form["field"], None)
        for parts in self._lists:
            for part in parts:
                part.pop(form["field"], None)
            parts[:] = filter(None, parts)

    def mark(self, block, form, ttl):
        """A block that is marked already keeps its breakpoint."""
        if any(marked is block for _, marked in self.breakpoints(form["field"])):
            return
        entry = {form["field"]: form["value"] | ({"ttl": ttl} if ttl else {})}
        if form["follows_block"]:
            parts, at = self.siblings(block)
            parts.insert(at + 1, entry)
        else:
            block.update(entry)

    def split(self, block, byte):
        """The block keeps its first part. The byte counts the lines that have been moved out since."""
        byte -= sum(
            len(line[0].encode()) for held, line in self.moved if held is block and line.start() < byte
        )
        first = block["text"].encode()[:byte].decode(errors="ignore")
        if rest := block["text"][len(first) :]:
            parts, at = self.siblings(block)
            parts.insert(at + 1, block | {"text": rest})
            block["text"] = first

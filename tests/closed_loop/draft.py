"""A request while it is being edited. Paths keep meaning what they meant in the body as it was sent."""

import copy
import re
from collections import Counter
from itertools import chain, groupby
from typing import NamedTuple

from otel_cache.demo.rendering import BREAKPOINT_FIELDS

SYSTEM_ROLES = ("developer", "system")
# Converse writes this breakpoint as an entry of its own. A draft keeps it in the block that it marks.
FOLLOWING_FIELD = "cachePoint"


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
    # Each request of a conversation adds the reply to the one before, and what the user says to that.
    conversation: str | None = None
    headers: dict | None = None
    # The host that a router named in its reply.
    upstream: str | None = None


class _Plain(dict):
    """A text block that the body held as a string."""


def content_of(block):
    return {name: value for name, value in block.items() if name not in BREAKPOINT_FIELDS}


def breakpoints_of(block):
    return {name: value for name, value in block.items() if name in BREAKPOINT_FIELDS}


def unmark(block):
    """Returns what was taken off."""
    return {name: block.pop(name) for name in breakpoints_of(block)}


def _blocks_key(message):
    return next((name for name in ("content", "parts", "output") if message.get(name)), None)


def blocks_of(message):
    return message.get(_blocks_key(message), [])


def is_reply(message):
    if "role" in message:
        return message["role"] in ("assistant", "model")
    return message["type"] != "function_call_output"


def is_tool_output(message):
    """Chat Completions and Responses give a tool's result a message of its own."""
    return message.get("role") == "tool" or message.get("type") == "function_call_output"


def drafts_of(requests):
    earlier = Counter()
    for request in requests:
        conversation = request.conversation or request.number
        yield Draft(request, conversation, earlier[conversation])
        earlier[conversation] += 1


class Draft:
    """Any API's body, with every prompt string as a list of blocks, and every breakpoint inside its block."""

    def __init__(self, request, conversation=None, turn=0):
        self.request, self.conversation, self.turn = request, conversation, turn
        self.url, self.headers = request.url, dict(request.headers or {})
        # By the id of each object in the body as it was sent, its copy.
        self._copies = {}
        self.body = body = copy.deepcopy(request.body, self._copies)
        self.messages = body.get("messages") or body.get("contents") or body["input"]
        for holder, name in self._lists():
            self._open(holder, name)
        self._sent_blocks = {id(it): [*blocks_of(it)] for it in self.messages}
        # Whether its breakpoints, and its list of tools, are the advice's own.
        self.placed = self.has_fixed_tools = False
        # What was taken out of its text.
        self.moved = []

    def _tools_home(self):
        if "contents" in self.body:
            return (self.body.get("tools") or [{}])[0], "functionDeclarations"
        return self.body.get("toolConfig", self.body), "tools"

    def _system_home(self):
        if "systemInstruction" in self.body:
            return self.body["systemInstruction"], "parts"
        return self.body, "instructions" if "instructions" in self.body else "system"

    def _lists(self):
        """What holds each list of blocks, and its key there."""
        homes = [self._tools_home(), self._system_home(), *((it, _blocks_key(it)) for it in self.messages)]
        return [(holder, name) for holder, name in homes if holder.get(name)]

    def _open(self, holder, name):
        if isinstance(holder[name], str):
            block = _Plain(self.text_block(holder[name], holder.get("role")))
            holder[name], self._copies[id(holder), name] = [block], block
        blocks = holder[name]
        for at in reversed(range(1, len(blocks))):
            if blocks[at].keys() == {FOLLOWING_FIELD}:
                blocks[at - 1].update(blocks.pop(at))

    def finish(self):
        """The request to send. The draft cannot be edited after this."""
        self.drop_empty_blocks()
        for holder, name in self._lists():
            [first, *others] = blocks = holder[name]
            if isinstance(first, _Plain) and not others and not breakpoints_of(first):
                holder[name] = first["text"]
            elif name == "instructions":
                self.messages.insert(0, {"role": "developer", "content": holder.pop(name)})
            else:
                holder[name] = [entry for block in blocks for entry in _entries(block)]
        return self.request._replace(url=self.url, headers=self.headers, body=self.body)

    def drop_empty_blocks(self):
        """The block before takes over an empty block's breakpoint."""
        before = {}
        for holder, name in self._lists():
            for block in holder[name]:
                if block.get("text") == "":
                    before.update(unmark(block))
                else:
                    before = block
            holder[name][:] = [block for block in holder[name] if block.get("text") != ""]
            if not holder[name]:
                del holder[name]
        self.messages[:] = [it for it in self.messages if it.keys() != {"role"}]

    @property
    def tools(self):
        holder, name = self._tools_home()
        return holder.get(name, [])

    @tools.setter
    def tools(self, tools):
        if "contents" in self.body:
            self.body["tools"] = [{"functionDeclarations": tools}]
        else:
            self.set("toolConfig.tools" if self.url.endswith("/converse") else "tools", tools)
        self.has_fixed_tools = True

    def text_block(self, text, role="user"):
        if "contents" in self.body or self.url.endswith("/converse"):
            return {"text": text}
        if "input" in self.body:
            return {"type": "output_text" if role == "assistant" else "input_text", "text": text}
        return {"type": "text", "text": text}

    def at(self, place):
        """The block or the list at a path. None if this request has nothing there."""
        if self.has_fixed_tools and re.search(r"tools\[\d+\]$", place["path"]):
            return self.tools[-1]
        found = self.request.body
        try:
            for name, index in re.findall(r"([A-Za-z_]+)|\[(\d+)\]", place["path"]):
                holder, found = found, found[name or int(index)]
                if isinstance(found, str):
                    return self._copies[id(self._copies[id(holder)]), name]
            found = self._copies[id(found)]
            return self._sent_blocks[id(found)][place["block"]] if id(found) in self._sent_blocks else found
        except LookupError:
            return None

    def set(self, path, value):
        *parents, last = path.split(".")
        holder = self.body
        for name in parents:
            holder = holder.setdefault(name, {})
        holder[last] = value

    def blocks(self, message_count=None):
        """In cache order, up to the end of so many messages."""
        holder, name = self._system_home()
        lists = [self.tools, holder.get(name) or [], *map(blocks_of, self.messages[:message_count])]
        return [block for block in chain.from_iterable(lists) if block.get("text") != ""]

    def system_messages(self):
        return next(at for at, it in enumerate(self.messages) if it.get("role") not in SYSTEM_ROLES)

    @property
    def history(self):
        return self.messages[self.system_messages() :]

    @history.setter
    def history(self, messages):
        self.messages[self.system_messages() :] = messages

    def runs(self):
        """The history as runs of one side's messages, by a number that holds for the whole conversation.

        The run that ends the conversation's first request is 0.
        """
        runs = [list(run) for _, run in groupby(self.history, is_reply)]
        return dict(enumerate(runs, start=2 * self.turn + 1 - len(runs)))

    def siblings(self, block):
        """The list that holds a block, and its index there. None if no list does."""
        lists = (holder[name] for holder, name in self._lists())
        return next(((its, at) for its in lists for at, it in enumerate(its) if it is block), None)

    def breakpoints(self, field):
        """Each one's value, and the block that it marks."""
        blocks = self.blocks()
        yield from ((block[field], block) for block in blocks if field in block)
        if field in self.body:
            yield self.body[field], blocks[-1]

    def unmark(self, form):
        for holder in (self.body, *chain.from_iterable(home[name] for home, name in self._lists())):
            holder.pop(form["field"], None)

    def mark(self, block, form, ttl):
        """A block that is marked already keeps its breakpoint."""
        assert form["follows_block"] == (form["field"] == FOLLOWING_FIELD)
        block.setdefault(form["field"], form["value"] | ({"ttl": ttl} if ttl else {}))

    def split(self, block, byte):
        """The block keeps its first part. Returns the rest, if there is any."""
        first = block["text"].encode()[:byte].decode(errors="ignore")
        if not (text := block["text"][len(first) :]):
            return None
        blocks, at = self.siblings(block)
        blocks.insert(at + 1, rest := content_of(block) | unmark(block) | {"text": text})
        block["text"] = first
        return rest


def _entries(block):
    following = block.pop(FOLLOWING_FIELD, None)
    return [dict(block), {FOLLOWING_FIELD: following}] if following else [dict(block)]

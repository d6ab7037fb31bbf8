"""Remembers digests by the bytes they came from, within a fixed budget and with no text kept.

A conversation repeats nearly all of its last request, so only its new messages are decoded. In a long one,
a bookmark saves even splitting the old messages apart.
"""

import os
import re
from functools import lru_cache

from msgspec import Raw, Struct
from xxhash import xxh3_64, xxh3_64_intdigest

from otel_cache.hash_key import HashKey
from otel_cache.prompt.blocks import system_blocks, tool_blocks
from otel_cache.prompt.digests import NO_HISTORY, Digest, History, digest_first_message, digest_message
from otel_cache.prompt.head import Head, ToolDigest, hash_head, hash_tools
from otel_cache.prompt.opening import OpeningMemo
from otel_cache.prompt.outline import Outline
from otel_cache.prompt.parse import Prompt, parse_prompt
from otel_cache.prompt.tables import KeyedHashes, Table

# A bookmark is filed under the bytes just before a round offset, so that a longer body has few to look up.
_ROUND_OFFSET = 4096
_NAME_BYTES = 256
# Stands for the skipped messages while the rest of a body is parsed. No request can hold it by chance.
_SKIPPED = b'"%b"' % os.urandom(8).hex().encode()
_BETWEEN_MESSAGES = re.compile(rb"[\s,]*").match
# Clients move their breakpoints along the newest messages, so those rarely come again byte for byte.
_UNSETTLED_MESSAGES = 3
# A first message's pieces take about as much memory as this many blocks.
_OPENING_COST = 100


class Bookmark(Struct, kw_only=True, gc=False):
    """A digest of a body's leading bytes, up to the end of a message, and what was learned from them."""

    # The messages are `body[start:end]`, and the first has this index in their list.
    start: int
    end: int
    first_item: int
    digest: int
    seed: int
    history: History
    # A conversation's first bookmark stays when it moves on, for others that begin with the same messages.
    is_first: bool

    @property
    def cost(self) -> int:
        return len(self.history.sizes) + _OPENING_COST


class Memo:
    """A hash key, and the work done under it. It never changes a result, and threads can share one."""

    def __init__(self, key: HashKey) -> None:
        self.key = key
        self.hashes = KeyedHashes(key)
        self._opening_memo = OpeningMemo(self.hashes)
        # Over 10 MB together when full. The last three count blocks, and the others entries.
        self._single_tools = Table[ToolDigest](1024)
        self._tools = Table[Head](64)
        self._heads_seen = Table[bool](2048)
        self._heads = Table[Head](128)
        self.settings = Table[list[int]](256)
        self.outlines = Table[Outline](256)
        self._first_messages = Table[Digest](512)
        self._messages = Table[Digest](10_000)
        self.bookmarks = Table[Bookmark](50_000)

    def head(self, prompt: Prompt, system_messages: list[Raw], *, for_claude: bool) -> Head:
        tools_name, system_name = xxh3_64_intdigest(prompt.tools), xxh3_64_intdigest(prompt.system)
        for message in system_messages:
            system_name = xxh3_64_intdigest(message, system_name)
        name = tools_name, system_name, prompt.default_ttl, for_claude
        if head := self._heads.get(name):
            return head
        if (tools := self._tools.get(tools_name)) is None:
            tools = hash_tools(tool_blocks(prompt), self.key.id, self.hashes, self._single_tools)
            self._tools.keep(tools_name, tools)
        system = system_blocks(prompt, system_messages, drop_billing_header=for_claude)
        head = hash_head(tools, system, self._opening_memo)
        # Heads that come only once, as those with a clock do, would push out the rest.
        if name in self._heads_seen:
            return self._heads.keep(name, head)
        self._heads_seen.keep(name, True)
        return head

    def digests(self, prompt: Prompt, messages: list[Raw], first_item: int, *, opening: bool) -> list[Digest]:
        """With `opening`, the first message is masked. Its index in the request is `first_item`."""
        seed = _message_seed(prompt)
        digests = []
        if opening and messages:
            opening_name = xxh3_64_intdigest(messages[0], seed), first_item
            if (first := self._first_messages.get(opening_name)) is None:
                first = digest_first_message(prompt, messages[0], first_item, self._opening_memo)
                self._first_messages.keep(opening_name, first, len(first.sizes))
            digests.append(first)
        recall = self._messages.get
        for message in messages[len(digests) :]:
            name = xxh3_64_intdigest(message, seed)
            if (digest := recall(name)) is None:
                digest = digest_message(prompt, message)
                self._messages.keep(name, digest, len(digest.sizes))
            digests.append(digest)
        return digests


@lru_cache(maxsize=1)
def shared_memo(key: HashKey) -> Memo:
    """For a function that is handed only a key, and has no object in which to keep a memo."""
    return Memo(key)


class LongBody:
    """Where `bookmark` is set, `prompt` lacks the messages that it covers. Raises as `parse_prompt` does."""

    def __init__(self, api: str | None, body: bytes, memo: Memo) -> None:
        self._body, self._view = body, memoryview(body)
        self._bookmarks = memo.bookmarks
        self._hasher = xxh3_64()
        self.bookmark: Bookmark | None = None
        self.prompt = self._resume(api) or parse_prompt(api, body)

    def history(self, messages: list[Raw], digests: list[Digest], first_item: int) -> History:
        """That of the bookmark and these messages after it. The bookmark moves on once that saves enough."""
        history = self.bookmark.history if self.bookmark else NO_HISTORY
        settled = messages[:-_UNSETTLED_MESSAGES]
        if settled and (not self.bookmark or sum(map(len, settled)) >= _ROUND_OFFSET):
            history = history.extended(digests[: len(settled)])
            digests = digests[len(settled) :]
            self._advance(settled, first_item, history)
        return history.extended(digests)

    def _advance(self, messages: list[Raw], first_item: int, history: History) -> None:
        """Moves the bookmark past these next messages. `history` ends with them."""
        body, old = self._body, self.bookmark
        start = old.start if old else body.find(messages[0])
        end = old.end if old else max(start, 0)
        for message in messages:
            end = _BETWEEN_MESSAGES(body, end).end()  # type: ignore[union-attr]
            if not body.startswith(message, end):
                return
            end += len(message)
        if old is None:
            self._hasher.reset()
        elif not old.is_first and self._bookmarks.pop(self._name(old.end), None) is old:
            self._bookmarks.used -= old.cost
        self._hasher.update(self._view[old.end if old else 0 : end])
        assert self.prompt is not None
        new = Bookmark(
            start=start,
            end=end,
            first_item=first_item,
            digest=self._hasher.intdigest(),
            seed=_message_seed(self.prompt),
            history=history,
            is_first=old is None,
        )
        self._bookmarks.keep(self._name(end), new, new.cost)

    def _name(self, end: int) -> int:
        offset = max(end - end % _ROUND_OFFSET, _NAME_BYTES)
        return xxh3_64_intdigest(self._view[offset - _NAME_BYTES : offset], offset)

    def _resume(self, api: str | None) -> Prompt | None:
        for end in range(len(self._body), 0, -_ROUND_OFFSET):
            if bookmark := self._bookmarks.get(self._name(end)):
                break
        else:
            return None
        view, item = self._view, bookmark.first_item
        self._hasher.update(view[: bookmark.end])
        if self._hasher.intdigest() != bookmark.digest:
            return None
        prompt = parse_prompt(api, b"".join((view[: bookmark.start], _SKIPPED, view[bookmark.end :])))
        # What follows the messages can change how they are read.
        if (
            prompt is None
            or prompt.messages[item : item + 1] != [Raw(_SKIPPED)]
            or _message_seed(prompt) != bookmark.seed
            or prompt.previous_response_id
            or prompt.conversation
        ):
            return None
        del prompt.messages[item]
        self.bookmark = bookmark
        return prompt


def _message_seed(prompt: Prompt) -> int:
    """Stands for all that a message's digest depends on, beside its bytes."""
    return prompt.default_ttl << 1 | prompt.by_message

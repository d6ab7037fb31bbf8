"""The edits that change when requests are sent. Neither acts on a request before it is due."""

import json
from collections import defaultdict
from itertools import accumulate

from otel_cache.demo.rendering import BREAKPOINT_FIELDS
from tests.closed_loop.draft import Draft, content_of

# How long after an answer begins the requests that waited for it are sent.
REACTION_S = 0.001


def _prefixes(draft):
    """A name for the prompt up to the end of each block."""
    contents = (json.dumps(content_of(block)) for block in draft.blocks())
    return list(accumulate(contents, lambda before, content: hash((before, content)), initial=0))[1:]


def _cached_prefix(draft, prefixes):
    """The longest that the request caches, or None."""
    options = draft.body.get("prompt_cache_options", {})
    if "openai" in draft.url and options.get("mode") != "explicit":
        return prefixes[-1]
    marked = {id(block) for field in BREAKPOINT_FIELDS for _, block in draft.breakpoints(field)}
    ends = [prefix for prefix, block in zip(prefixes, draft.blocks(), strict=True) if id(block) in marked]
    return ends[-1] if ends else None


def keep_warm(edit, requests):
    """A request's refreshes stop when its cached prefix is sent again, or the traffic ends."""
    next_sent_s = defaultdict(lambda: requests[-1].start_s)
    for request in reversed(requests):
        yield request
        draft = Draft(request)
        prefixes = _prefixes(draft)
        cached = _cached_prefix(draft, prefixes)
        draft.set(edit["path"], {"prewarm": True, "least_output": 1}[edit["refresh"]])
        refresh = draft.finish()._replace(is_refresh=True)
        for count in range(1, edit["max_refreshes"] + 1):
            start_s = request.start_s + count * edit["every_s"]
            if cached is not None and start_s < next_sent_s[cached]:
                yield refresh._replace(start_s=start_s)
        next_sent_s.update(dict.fromkeys(prefixes, request.start_s))


def warm_first(edit, requests):
    """The first request with a prefix goes ahead, and others with that prefix wait for its answer."""
    answers_s = defaultdict(float)
    for request in requests:
        prefixes = _prefixes(Draft(request))
        start_s = max(request.start_s, *(answers_s[prefix] for prefix in prefixes))
        for prefix in prefixes:
            if answers_s[prefix] < request.start_s:
                answers_s[prefix] = start_s + request.ttft_s + REACTION_S
        yield request._replace(start_s=start_s)

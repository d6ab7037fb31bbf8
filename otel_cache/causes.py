"""The causes of a miss, in words. Some sentences have `{fields}`, which advice/wording.py fills."""

from typing import NamedTuple


class CauseWords(NamedTuple):
    # For readers who will never see the command line.
    title: str
    explanation: str
    # None where there is nothing to mend.
    advice: str | None


CAUSES = {
    "volatile_value": CauseWords(
        title="A value keeps changing",
        explanation="A time, id or number changes inside an otherwise stable prefix.",
        advice="Move the changing value behind the last breakpoint, into the newest message.",
    ),
    "volatile_text": CauseWords(
        title="Varying text comes first",
        explanation="Text that varies, such as a name, a memory or the question, "
        "stands ahead of text that repeats.",
        advice="Put the fixed text first, and what varies behind it.",
    ),
    "tool_set_changed": CauseWords(
        title="The tools vary",
        explanation="The calls send different sets of tools, which spoils everything behind them.",
        advice="Send one fixed list of tools, or a few fixed lists if one would be too long.",
    ),
    "reordered": CauseWords(
        title="The order changes",
        explanation="The same tools or schema keys came in another order.",
        advice="Sort the tools by name, and build each schema with its keys in one order.",
    ),
    "not_marked": CauseWords(
        title="Caching not requested",
        explanation="The request did not ask for caching.",
        advice="Add {breakpoint} where the shared part ends.",
    ),
    "below_minimum": CauseWords(
        title="Too short to cache",
        explanation="The prefix is shorter than the {minimum:,} tokens that this model caches.",
        advice="Cache more of the prompt, or grow the shared part to the minimum with material that helps.",
    ),
    "not_honored": CauseWords(
        title="Request not honoured",
        explanation="The request asked properly, and nothing was written or read.",
        advice="Check that this model and endpoint cache, and that no gateway strips the breakpoints.",
    ),
    "unexplained": CauseWords(
        title="Unexplained",
        explanation="The prefix should have been warm.",
        advice="Suspect routing: a gateway or provider that spreads calls over backends, "
        "each with its own cache.",
    ),
    "concurrent": CauseWords(
        title="Write still in flight",
        explanation="The call began while the write it needed was still in flight.",
        advice="Send one request, wait until its response begins, then send the rest.",
    ),
    "look_back": CauseWords(
        title="Entry out of reach",
        explanation="The entry lay beyond the breakpoint's reach of {reach} blocks{distance}.",
        advice="Keep an intermediate breakpoint: leave {breakpoint} on the end of the previous turn too.",
    ),
    "expired": CauseWords(
        title="Entry expired",
        explanation="The entry's TTL had passed{gap}.",
        advice="A longer TTL or refresh requests would keep it, if they cost less than they save.",
    ),
    "breakpoint_misplaced": CauseWords(
        title="Breakpoint misplaced",
        explanation="No cache entry ends where the shared part ends.",
        advice="Put {breakpoint} on the last block that calls share.",
    ),
    "scope_changed": CauseWords(
        title="Another host, account or cache key",
        explanation="The host, region, account, upstream or cache key changed.",
        advice="Send calls that share a prefix to one deployment, with one `prompt_cache_key` or none.",
    ),
    "settings_changed": CauseWords(
        title="Settings changed",
        explanation="A parameter in the cache key changed, such as tool choice, "
        "thinking or the output format.",
        advice="Keep these parameters the same for a whole conversation.",
    ),
    "history_trimmed": CauseWords(
        title="History trimmed",
        explanation="The conversation lost its oldest turns, so everything after them moved.",
        advice="Trim rarely and in large steps, so that many turns share each start.",
    ),
    "edited": CauseWords(
        title="Earlier content edited",
        explanation="Earlier content changed.",
        advice="Only append to a conversation; `otel-cache run --show-diffs` shows what changed.",
    ),
    "thinking_dropped": CauseWords(
        title="The provider drops thinking",
        explanation="This model drops the thinking of earlier turns when a new question follows, "
        "so the history behind it is written again.",
        advice="Nothing in the request prevents it. Newer models keep their thinking.",
    ),
    "first_seen": CauseWords(
        title="New content (no fault)", explanation="New content, which no cache could hold.", advice=None
    ),
}

# What happened and what to do, where more is known than the cause.
DETAILS = {
    "system_shuffled": (
        "The system prompt has the same parts each time, in another order, as from a set or a query.",
        "Build the system prompt in one order, and keep times and ids out of it.",
    ),
    "block_grows": (
        "One block grows from call to call, as when a conversation is joined into one text. "
        "No cache entry can end inside a block.",
        "Send each turn as a message or block of its own, behind any fixed text, and put {breakpoint} on the "
        "newest. Choose a TTL that outlasts the pauses, and drop old turns only in large steps.",
    ),
    "thinking_removed": (
        "Thinking blocks were removed from earlier turns.",
        "Send each assistant message back as it came, thinking included.",
    ),
    "images_removed": ("Images were removed from earlier turns.", "Keep the images that were sent."),
    "tool_results_changed": (
        "Tool results in earlier turns were shortened or replaced.",
        "Leave tool results as they were first sent.",
    ),
    "block_removed": (
        "A block, such as a reminder, was removed from an earlier turn.",
        "Leave it in the turn that it was sent with.",
    ),
    "ids_changed": ("Earlier tool calls got new ids.", "Keep each tool call's id."),
    "arguments_changed": (
        "The arguments of earlier tool calls were serialised in another way.",
        "Send the arguments back as the model wrote them.",
    ),
    "tools_removed": (
        "The tools were removed, and the history behind them was lost too.",
        "Keep sending the same tools, and forbid their use with the tool choice.",
    ),
    "tools_added": ("Tools were added ahead of the history.", "Send the same tools from the first turn on."),
    "model_changed": ("The model changed, and each has its own cache.", "Keep a conversation on one model."),
}
# No repair does what these advise.
NEVER_REPLAYED = ("model_changed", "block_grows")

"""What a support assistant sends, with and without the faults that people report."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from random import Random

from tests.llama.apis import CHAT, MESSAGES, RESPONSES, Chat, Messages, Prompt
from tests.llama.text import TOOL_NAMES, answer, policy, question, tool

ROLE = "You are the support assistant of an online shop. Be brief and kind.\n"
RULES, MORE_RULES = policy("rules", paragraphs=6), policy("more rules", paragraphs=6)
TOOLS = tuple(tool(name) for name in TOOL_NAMES)
WINDOW_MESSAGES = 9


def history(conversation, turn):
    """Up to the user's message of that turn. The replies are scripted, so that two runs can be compared."""
    texts = [write(f"{conversation}/{at}") for at in range(turn + 1) for write in (question, answer)]
    return texts[:-1]


def histories(conversations=6, turns=3):
    return [history(conversation, turn) for conversation in range(conversations) for turn in range(turns)]


def clock(call):
    return f"Current time: {datetime(2026, 3, 9, 14, 5) + timedelta(seconds=37 * call)}\n"


def healthy():
    for each in histories():
        yield Prompt(ROLE + RULES + MORE_RULES, each)


def clock_on_top():
    for call, each in enumerate(histories()):
        yield Prompt(clock(call) + ROLE + RULES + MORE_RULES, each)


def clock_in_the_middle():
    for call, each in enumerate(histories()):
        yield Prompt(ROLE + RULES + clock(call) + MORE_RULES, each)


def clock_at_the_end():
    """Each of the user's messages keeps the time at which it was sent."""
    for call, each in enumerate(histories()):
        for turns_ago, at in enumerate(range(len(each) - 1, -1, -2)):
            each[at] += "\n" + clock(call - turns_ago)
        yield Prompt(ROLE + RULES + MORE_RULES, each)


def clock_and_tools():
    for call, each in enumerate(histories(conversations=3, turns=6)):
        yield Prompt(ROLE + clock(call), each, TOOLS)


def shuffled_tools():
    random = Random(0)
    for each in histories():
        yield Prompt(ROLE + RULES, each, tuple(random.sample(TOOLS, len(TOOLS))))


def question_first():
    for [asked] in histories(conversations=18, turns=1):
        yield Prompt(ROLE, [f"{asked}\n\nAnswer from this handbook:\n\n{RULES}{MORE_RULES}"])


def sliding_window():
    for each in histories(conversations=2, turns=24):
        yield Prompt(ROLE + RULES, each[-WINDOW_MESSAGES:])


def taking_turns():
    """Six healthy conversations, of which no call follows one of its own."""
    for turn in range(6):
        for conversation in range(6):
            yield Prompt(ROLE + RULES, history(conversation, turn))


@dataclass(frozen=True)
class Workload:
    prompts: Callable[[], Iterator[Prompt]]
    api: Chat | Messages = CHAT
    # Whether the server's chat template puts the tools before the system text.
    tools_first: bool = False
    server_options: tuple[str, ...] = ()
    # Whether the config describes the cache, or gives only prices.
    has_rule: bool = True


WORKLOADS = {
    "healthy": Workload(healthy),
    "clock at the end": Workload(clock_at_the_end),
    "eviction": Workload(taking_turns, server_options=("--parallel", "2", "--cache-ram", "0")),
    "clock on top": Workload(clock_on_top),
    "clock on top, Messages": Workload(clock_on_top, api=MESSAGES),
    "clock on top, no rule": Workload(clock_on_top, has_rule=False),
    "clock in the middle": Workload(clock_in_the_middle),
    "clock in the middle, Responses": Workload(clock_in_the_middle, api=RESPONSES),
    "clock, tools first": Workload(clock_and_tools, tools_first=True),
    "clock, tools last": Workload(clock_and_tools),
    "shuffled tools, tools first": Workload(shuffled_tools, tools_first=True),
    "shuffled tools, tools last": Workload(shuffled_tools),
    "question first": Workload(question_first),
    "sliding window": Workload(sliding_window),
}

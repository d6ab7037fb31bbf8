"""What varies in a workload's calls: all that the repairs' edits have to say."""

from collections import defaultdict
from typing import Literal

import msgspec
from msgspec import Struct

from otel_cache.query.session import Session
from otel_cache.store.engine import Row


class Place(Struct, frozen=True, kw_only=True):
    # "tools", "tools[3]", "system[0]" or "messages[4]".
    where: str
    # Within a message, the content block.
    block: int | None
    # Within the block's text, where it is long enough to tell.
    byte_range: tuple[int, int] | None
    varies: Literal["values", "text", "order"]
    # For text: whether it is in the system text or the first message, how much of it a typical call has, and
    # how much fixed text stands behind it.
    part: Literal["system", "message"] | None
    varying_bytes: int | None
    spoiled_bytes: int | None


class Faults(Struct, kw_only=True):
    # The repairs that were replayed.
    repairs: list[str] = []
    # Every place to mend before the prefix is stable, in the prompt's order.
    unstable_at: list[Place] = []
    # All the tools that its calls send.
    union_tools: int | None = None
    union_tokens: int | None = None
    # The `detail` of its edits of the history, the most frequent first.
    edit_kinds: list[str | None] = []
    keep_messages: int | None = None
    trim_at_messages: int | None = None
    scope_varies: list[str] = []
    pins_conversations: bool | None = None
    settings_level: str | None = None


def workload_faults(session: Session) -> dict[int, Faults]:
    found: dict[int, Faults] = defaultdict(Faults)
    for row in session.rows("workload_faults"):
        lists = {name: (row[name] or "").split() for name in ("repairs", "scope_varies")}
        found[row["workload"]] = msgspec.convert(row | lists, Faults)
    replayed = {repair for faults in found.values() for repair in faults.repairs}
    for row in session.rows("unstable_blocks") if "stabilize_prefix" in replayed else ():
        place = row | {"where": row["place"], "byte_range": byte_range(row)}
        found[row["workload"]].unstable_at.append(msgspec.convert(place, Place))
    for row in session.rows("edit_kinds") if "append_only" in replayed else ():
        found[row["workload"]].edit_kinds.append(row["detail"])
    return found


def byte_range(row: Row) -> tuple[int, int] | None:
    return None if row["to_byte"] is None else (row["from_byte"], row["to_byte"])

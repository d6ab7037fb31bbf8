"""What varies in a workload's prompts: all that the repairs' edits have to say."""

from collections import defaultdict

from msgspec import Struct

from otel_cache.query.session import Session
from otel_cache.store.engine import Row


class Place(Struct, frozen=True):
    # "tools", "tools[3]", "system[0]" or "messages[4]".
    where: str
    # Within a message, the content block.
    block: int | None = None
    # Within the block's text, where it is long enough to tell.
    byte_range: tuple[int, int] | None = None


class Faults(Struct, kw_only=True):
    # Every place to mend before the prefix is stable, in the prompt's order.
    unstable_at: list[Place] = []


def workload_faults(session: Session) -> dict[int, Faults]:
    found: dict[int, Faults] = defaultdict(Faults)
    for row in session.rows("unstable_blocks"):
        found[row["workload"]].unstable_at.append(Place(row["place"], row["block"], byte_range(row)))
    return found


def byte_range(row: Row) -> tuple[int, int] | None:
    return None if row["to_byte"] is None else (row["from_byte"], row["to_byte"])

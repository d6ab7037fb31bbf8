"""Turns descriptions of calls into calls. Compaction, queries and ClickHouse all run these same steps.

The result depends only on the set of descriptions, never on the order in which they arrived.
"""

from importlib.resources import files

from otel_cache.store.engine import Engine
from otel_cache.store.schema import COLUMN_LIST, COLUMNS, FINGERPRINT_COLUMNS

# Descriptions further apart than this are never one call. It is a day for the sake of background responses.
HORIZON_US = 24 * 3600 * 1_000_000

# Counts from different copies could contradict each other, so all come from one.
_USAGE = {column.name for column in COLUMNS if column.name.endswith("_tokens")}
_USAGE |= {"multi_pass", "contradictory", "outcome"}


def merge_copies(engine: Engine) -> bool:
    """Reads the view `_spans`. False if each of its rows is a call of its own; else defines three tables:

    `_related`  the keys of the rows that the other two replace
    `_copies`   those rows without resends, each with its call's `group_key` and `group_size`
    `_merged`   one row for each group
    """
    _define(engine, "related")
    return merge_related(engine)


def merge_related(engine: Engine) -> bool:
    """The rest of `merge_copies`, once `_related` exists."""
    if not engine.fetch("SELECT call_key FROM _related LIMIT 1"):
        return False
    steps = ("sent_once", "nesting", "same_response", "groups")
    for step in (*steps, "copies"):
        _define(engine, step)
    merged = ", ".join(f"{_choice(column.name)} AS {column.name}" for column in COLUMNS)
    engine.define(
        "_merged",
        f"SELECT {COLUMN_LIST}, group_key, group_size FROM _copies WHERE group_size = 1 UNION ALL "
        f"SELECT {merged}, c.group_key, c.group_size FROM _copies AS c WHERE c.group_size > 1 "
        "GROUP BY c.group_key, c.group_size",
        materialize=True,
    )
    for step in steps:
        engine.drop(f"_{step}")
    return True


def unrelated_spans(has_copies: bool, columns: str = COLUMN_LIST) -> str:
    """A query for the spans that are calls as they stand."""
    condition = " WHERE call_key NOT IN (SELECT call_key FROM _related)" if has_copies else ""
    return f"SELECT {columns} FROM _spans{condition}"


def calls_after_merge(has_copies: bool) -> str:
    return unrelated_spans(has_copies) + (
        f" UNION ALL SELECT {COLUMN_LIST} FROM _merged" if has_copies else ""
    )


def step_sql(step: str) -> str:
    text = files(__name__).joinpath(f"{step}.sql").read_text(encoding="utf-8")
    return text.format(columns=COLUMN_LIST, horizon_us=HORIZON_US)


def _define(engine: Engine, step: str) -> None:
    engine.define(f"_{step}", step_sql(step), materialize=True)


def _choice(name: str) -> str:
    if name in _USAGE:
        return f"any_value(c.{name}) FILTER (WHERE c.usage_rank = 1)"
    if any(column.name == name for column in FINGERPRINT_COLUMNS):
        return f"any_value(c.{name}) FILTER (WHERE c.fingerprint_rank = 1)"
    if name == "sample_rate":
        return "max(c.sample_rate)"
    if name == "parent_span_id":
        return "any_value(c.parent_span_id) FILTER (WHERE c.copy_rank = 1)"
    if name in ("duration_us", "ttft_us"):
        return f"arg_min(c.{name}, c.copy_rank) FILTER (WHERE c.operation <> 'poll')"
    # arg_min skips NULLs, so the other copies fill in what the best one lacks.
    return f"arg_min(c.{name}, c.copy_rank)"

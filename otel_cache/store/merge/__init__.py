"""Turns spans into calls. Compaction, queries and ClickHouse all run these same stages.

An imported row counts as a span here. The result depends only on the set of spans, never on their order.
"""

from importlib.resources import files

from otel_cache.call import AGENTS
from otel_cache.store.engine import Engine
from otel_cache.store.schema import COLUMN_LIST, COLUMNS, FIRST_COLUMNS, Column

_SECOND_US = 1_000_000
# A response id that returns after a longer pause belongs to another call.
SAME_RESPONSE_US = 3600 * _SECOND_US
# The same for a poll of a background response, and for a provider's id in a file.
# Spans further apart than this are never one call.
HORIZON_US = 24 * 3600 * _SECOND_US
# How long a span without a duration is taken to last.
_ASSUMED_DURATION_US = _SECOND_US
# How far apart a side record and another description of its call may lie. Codex's lie up to 0.3 s apart.
_SIDE_RECORD_LAG_US = 5 * _SECOND_US
# The source of a row that comes from a log event ends in this.
EVENT_SUFFIX = "_event"
# The coding agents' own spans have their names as their source.
_AGENTS = ", ".join(f"'{agent}'" for agent in AGENTS)
# Their services where nobody names one: as they call themselves, and as `run` calls their commands.
_DEFAULT_SERVICES = "'claude-code', 'claude', 'codex', 'gemini-cli', 'gemini'"
# Sources spell one model in many ways, so only this much of its name tells two apart.
_MODEL_FAMILIES = "opus|sonnet|haiku|fable|mythos|(?:gpt|gemini)-[0-9.]+(?:-(?:mini|nano|flash|pro))?"
_IS_AGENT = f"coalesce(client, '') IN ({_AGENTS})"
_IS_EVENT = f"ends_with(source, '{EVENT_SUFFIX}')"
_IS_SIDE_RECORD = f"({_IS_EVENT} OR source IN ('session_file', {_AGENTS}))"
# The sources whose rows come from files, and have no ids of their own.
FILE_SOURCES = ("exchange_log", "usage_table")
# When the rows of files that share a response id are copies of one call.
_COPY_LIMITS = {
    # The shortest of the providers' ids, Gemini's, has 22 characters.
    "provider_id_length": 20,
    # A file with one id may come from a server that has no other.
    "longest_call_us": 600 * _SECOND_US,
    "most_exports": 3,
    # A short id may be a counter or a server's name, so less is allowed.
    "most_short_id_rows": 8,
    "short_id_spread_us": 10 * _SECOND_US,
}

# Counts from different copies could contradict each other, so all come from one.
_USAGE = {column.name for column in COLUMNS if column.name.endswith("_tokens")}
_USAGE |= {"multi_pass", "contradictory", "outcome", "summed_calls"}
_ADDED = [column for column in COLUMNS if column.name not in FIRST_COLUMNS]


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
    stages = ("sent_once", "nesting", "same_moment", "same_line", "same_response", "groups", "same_counts")
    for stage in (*stages, "copies"):
        _define(engine, stage)
    engine.define("_merged", _merged_sql(), materialize=True)
    for stage in stages:
        engine.drop(f"_{stage}")
    return True


def unrelated_spans(has_copies: bool, columns: str = COLUMN_LIST) -> str:
    """A query for the spans that are calls as they stand."""
    condition = " WHERE call_key NOT IN (SELECT call_key FROM _related)" if has_copies else ""
    return f"SELECT {columns} FROM _spans{condition}"


def calls_after_merge(has_copies: bool) -> str:
    return unrelated_spans(has_copies) + (
        f" UNION ALL SELECT {COLUMN_LIST} FROM _merged" if has_copies else ""
    )


def stage_sql(stage: str) -> str:
    file_sources = ", ".join(f"'{source}'" for source in FILE_SOURCES)
    return _read(stage).format(
        bursts=_read("bursts"),
        columns=COLUMN_LIST,
        then_added_columns="".join(f", {_is_unset(column)}" for column in _ADDED),
        same_response_us=SAME_RESPONSE_US,
        horizon_us=HORIZON_US,
        assumed_duration_us=_ASSUMED_DURATION_US,
        file_sources=file_sources,
        side_record_lag_us=_SIDE_RECORD_LAG_US,
        is_event=_IS_EVENT,
        is_side_record=_IS_SIDE_RECORD,
        is_agent=_IS_AGENT,
        # A name that somebody chose comes before one that an agent has by default.
        chosen_service_first=f"service IS NULL, coalesce(service, '') IN ({_DEFAULT_SERVICES})",
        model_families=_MODEL_FAMILIES,
        kind_of_log="CASE WHEN source = 'exchange_log' THEN distance ELSE 0 END, "
        "source = 'exchange_log' AND id_key IS NULL",
        is_line="source IN ('exchange_log', 'session_file')",
        imported_under="coalesce(CASE WHEN source = 'session_file' THEN service ELSE id_key END, '')",
        is_counted_call="operation = 'inference' AND input_tokens > 0 AND NOT is_sum",
        is_timed_span=f"source NOT IN ({file_sources}) AND NOT {_IS_SIDE_RECORD} AND operation = 'inference' "
        "AND input_tokens > 0 AND output_tokens IS NOT NULL AND duration_us IS NOT NULL",
        counts_hash="hash(coalesce(service, ''), coalesce(input_tokens, 0), coalesce(output_tokens, 0))",
        **_COPY_LIMITS,
    )


def _read(name: str) -> str:
    return files(__name__).joinpath(f"{name}.sql").read_text(encoding="utf-8")


def _define(engine: Engine, stage: str) -> None:
    engine.define(f"_{stage}", stage_sql(stage), materialize=True)


def _is_unset(column: Column) -> str:
    if column.kind is list:
        # On ClickHouse an unknown list is empty.
        return f"coalesce(len({column.name}), 0) = 0"
    return f"coalesce({column.name} = ({column.default_sql}), {column.name} IS NULL)"


def _merged_sql() -> str:
    """The fingerprint is joined in whole: an aggregate would hold all its lists in memory."""
    values = ", ".join(f"{_merged_value(it)} AS {it.name}" for it in COLUMNS if not it.of_fingerprint)
    columns = ", ".join(f"{'f' if it.of_fingerprint else 'm'}.{it.name} AS {it.name}" for it in COLUMNS)
    return f"""
        SELECT {COLUMN_LIST}, group_key, group_size FROM _copies WHERE group_size = 1
        UNION ALL
        SELECT {columns}, f.group_key AS group_key, f.group_size AS group_size
        FROM _copies AS f
        INNER JOIN (
            SELECT {values}, c.group_key AS merged_key FROM _copies AS c
            WHERE c.group_size > 1 GROUP BY c.group_key
        ) AS m ON f.group_key = m.merged_key
        WHERE f.fingerprint_rank = 1
    """


def _merged_value(column: Column) -> str:
    name = column.name
    if name == "output_tokens":
        # A session file may lack the output that the agent's other signals have.
        return f"arg_min(c.{name}, c.usage_rank) FILTER (WHERE c.usage_rank = 1 OR c.is_agent)"
    if name in _USAGE:
        return f"any_value(c.{name}) FILTER (WHERE c.usage_rank = 1)"
    if name == "service":
        return "any_value(c.call_service)"
    if name == "other_service":
        given = "coalesce(c.service, 'unknown_service')"
        return f"max({given}) FILTER (WHERE {given} <> c.call_service)"
    if name == "sample_rate":
        return "max(c.sample_rate)"
    if name == "parent_span_id":
        return "any_value(c.parent_span_id) FILTER (WHERE c.copy_rank = 1)"
    if name in ("duration_us", "ttft_us"):
        return f"arg_min(c.{name}, c.copy_rank) FILTER (WHERE c.operation <> 'poll')"
    # arg_min skips NULLs, so the other copies fill in what the best one lacks.
    return f"arg_min(c.{name}, c.copy_rank)"

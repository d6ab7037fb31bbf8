"""Files that count tokens and are not read: of no known kind, or such as a usage table would misread."""

import re
from itertools import islice

from otel_cache.errors import OtelCacheError
from otel_cache.importers.protocol import Problem
from otel_cache.importers.records import DELIMITERS, has_fields
from otel_cache.importers.source import Source
from otel_cache.importers.usage_table.columns import match_columns
from otel_cache.importers.usage_table.counts import CACHE_COUNTS, COUNTS
from otel_cache.importers.usage_table.rows import Row, Rows

LANGFUSE_TRACES = "holds Langfuse's traces, which add up calls. Export the observations"
_RUNS_TOTALS = "holds the totals of an agent's runs, which add up calls. Import the agent's session files"
_KNOWN = {
    ("run_type", "parent_run_id"): "holds LangSmith's runs, whose parents repeat their children's counts",
    ("bookmarked", "sessionId"): LANGFUSE_TRACES,
    ("bookmarked", "session_id"): LANGFUSE_TRACES,
    ("parentUuid", "sessionId"): "is a session of an agent that import does not know",
    ("type", "num_turns"): _RUNS_TOTALS,
    ("duration_api_ms", "num_turns"): _RUNS_TOTALS,
}
# What `claude -p` and `codex exec` print: the event that opens a run, or the one with its totals.
_RUNS_OUTPUT = re.compile(rb'"subtype": ?"init"|"type": ?"(?:thread\.started|turn\.completed)"').search
_OPENAI_CONSOLE = ("start_time_iso", "end_time_iso", "num_model_requests", "api_key_id")
# In JSON, which may lie in a string or in a cell.
_NESTED_CACHE_COUNT = re.compile(
    rb'cache(?:d|_?(?:read|write|creation))(?:_?(?:input|content))?(?:_?tokens?(?:_?count)?)?\\?"+: ?[1-9]',
    re.IGNORECASE,
).search
_TOOLS_HEADER = re.compile(
    rb"(?i)trace.?id.*\busage.?details\b|call.?type(?=.*\bspend\b).*\bmetadata\b"
).search
_MAX_TITLE_BYTES = 4096
_SAMPLE_ROWS = 200
# Fewer may be bad lines of a real table.
_MIN_OTHER_RECORDS = 5
# As JSON, JSON in a string, Python and logfmt write them.
_NAMES_OF_NUMBERS = re.compile(r"""\b(\w{1,60}+)\\*+["']? ?[:=] ?\d""").findall
_HEADER_LINES = 20
_PROSE_AND_CODE = (".md", ".rst", ".html", ".py", ".ipynb", ".js", ".ts", ".sh", ".sql")


def shows_calls(source: Source) -> bool:
    """For a file of no known kind: whether it counts tokens, or starts as an exchange does."""
    if source.path.suffix in _PROSE_AND_CODE:
        return False
    names = set(source.parquet_columns)
    text = "" if names else source.head_text.decode(errors="replace")
    if not text.startswith(("{", "[")):
        names.update(re.split(f"[{DELIMITERS}\n]", "\n".join(text.splitlines()[:_HEADER_LINES])))
    elif has_fields(source, ("time", "url", "request")):
        return True
    if "tok" in text.lower():
        names.update(_NAMES_OF_NUMBERS(text))
    return not match_columns(name for name in names if "tok" in name.lower()).names.keys().isdisjoint(COUNTS)


def why_not_read(source: Source) -> str | None:
    """For the kinds that import knows, and does not read."""
    for names, reason in _KNOWN.items():
        if has_fields(source, names):
            return reason
    return _RUNS_TOTALS if source.head_text.startswith((b"{", b"[")) and _RUNS_OUTPUT(source.head) else None


def why_no_table(source: Source) -> str | None:
    """What a reading as a usage table would get wrong, if anything."""
    if has_fields(source, _OPENAI_CONSOLE) and not has_fields(source, ["output_tokens"]):
        return "holds OpenAI's usage of embeddings or moderations. Export that of completions"
    if not source.fields and _TOOLS_HEADER(source.head, 0, _MAX_TITLE_BYTES):
        return "is an export of Langfuse or LiteLLM whose header was renamed or is not its first line"
    has_cache_counts = _NESTED_CACHE_COUNT(source.head)
    if not (source.fields or has_cache_counts):
        return None
    try:
        sample = list(islice(Rows(source.copy()), _SAMPLE_ROWS))
    except OtelCacheError:
        # It is a table with a fault, which reading it will report.
        return None
    rows = [row for row in sample if isinstance(row, Row)]
    others = sum(isinstance(row, Problem) and "input tokens" in row.cause for row in sample)
    if others >= _MIN_OTHER_RECORDS and others > len(rows):
        return "is a log of a kind that import does not know: most of its records count no tokens"
    if has_cache_counts and all(not row.usage and row.cells.keys().isdisjoint(CACHE_COUNTS) for row in rows):
        return "keeps its cache counts where import does not look. Move them to columns of their own"
    return None

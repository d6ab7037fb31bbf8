"""Reads the SQL packs, their macros and their tuning constants from `queries/`."""

import re
import tomllib
from collections.abc import Iterable
from difflib import get_close_matches
from functools import cache
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from otel_cache.errors import OtelCacheError

LAYERS = ("staging", "repairs", "models", "reports")
REPAIR_COLUMNS = (
    "call_number, bytes, replaces, new_hash, tokens, added_tokens, added_tolerance, uncertain_tokens"
)
# Joins the names of two repairs, for a pack that holds what they change only together.
JOINT = "_with_"

# A header's value may go on over indented lines.
_HEADER = re.compile(r"^-- (Question|Row|Key|Kept as|Only if|Otherwise): (.*(?:\n--   .*)*)", re.MULTILINE)
_CALLED = re.compile(r"\b(\w++)\(")


class Pack(Struct, frozen=True, kw_only=True):
    name: str
    layer: str
    question: str
    row: str
    # The columns that no two rows share.
    key: tuple[str, ...]
    sql: str
    materialized: bool
    # Unless the query `only_if` gives a row, `otherwise` stands in for `sql`, and spares building its tables.
    only_if: str = ""
    otherwise: str = ""


class Needs(NamedTuple):
    """What a piece of SQL mentions, directly or through macros."""

    tables: tuple[str, ...]
    variables: tuple[str, ...]
    # In the order in which they must be defined.
    macros: tuple[str, ...]


def queries_directory() -> Path:
    """Inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).parents[1]
    return package / "queries" if (package / "queries").is_dir() else package.parent / "queries"


@cache
def all_packs() -> dict[str, Pack]:
    packs = [
        _read_pack(path.stem, layer, path.read_text(encoding="utf-8"))
        for layer in LAYERS
        for path in sorted((queries_directory() / layer).rglob("*.sql"))
    ]
    repairs = [pack.name for pack in packs if pack.layer == "repairs"]
    return {pack.name: pack for pack in [*packs, _all_repairs(repairs), _repair_sets(repairs)]}


@cache
def all_macros() -> dict[str, str]:
    """Each one's statement, by its name."""
    code = _without_comments((queries_directory() / "macros.sql").read_text(encoding="utf-8"))
    return {found[1]: found[0] for found in re.finditer(r"CREATE OR REPLACE MACRO (\w+)[^;]*", code)}


@cache
def tuning() -> dict[str, int | float]:
    table = tomllib.loads((queries_directory() / "tuning.toml").read_text(encoding="utf-8"))
    return {name: constant["value"] for name, constant in table.items()}


def find_pack(name: str) -> Pack:
    """`name` may carry its layer, as in `reports/services`."""
    if pack := all_packs().get(name.rpartition("/")[2].removesuffix(".sql").replace("-", "_")):
        return pack
    raise OtelCacheError(f"no query is called {name!r}. `otel-cache query` lists them.")


@cache
def needs_of(sql: str) -> Needs:
    code = _without_comments(sql)
    called, macros = set(_CALLED.findall(code)), list[str]()
    for name, statement in reversed(all_macros().items()):
        if name in called:
            macros.insert(0, name)
            called.update(_CALLED.findall(statement))
            code += f"\n{statement}"
    steps = re.findall(r"\b(\w++)\s+AS\s+(?:(?:NOT\s+)?MATERIALIZED\s+)?\(", code)
    tables = [name for name in re.findall(r"\b(?:FROM|JOIN)\s+(\w+)", code) if name not in steps]
    variables = re.findall(r"getvariable\('(\w+)'\)", code)
    return Needs(tuple(dict.fromkeys(tables)), tuple(dict.fromkeys(variables)), tuple(macros))


@cache
def parameters_of(name: str) -> tuple[str, ...]:
    """The variables that a pack reads, itself or through the packs that it is built from."""
    if (pack := all_packs().get(name)) is None:
        return ()
    needs = needs_of(pack.sql)
    return tuple(sorted({*needs.variables, *(it for table in needs.tables for it in parameters_of(table))}))


def named_parameters(pack: Pack) -> str:
    return ", ".join(name for name in parameters_of(pack.name) if name not in tuning()) or "none"


def check_parameters(pack: Pack, names: Iterable[str]) -> None:
    """A misspelt one would be ignored without a word."""
    known = parameters_of(pack.name)
    if unknown := sorted(set(names) - set(known)):
        hint = "".join(f" Did you mean {it}?" for it in get_close_matches(unknown[0], known, n=1))
        raise OtelCacheError(
            f"{pack.name} has no parameter {unknown[0]}. It has {named_parameters(pack)}.{hint}"
        )


def _without_comments(sql: str) -> str:
    return re.sub(r"--.*", "", sql)


def _read_pack(name: str, layer: str, sql: str) -> Pack:
    header = {field: re.sub(r"\n--\s+", " ", value) for field, value in _HEADER.findall(sql)}
    return Pack(
        name=name,
        layer=layer,
        question=header.get("Question", ""),
        row=header.get("Row", ""),
        key=tuple(re.findall(r"\w+", header.get("Key", ""))),
        sql=sql.strip().removesuffix(";"),
        materialized=header.get("Kept as", "table" if layer == "models" else "view") == "table",
        only_if=header.get("Only if", ""),
        otherwise=header.get("Otherwise", ""),
    )


def _all_repairs(repairs: list[str]) -> Pack:
    return Pack(
        name="repairs",
        layer="models",
        question="What does each repair change?",
        row="a row of one of the packs in queries/repairs, with that pack's name.",
        key=("repair", "call_number", "bytes"),
        sql="\nUNION ALL\n".join(f"SELECT '{it}' AS repair, {REPAIR_COLUMNS} FROM {it}" for it in repairs),
        materialized=True,
    )


def _repair_sets(packs: list[str]) -> Pack:
    repairs = [name for name in packs if JOINT not in name]
    sets = [members for size in range(1, len(repairs) + 1) for members in combinations(repairs, size)]
    rows = [
        f"({number}, '{' '.join(members)}', '{name}')"
        for number, members in enumerate(sets, 1)
        for name in packs
        if set(name.split(JOINT)) <= set(members)
    ]
    values = ",\n".join(["(0, '', NULL)", *rows])
    return Pack(
        name="repair_sets",
        layer="models",
        question="How can the repairs be combined?",
        row="a set of repairs and one of the packs that apply under it. Set 0 has none.",
        key=("repair_set", "repair"),
        sql=f"SELECT * FROM (VALUES\n{values}\n) AS sets (repair_set, repairs, repair)",
        materialized=False,
    )

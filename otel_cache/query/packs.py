"""Finds the SQL packs, and builds each one after those that it reads from."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from msgspec import Struct

from otel_cache.errors import OtelCacheError
from otel_cache.store.engine import Engine, Parameter, Row

LAYERS = ("staging", "models", "reports")
Parameters = Mapping[str, Parameter]


class Pack(Struct, frozen=True):
    name: str
    layer: str
    question: str
    row: str
    parameters: str
    sql: str
    materialized: bool
    tables: tuple[str, ...]
    variables: tuple[str, ...]


def queries_directory() -> Path:
    """Inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).parents[1]
    return package / "queries" if (package / "queries").is_dir() else package.parent / "queries"


@cache
def all_packs() -> dict[str, Pack]:
    paths = [path for layer in LAYERS for path in sorted((queries_directory() / layer).glob("*.sql"))]
    return {path.stem: _read_pack(path) for path in paths}


def find_pack(name: str) -> Pack:
    """`name` may carry its layer, as in `reports/services`."""
    if pack := all_packs().get(name.rpartition("/")[2].removesuffix(".sql").replace("-", "_")):
        return pack
    raise OtelCacheError(f"no query is called {name!r}. `otel-cache query` lists them.")


def parameters_of(pack: Pack) -> tuple[str, ...]:
    """Its own, and those of the packs that it is built from."""
    return _reach(pack.name)[0]


def _read_pack(path: Path) -> Pack:
    sql = path.read_text(encoding="utf-8")
    header = dict(re.findall(r"^-- (Question|Row|Parameters|Kept as): (.*)$", sql, re.MULTILINE))
    code = re.sub(r"--.*", "", sql)
    steps = re.findall(r"(\w+)\s+AS\s+(?:(?:NOT\s+)?MATERIALIZED\s+)?\(", code)
    tables = [
        name for name in re.findall(r"\b(?:FROM|JOIN)\s+(\w+)", code, re.IGNORECASE) if name not in steps
    ]
    return Pack(
        name=path.stem,
        layer=path.parent.name,
        question=header.get("Question", ""),
        row=header.get("Row", ""),
        parameters=header.get("Parameters", ""),
        sql=sql.strip().removesuffix(";"),
        materialized=path.parent.name == "models" and header.get("Kept as") != "view",
        tables=tuple(dict.fromkeys(tables)),
        variables=tuple(dict.fromkeys(re.findall(r"getvariable\('(\w+)'\)", code))),
    )


class PackRunner:
    """A pack is built again only when a parameter or a table that it depends on has changed."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        # Tables that Python fills the first time a pack reads them.
        self.suppliers: dict[str, Callable[[], None]] = {}
        self._current: dict[str, Parameter] = {}
        self._inputs: dict[str, object] = {}
        self._generations: dict[str, int] = {}

    def rows(self, name: str, parameters: Parameters) -> list[Row]:
        pack = find_pack(name)
        if pack.materialized:
            return self.fetch(f"SELECT * FROM {pack.name}", [pack.name], parameters)
        return self.fetch(pack.sql, pack.tables, parameters)

    def fetch(self, sql: str, tables: Sequence[str], parameters: Parameters) -> list[Row]:
        self.build(tables, parameters)
        return self.engine.fetch(sql)

    def build(self, tables: Sequence[str], parameters: Parameters) -> None:
        """Names that are neither packs nor supplied are left to the engine."""
        visited: set[str] = set()
        for name in tables:
            self._build(name, parameters, visited)
        self._set(parameters)

    def load(self, name: str, columns: Mapping[str, str], rows: Sequence[Sequence[Any]]) -> None:
        self.engine.load(name, columns, rows)
        self._renewed(name)

    def drop(self, name: str) -> None:
        """Frees a pack's memory. What was built from it stays valid, and it is built again if needed."""
        if name in self._inputs:
            self.engine.drop(name)
            del self._inputs[name]

    def _build(self, name: str, parameters: Parameters, visited: set[str]) -> None:
        if name in visited:
            return
        visited.add(name)
        if name in self.suppliers and name not in self._generations:
            self.suppliers[name]()
        pack = all_packs().get(name)
        if pack is None or self._inputs.get(name) == (inputs := self._inputs_of(pack, parameters)):
            if pack and not pack.materialized:
                for table in pack.tables:
                    self._build(table, parameters, visited)
            return
        for table in pack.tables:
            self._build(table, parameters, visited)
        self._set(parameters)
        self.engine.define(name, pack.sql, materialize=pack.materialized)
        self._inputs[name] = inputs

    def _inputs_of(self, pack: Pack, parameters: Parameters) -> object:
        variables, tables = _reach(pack.name)
        loaded = [self._generations.get(name) for name in tables if name not in self.suppliers]
        return [parameters.get(name) for name in variables], loaded

    def _renewed(self, name: str) -> None:
        self._generations[name] = self._generations.get(name, 0) + 1

    def _set(self, parameters: Parameters) -> None:
        wanted = {**dict.fromkeys(self._current), **parameters}
        if wanted != self._current:
            self.engine.set_parameters(wanted)
            self._current = wanted


@cache
def _reach(name: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The variables, and the tables other than packs, that a pack depends on at any depth."""
    pack = all_packs().get(name)
    if pack is None:
        return (), (name,)
    below = [_reach(table) for table in pack.tables if table != name]
    variables = {*pack.variables, *(variable for found, _ in below for variable in found)}
    return tuple(sorted(variables)), tuple(sorted({table for _, found in below for table in found}))

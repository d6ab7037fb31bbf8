"""Builds each pack after those that it reads from, and only as often as it must."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from otel_cache.query.packs import Pack, all_macros, all_packs, find_pack, needs_of, parameters_of, tuning
from otel_cache.store.engine import Engine, Parameter, Row

Parameters = Mapping[str, Parameter]


class _Built(NamedTuple):
    sql: str
    # Of the pack's parameters, at the time.
    values: list[Parameter]


class PackRunner:
    """A pack is built or fetched again only when a parameter that it depends on has changed.

    The tuning constants are parameters with a default.
    """

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        # Tables that Python fills, the first time that a pack reads them.
        self.suppliers: dict[str, Callable[[], None]] = {}
        self._variables: dict[str, Parameter] = {}
        self._macros: set[str] = set()
        self._built: dict[str, _Built] = {}
        self._fetched: dict[str, list[Row]] = {}

    def rows(self, name: str, parameters: Parameters) -> list[Row]:
        pack = find_pack(name)
        question = repr([pack.name, *(_value(it, parameters) for it in parameters_of(pack.name))])
        if question not in self._fetched:
            sql = f"SELECT * FROM {pack.name}" if pack.materialized else pack.sql
            self._fetched[question] = self.fetch(sql, parameters)
        return self._fetched[question]

    def fetch(self, sql: str, parameters: Parameters) -> list[Row]:
        self._prepare(sql, parameters)
        return self.engine.fetch(sql)

    def build(self, tables: Iterable[str], parameters: Parameters) -> None:
        """Names that are neither packs nor supplied are left to the engine."""
        self._set(parameters)
        for name in tables:
            if supply := self.suppliers.pop(name, None):
                supply()
            elif pack := all_packs().get(name):
                self._build(pack, parameters)

    def _build(self, pack: Pack, parameters: Parameters) -> None:
        values = [_value(name, parameters) for name in parameters_of(pack.name)]
        built = self._built.get(pack.name)
        if built is None or built.values != values:
            is_skipped = pack.only_if and not self.fetch(pack.only_if, parameters)
            sql = pack.otherwise if is_skipped else pack.sql
            self._prepare(sql, parameters)
            self.engine.define(pack.name, sql, materialize=pack.materialized)
            self._built[pack.name] = _Built(sql, values)
        elif not pack.materialized:
            # A view shows its tables as they are now, and they may have been built for another period since.
            self._prepare(built.sql, parameters)

    def _prepare(self, sql: str, parameters: Parameters) -> None:
        needs = needs_of(sql)
        self.build(needs.tables, parameters)
        self._set({name: _value(name, parameters) for name in needs.variables})
        for name in needs.macros:
            if name not in self._macros:
                self.engine.define_macro(all_macros()[name])
                self._macros.add(name)

    def _set(self, wanted: Parameters) -> None:
        changed = {name: value for name, value in wanted.items() if self._variables.get(name) != value}
        if changed:
            self.engine.set_parameters(changed)
            self._variables |= changed


def _value(name: str, parameters: Parameters) -> Parameter:
    return parameters.get(name, tuning().get(name))

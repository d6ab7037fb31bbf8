"""Where a value may be either an integer or a fraction, DuckDB widens it and ClickHouse refuses."""

from collections.abc import Mapping

from sqlglot import exp
from sqlglot.optimizer.scope import Scope, traverse_scope

from otel_cache.store.clickhouse.types import is_fraction

_ALWAYS = (
    *(exp.Div, exp.Avg, exp.Sqrt, exp.Pow, exp.Ln, exp.Log, exp.Exp, exp.Median, exp.PercentileCont),
    *(exp.Variance, exp.VariancePop, exp.Stddev, exp.StddevPop, exp.StddevSamp, exp.CovarPop, exp.CovarSamp),
    exp.Corr,
)
_NEVER = (exp.Predicate, exp.Connector, exp.Not, exp.Count, exp.CountIf, exp.ArraySize, exp.DPipe, exp.Sign)
_LIKE_THE_FIRST = (exp.ArgMax, exp.ArgMin, exp.Filter, exp.Window, exp.Bracket, exp.Nullif)

# The names of the columns that hold fractions, for each table in reach.
Fractions = Mapping[str, set[str]]


def widen_to_fractions(query: exp.Query, schema: Mapping[str, Mapping[str, str]]) -> list[exp.Table]:
    """Marks the expressions that are fractions, in `meta`. Returns the references to stored tables."""
    outputs: dict[int, set[str]] = {}
    stored = []
    for scope in traverse_scope(query):
        fractions = {}
        for alias, (_, source) in scope.selected_sources.items():
            if isinstance(source, Scope):
                fractions[alias] = outputs.get(id(source.expression), set())
            elif source.name in schema:
                stored.append(source)
                fractions[alias] = {name for name, kind in schema[source.name].items() if is_fraction(kind)}
        select = scope.expression
        if isinstance(select, exp.SetOperation):
            _widen_branches(select)
        else:
            for node in reversed(list(scope.walk())):
                if node.meta.get("fraction") is None:
                    _mark(node, fractions)
        if isinstance(select, exp.Query):
            outputs[id(select)] = {it.alias_or_name for it in select.selects if it.meta.get("fraction")}
    return stored


def _mark(node: exp.Expr, fractions: Fractions) -> None:
    choices = _choices(node)
    node.meta["fraction"] = _is_fraction(node, choices, fractions)
    if isinstance(node, exp.Cast):
        node.meta["of_fraction"] = node.this.meta.get("fraction")
    if node.meta["fraction"]:
        for choice in choices:
            _widen(choice)


def _choices(node: exp.Expr) -> list[exp.Expr]:
    """The expressions of which this one yields one."""
    if isinstance(node, exp.Case):
        found = [*(branch.args["true"] for branch in node.args["ifs"]), node.args.get("default")]
    elif isinstance(node, exp.If) and not isinstance(node.parent, exp.Case):
        found = [node.args["true"], node.args.get("false")]
    elif isinstance(node, exp.Coalesce | exp.Greatest | exp.Least | exp.Array):
        found = [node.this, *node.expressions]
    else:
        found = []
    return [choice for choice in found if choice]


def _is_fraction(node: exp.Expr, choices: list[exp.Expr], fractions: Fractions) -> bool:
    if isinstance(node, exp.Column):
        return node.name in fractions.get(node.table, ())
    if isinstance(node, exp.Literal):
        return node.is_number and not node.name.isdigit()
    if isinstance(node, exp.Placeholder):
        return node.text("kind") == "Float64"
    if isinstance(node, exp.Cast):
        return is_fraction(node.to.sql("duckdb")) or node.to.is_type("float")
    if isinstance(node, _ALWAYS + _NEVER):
        return isinstance(node, _ALWAYS)
    if isinstance(node, exp.Subquery):
        choices = node.selects[:1]
    elif isinstance(node, _LIKE_THE_FIRST):
        choices = [node.this]
    return any(part.meta.get("fraction") for part in choices or node.iter_expressions())


def _widen_branches(union: exp.SetOperation) -> None:
    for same_column in zip(*(branch.selects for branch in _branches(union)), strict=True):
        if any(column.meta.get("fraction") for column in same_column):
            for column in same_column:
                _widen(column.unalias())
                column.meta["fraction"] = True


def _branches(query: exp.Query) -> list[exp.Query]:
    inner = query.unnest().assert_is(exp.Query)
    return (
        [*_branches(inner.left), *_branches(inner.right)] if isinstance(inner, exp.SetOperation) else [inner]
    )


def _widen(node: exp.Expr) -> None:
    if not node.meta.get("fraction"):
        wrapper = exp.Anonymous(this="toFloat64")
        wrapper.meta["fraction"] = True
        node.replace(wrapper)
        wrapper.set("expressions", [node])

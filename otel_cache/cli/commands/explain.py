from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from otel_cache.cli.options import Config, Db, Exact, Format, Output, Service, Since, Until
from otel_cache.cli.report_context import report_session

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from otel_cache.query.session import Session


def command(
    db: Db = None,
    service: Service = None,
    trace: Annotated[str | None, typer.Option(metavar="ID", help="Walk one trace, call by call.")] = None,
    diff: Annotated[
        tuple[Path, Path] | None,
        typer.Option(
            metavar="A.json B.json",
            help="Compare two request bodies, on this machine only. See also `run --show-diffs`.",
        ),
    ] = None,
    limit: Annotated[int, typer.Option(min=1, help="Findings to show for each service.")] = 5,
    since: Since = None,
    until: Until = None,
    output: Output = Format.table,
    config: Config = None,
    exact: Exact = False,
) -> None:
    """Why the cache missed, where in the request, and what to change.

    Example: otel-cache explain --service support
    """
    if trace is not None and diff:
        raise typer.BadParameter("--trace and --diff are different questions: give one of them.")
    if diff:
        _diff(diff, output)
    elif trace is not None:
        _trace(trace, db, service, config, output)
    else:
        _findings(
            report_session(db, service, since, until, config, exact=exact, as_running=True), output, limit
        )


def _findings(opened: "AbstractContextManager[Session]", output: Format, limit: int) -> None:
    from msgspec.structs import asdict

    from otel_cache.advice.verdict import verdicts
    from otel_cache.render.explain import print_findings
    from otel_cache.render.output import emit, note, period_json

    with opened as session:
        by_name = sorted(verdicts(session), key=lambda it: it.service)
    # Only single calls with usage have a hit rate by call.
    judged = [it for it in by_name if it.judged.call_hit_rate is not None]
    found = {it.service: it.findings for it in judged}
    services = [{"service": it.service, "current": it.current, "findings": it.findings} for it in judged]
    rows = ({"service": name, **asdict(it)} for name, findings in found.items() for it in findings)
    as_json = {"period": period_json(session.period), "services": services}
    emit(output, as_json=as_json, as_csv=rows, print_table=lambda: print_findings(found, limit))
    for verdict in judged:
        if verdict.current:
            note(f"{verdict.service}: {verdict.current.before} These findings are of the calls since.")
    if not found:
        note("The selected rows are sums or have no usage: nothing to explain. See `otel-cache doctor`.")


def _trace(trace: str, db: Db, service: Service, config: Config, output: Format) -> None:
    from otel_cache.query.session import open_session
    from otel_cache.render.explain import print_trace
    from otel_cache.render.output import emit
    from otel_cache.render.progress import progress
    from otel_cache.reports.trace import walk_trace

    opened = open_session(db, service=service, config=config, everything=True)
    with progress("Reading calls"), opened as session:
        calls = walk_trace(session, trace)
    emit(output, as_json={"calls": calls}, as_csv=calls, print_table=lambda: print_trace(calls))


def _diff(paths: tuple[Path, Path], output: Format) -> None:
    from otel_cache.prompt.diff import first_difference, read_request_file
    from otel_cache.render.explain import print_difference
    from otel_cache.render.output import emit

    (api, first), (_, second) = map(read_request_file, paths)
    difference = first_difference(api, first, second)
    emit(
        output,
        as_json={"difference": difference},
        as_csv=[difference] if difference else [],
        print_table=lambda: print_difference(difference),
    )

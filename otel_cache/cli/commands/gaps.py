from otel_cache.cli.options import Config, Db, Exact, Format, Output, Service, Since, Until
from otel_cache.cli.report_context import report_session


def command(
    db: Db = None,
    service: Service = None,
    since: Since = None,
    until: Until = None,
    output: Output = Format.table,
    config: Config = None,
    exact: Exact = False,
) -> None:
    """How soon prefixes come again, and what each TTL could serve.

    Example: otel-cache gaps --service support --since 24h
    """
    from otel_cache.render.gaps import print_gaps
    from otel_cache.render.output import emit, period_json
    from otel_cache.reports.gaps import service_gaps

    with report_session(db, service, since, until, config, exact=exact) as session:
        found = service_gaps(session)
    as_json = {"period": period_json(session.period), "services": found}
    emit(output, as_json=as_json, as_csv=(it.as_row() for it in found), print_table=lambda: print_gaps(found))

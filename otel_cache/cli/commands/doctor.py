import os
from datetime import UTC, datetime

from otel_cache.cli.options import Config, Db, Format, Output, Service, Since, Until


def command(
    db: Db = None,
    service: Service = None,
    since: Since = None,
    until: Until = None,
    output: Output = Format.table,
    config: Config = None,
) -> None:
    """Find out why calls, counts or prices are missing.

    Run it in your application's environment, with the same variables.

    Example: otel-cache doctor --service support
    """
    from otel_cache.doctor.data import check_data
    from otel_cache.doctor.setup import check_setup
    from otel_cache.render.doctor import print_diagnoses
    from otel_cache.render.output import emit_csv, emit_json, progress

    with progress("Checking"):
        found = check_setup(os.environ)
        found += check_data(
            db, service=service, since=since, until=until, config=config, now=datetime.now(UTC)
        )
    if output is Format.json:
        emit_json({"findings": found})
    elif output is Format.csv:
        emit_csv(found)
    else:
        print_diagnoses(found)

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
    from otel_cache.render.output import emit
    from otel_cache.render.progress import progress

    with progress("Checking"):
        found = check_setup(os.environ)
        found += check_data(
            db, service=service, since=since, until=until, config=config, now=datetime.now(UTC)
        )
    emit(output, as_json={"findings": found}, as_csv=found, print_table=lambda: print_diagnoses(found))

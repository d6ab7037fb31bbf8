from contextlib import suppress
from typing import Annotated

import typer

from otel_cache.cli.options import Config, Db, Format, Output, SampleRate, Service, Since, Until
from otel_cache.cli.report_context import report_session
from otel_cache.errors import OtelCacheError


def command(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="Leave it out to list the packs.")
    ] = None,
    db: Db = None,
    service: Service = None,
    since: Since = None,
    until: Until = None,
    output: Output = Format.table,
    config: Config = None,
    sample_rate: SampleRate = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Another parameter of the pack.")
    ] = None,
    show: Annotated[bool, typer.Option("--show", help="Print the pack's SQL and do not run it.")] = False,
) -> None:
    """List the SQL packs behind the reports, or run one.

    Example: otel-cache query model_totals --service support --format csv
    """
    from otel_cache.query.packs import all_packs, check_parameters, find_pack, named_parameters
    from otel_cache.render.rows import print_rows

    if name is None:
        listed = []
        for pack in all_packs().values():
            listed.append({"name": pack.name, "layer": pack.layer, "question": pack.question})
            if output is not Format.table:
                listed[-1] |= {"row": pack.row, "parameters": named_parameters(pack)}
        print_rows(listed, output)
        return
    pack = find_pack(name)
    if show:
        print(pack.sql)
        return
    parameters = dict(map(_parameter, settings or ()))
    try:
        check_parameters(pack, parameters)
    except OtelCacheError as error:
        raise typer.BadParameter(str(error), param_hint="--set") from None
    with report_session(db, service, since, until, config, sample_rate) as session:
        rows = session.rows(pack.name, **parameters)
    print_rows(rows, output)


def _parameter(setting: str) -> tuple[str, str | int | float]:
    name, equals, value = setting.partition("=")
    if not equals or not name.isidentifier():
        raise typer.BadParameter(f"{setting!r} is not NAME=VALUE", param_hint="--set")
    # Version 1.10 is no number.
    for number in () if name in ("service", "version") else (int, float):
        with suppress(ValueError):
            return name, number(value)
    return name, value

"""`otel-cache proxy`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from otel_cache.cli.commands.run import say
from otel_cache.cli.options import Db
from otel_cache.errors import OtelCacheError

_CREDENTIAL = re.compile("authorization|cookie|(?:key|token|secret|password)$", re.IGNORECASE).search


def _checked_header(name: str | None) -> str | None:
    if name and _CREDENTIAL(name):
        raise typer.BadParameter("its value would be stored, and such a header holds a credential")
    return name


_Header = Annotated[
    str | None,
    typer.Option(metavar="NAME", callback=_checked_header, help="Read that from this header of a request."),
]


def command(
    upstream: Annotated[
        str, typer.Option(metavar="URL", help="The provider or gateway. A request's path is appended to it.")
    ],
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Any address but loopback needs a token.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes a free one.")] = 4320,
    service: Annotated[
        str,
        typer.Option(
            "--service", "-s", envvar="OTEL_SERVICE_NAME", metavar="NAME", help="Unless a header names it."
        ),
    ] = "proxy",
    service_version: Annotated[
        str | None, typer.Option(metavar="VERSION", help="The service's version, for `compare`.")
    ] = None,
    service_header: _Header = None,
    version_header: _Header = None,
    route_header: _Header = None,
    token_file: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Holds the token that callers must give. Or set OTEL_CACHE_TOKEN."),
    ] = None,
    max_body_mb: Annotated[
        int, typer.Option(min=1, metavar="MIB", help="The largest request of a call.")
    ] = 64,
    db: Db = None,
) -> None:
    """Relay a program's requests to one provider or gateway, and record its LLM calls.

    Example: otel-cache proxy --upstream https://api.anthropic.com --service support
    """
    from otel_cache.proxy.recording import Label
    from otel_cache.proxy.serve import serve
    from otel_cache.proxy.upstream import Upstream
    from otel_cache.server.settings import Settings, read_token

    try:
        parsed = Upstream.parse(upstream)
    except OtelCacheError as error:
        raise typer.BadParameter(str(error), param_hint="--upstream") from None
    settings = Settings(
        db=db, host=host, port=port, token=read_token(token_file), max_body_bytes=max_body_mb << 20
    )
    labels = {
        "service": Label(header=service_header, default=service),
        "version": Label(header=version_header, default=service_version),
        "route": Label(header=route_header),
    }
    serve(parsed, settings, labels, say)

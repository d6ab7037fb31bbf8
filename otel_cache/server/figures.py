"""What passes between the receiver and its background jobs."""

from msgspec import Struct

# The verdict's figures that are published, by their names there.
FIGURES = {
    "calls": "Calls that the provider accepted",
    "calls_without_usage": "Calls whose token counts are unknown",
    "unpriced_calls": "Calls to models with no known price",
    "hit_rate": "Input tokens read from the cache, as a share of all input tokens",
    "input_cost_usd": "What the input tokens cost",
    "uncached_cost_usd": "What the input tokens would have cost without caching",
    "net_saving_usd": "What caching saved, negative for a loss",
}


class ServiceFigures(Struct):
    """Each maps a service to its figures. An unknown figure is None."""

    period: dict[str, dict[str, float | None]] = {}
    recent: dict[str, dict[str, float | None]] = {}


class Job(Struct):
    name: str
    db: str | None
    config: str | None
    retention_us: int | None

"""From where a call went and which model answered, to its cache rules and prices."""

import re
from collections.abc import Iterable
from datetime import date
from itertools import product
from pathlib import Path
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import asdict, replace

from otel_cache.catalog.files import bundled_file, find_config, read_file
from otel_cache.catalog.names import bare_model, model_id, provider_id, tier_name
from otel_cache.catalog.price_list import PriceList
from otel_cache.catalog.rates import ENDLESS, Band, Rates, cut, midnight_us
from otel_cache.catalog.schema import CatalogFile, Entry, Price, Rule, matches

_Entry = TypeVar("_Entry", bound=Entry)
# They sell other makers' models at the makers' list prices.
_RESELLERS = {"aws", "azure", "google", "openrouter", "vertex"}
_OPENAI_REGION = re.compile(r"^(?!mtls\.)[^.]+\.api\.openai\.com$")


class Target(Struct, frozen=True, kw_only=True):
    """Everything about a call that decides its rules and prices, other than its time and size."""

    model: str | None = None
    request_model: str | None = None
    provider: str | None = None
    host: str | None = None
    region: str | None = None
    service_tier: str | None = None
    speed: str | None = None
    inference_geo: str | None = None


class Terms(Struct, frozen=True):
    rule: Rule
    # Together they cover all times and sizes, without overlap.
    bands: list[Band]
    tier: str
    # The host is not a provider's, so the prices are those of the provider presumed to be behind it.
    behind_gateway: bool

    def rates(self, time_us: int, tokens: int) -> Rates:
        return next(band.rates for band in self.bands if band.holds(time_us, tokens))


class Catalog:
    def __init__(self, config: str | Path | None = None) -> None:
        self.config_path = find_config(config)
        self._user = read_file(self.config_path) if self.config_path else CatalogFile()
        self._bundled = bundled_file()
        self._list = PriceList()

    @property
    def price_date(self) -> date | None:
        return self._bundled.checked

    @property
    def price_source(self) -> str:
        own = f" and {self.config_path}" if self._user.prices else ""
        return f"genai-prices {self._list.version()}{own}"

    def terms(self, targets: Iterable[Target]) -> list[Terms]:
        found = [self._terms(target) for target in targets]
        self._list.version()
        self._list.save()
        return found

    def _terms(self, target: Target) -> Terms:
        host = (target.host or "").lower()
        operator = self._operator(host)
        model = self._model(target)
        seller = operator or self._seller_behind_gateway(target.provider, model)
        tier = tier_name(target.service_tier, target.speed)

        def matching(entries: list[_Entry]) -> list[_Entry]:
            return [
                entry
                for entry in entries
                if matches(entry.model, model, model_id(model), bare_model(model), target.model)
                and (entry.provider is None or _sells(entry.provider, seller))
                and (entry.host is None or matches(entry.host, host))
            ]

        rule = _merged(matching(self._bundled.rules + self._user.rules))
        own_prices = matching(self._user.prices)
        prices = matching(self._bundled.prices) + own_prices
        standard, includes_region = self._listed(seller, model, "standard")
        standard = standard or [Band(Rates())]
        at_tier = self._listed(seller, model, tier)[0] if tier != "standard" else standard
        regional = _is_regional(target, seller, model) and (
            not includes_region and all(price.input is None for price in own_prices)
        )
        factor = (rule.regional_factor or 1) if regional else 1

        bands = []
        for listed in at_tier or standard:
            for band in _pieces(listed, standard, prices):
                base = next(it.rates for it in standard if _covers(it, band))
                applied = _with_prices(base, [it for it in prices if _applies(it, band)], rule)
                if at_tier and (applied == _with_prices(base, [], rule) or not base.input):
                    rates = _with_prices(listed.rates, [], rule) if base.input else applied
                elif at_tier and base.input and listed.rates.input is not None:
                    rates = applied.times(listed.rates.input / base.input)
                else:
                    tier_factor = getattr(rule, f"{tier}_factor", None)
                    rates = Rates() if tier_factor is None else applied.times(tier_factor)
                bands.append(replace(band, rates=replace(rates.times(factor), storage=applied.storage)))
        return Terms(rule, bands, tier, bool(host) and not operator and not own_prices)

    def _operator(self, host: str) -> str | None:
        for pattern, provider in [*self._user.hosts.items(), *self._bundled.hosts.items()]:
            if matches(pattern, host):
                return provider_id(provider)
        return self._list.provider(host=host) if host else None

    def _model(self, target: Target) -> str:
        """The response's model, unless it is nobody's and the name in the request has an alias."""
        model = target.model or target.request_model or ""
        if alias := self._alias(model):
            return alias
        if (alias := self._alias(target.request_model)) and not self._list.provider(model=bare_model(model)):
            return alias
        return model

    def _alias(self, name: str | None) -> str | None:
        return next((model for it, model in self._user.aliases.items() if matches(it, name)), None)

    def _seller_behind_gateway(self, provider: str | None, model: str) -> str | None:
        """A client says "openai" or "anthropic" of any host that speaks its format, so the model decides."""
        named = provider_id(provider or "")
        if named != "vertex":
            named = self._list.provider(name=named) or "" if named else ""
        if named and named not in ("openai", "anthropic"):
            return named
        if re.search(r"\b(?:anthropic|amazon)\.", model_id(model)):
            return "aws"
        return self._list.provider(model=bare_model(model))

    def _listed(self, seller: str | None, model: str, tier: str) -> tuple[list[Band], bool]:
        """The list prices, and whether they already hold the regional surcharge, as Bedrock's do."""
        if seller is None:
            return [], False
        lister = "google" if seller == "vertex" else seller
        name, bare = model_id(model), bare_model(model)
        # Bedrock lists some models under their inference profiles only.
        spellings = (name, f"us.{name}", name.partition("/")[2]) if seller == "aws" else (name, bare)
        for spelling in filter(None, spellings):
            if bands := self._list.bands(lister, spelling, tier):
                return bands, seller == "aws"
        maker = self._list.provider(model=bare) if seller in _RESELLERS else None
        return self._list.bands(maker, bare, tier) if maker else [], False


def _sells(providers: str | list[str], seller: str | None) -> bool:
    named = [providers] if isinstance(providers, str) else providers
    return matches([provider_id(name) for name in named], seller)


def _merged(rules: list[Rule]) -> Rule:
    fields = {name: value for rule in rules for name, value in asdict(rule).items() if value is not None}
    return Rule(**{"model": "*", **fields})


def _is_regional(target: Target, seller: str | None, model: str) -> bool:
    if seller == "aws":
        return "global." not in model_id(model)
    if seller == "vertex":
        region = target.region or (target.host or "").partition("aiplatform")[0].rstrip("-") or "global"
        if ".rep." in (target.host or "") or region in ("us", "eu"):
            return True
        return (
            "claude" in model.lower()
            and region != "global"
            and bool(target.region or "-aiplatform" in (target.host or ""))
        )
    return target.inference_geo == "us" or bool(_OPENAI_REGION.match(target.host or ""))


def _pieces(band: Band, standard: list[Band], prices: list[Price]) -> list[Band]:
    """The band, split wherever a standard price or an entry of a catalog file starts or ends."""
    dates = {midnight_us(day) for price in prices for day in (price.since, price.until) if day}
    sizes = {price.above_tokens + 1 for price in prices if price.above_tokens}
    times = cut(band.time_us, dates | {it.time_us[0] for it in standard})
    tokens = cut(band.tokens, sizes | {it.tokens[0] for it in standard})
    return [replace(band, time_us=time_us, tokens=size) for time_us, size in product(times, tokens)]


def _covers(outer: Band, inner: Band) -> bool:
    pairs = ((outer.time_us, inner.time_us), (outer.week_s, inner.week_s), (outer.tokens, inner.tokens))
    return all(whole[0] <= part[0] < whole[1] for whole, part in pairs)


def _applies(price: Price, band: Band) -> bool:
    since = midnight_us(price.since) if price.since else -ENDLESS
    until = midnight_us(price.until) if price.until else ENDLESS
    return since <= band.time_us[0] < until and (
        not price.above_tokens or band.tokens[0] > price.above_tokens
    )


def _with_prices(rates: Rates, prices: list[Price], rule: Rule) -> Rates:
    """A new input price takes the other prices along in proportion, unless they are given too."""
    for price in prices:
        if price.input is not None:
            scaled = rates.times(price.input / rates.input) if rates.input else Rates()
            rates = replace(scaled, input=price.input, storage=rates.storage)
        given = {name: getattr(price, name) for name in Rates.__struct_fields__}
        rates = replace(rates, **{name: amount for name, amount in given.items() if amount is not None})
        rates = rates.times(1 if price.factor is None else price.factor)
    if rates.input is None:
        return Rates(storage=rates.storage)
    ratios = {
        "read": rule.read_ratio if rates.input else 0,
        "write": 1 if rule.write_ratio is None else rule.write_ratio,
        "long_write": rule.long_write_ratio,
    }
    missing = {name: ratio for name, ratio in ratios.items() if getattr(rates, name) is None}
    return replace(rates, **{name: rates.input * it for name, it in missing.items() if it is not None})

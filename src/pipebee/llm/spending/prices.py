"""What a model costs and how much it can read."""

import time
from dataclasses import asdict, dataclass, replace
from typing import Any

from pipebee.core import jsonio
from pipebee.core.config import Config
from pipebee.core.errors import UsageError
from pipebee.core.state import Database
from pipebee.core.text import public_address
from pipebee.llm import catalog
from pipebee.llm.models import Model
from pipebee.llm.types import Usage

_REMEMBER_SECONDS = 24 * 3600
_RATES = ("input", "output", "cache_read", "cache_write")


@dataclass(frozen=True)
class Rates:
    """USD per million tokens, for a prompt of more than `above_tokens`."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    above_tokens: int = -1


@dataclass(frozen=True)
class ModelInfo:
    """A model's price and context window. An unknown price has high `tiers` to count against budgets."""

    tiers: tuple[Rates, ...]
    price_known: bool = True
    context_tokens: int | None = None

    @property
    def free(self) -> bool:
        return not any(rates.input or rates.output for rates in self.tiers)

    def usd(self, usage: Usage) -> float:
        rates = self._rates(usage.input_tokens)
        fresh = max(0, usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens)
        cached = usage.cache_read_tokens * rates.cache_read + usage.cache_write_tokens * rates.cache_write
        cached += usage.hour_write_tokens * (rates.input * catalog.HOUR_CACHE_WRITE_FACTOR - rates.cache_write)
        return round((fresh * rates.input + cached + usage.output_tokens * rates.output) / 1e6, 9)

    def known_usd(self, usage: Usage) -> float | None:
        return self.usd(usage) if self.price_known else None

    def worst_case(self, input_tokens: int) -> tuple[float, float]:
        """The most USD that this much input can cost, and the USD of each output token after it."""
        rates = self._rates(input_tokens)
        return input_tokens * max(rates.input, rates.cache_read, rates.cache_write) / 1e6, rates.output / 1e6

    def times(self, factor: float) -> "ModelInfo":
        """The same at a discount."""
        tiers = (replace(rates, **{name: getattr(rates, name) * factor for name in _RATES}) for rates in self.tiers)
        return replace(self, tiers=tuple(tiers))

    def _rates(self, input_tokens: int) -> Rates:
        return next(rates for rates in reversed(self.tiers) if input_tokens > rates.above_tokens)


def _flat(input: float, output: float, cache_read: float | None = None, cache_write: float | None = None) -> Rates:
    read, write = (input if rate is None else rate for rate in (cache_read, cache_write))
    return Rates(input, output, read, write)


def declared(model: Model, config: Config) -> dict[str, float]:
    """The rates that the user has given for a model, if any."""
    names = (model.spec, f"{model.provider}:{model.name}", model.provider)
    return next(filter(None, (config.get("ai", "prices", name) for name in names)), {})


def model_info(model: Model, config: Config, store: Database) -> ModelInfo:
    """The configured price and window, else the listed ones, which also hold behind a loopback proxy."""
    context = config.of_provider(model.provider, "context")
    if model.embedded:
        context = context or catalog.EMBEDDED_CONTEXT_TOKENS
    listed = _listed(model, store) if model.vendor.prices_id or not model.on_this_machine else {}
    context = context or listed.get("context_tokens")
    if rates := declared(model, config):
        if not {"input", "output"} <= rates.keys():
            raise UsageError(f'{config.path}: the price of "{model.spec}" needs both input and output')
        return ModelInfo((_flat(**rates),), True, context)
    if listed.get("tiers"):
        return ModelInfo(tuple(Rates(**rates) for rates in listed["tiers"]), True, context)
    if model.on_this_machine:
        return ModelInfo((_flat(0, 0),), True, context)
    return ModelInfo((_flat(*catalog.UNKNOWN_USD_PER_MTOK),), False, context)


def _listed(model: Model, store: Database) -> dict[str, Any]:
    """genai-prices takes longer to import than a request takes to prepare, so its answer is remembered."""
    key, now = f"{model.spec} {public_address(model.base_url)}", time.time()
    rows = store.run("SELECT facts FROM facts WHERE model = ? AND looked_up > ?", (key, now - _REMEMBER_SECONDS))
    listed: dict[str, Any] = jsonio.loads(rows[0][0].encode()) if rows else _look_up(model)
    if not rows:
        store.run("INSERT OR REPLACE INTO facts VALUES (?, ?, ?)", (key, now, jsonio.as_text(listed)))
    return listed


def _look_up(model: Model) -> dict[str, Any]:
    from datetime import UTC, datetime, timedelta

    import genai_prices

    places: list[dict[str, Any]] = [{"provider_api_url": model.base_url}]
    if prices_id := model.vendor.prices_id:
        places.append({"provider_id": prices_id})
    usage = genai_prices.Usage(input_tokens=1000, output_tokens=1000)
    # Some prices follow the time of day. The dearest is the one that keeps a ceiling.
    times = [datetime.now(UTC) + timedelta(hours=hours) for hours in range(0, 25, 2)]
    for place in places:
        try:
            quotes = [genai_prices.calc_price(usage, model.name, genai_request_timestamp=at, **place) for at in times]
        except LookupError:
            continue
        quote = max(quotes, key=lambda quote: quote.total_price)
        tiers = _tiers([getattr(quote.model_price, f"{name}_mtok", None) for name in _RATES])
        return {"tiers": tiers, "context_tokens": quote.model.context_window}
    return {}


def _tiers(prices: list[Any]) -> list[dict[str, Any]]:
    """Rates from four prices, each a number, a tiered price or None."""
    if prices[0] is None:
        return []

    def rate(price: Any, above_tokens: int) -> Any:
        reached = [tier.price for tier in getattr(price, "tiers", ()) if tier.start <= above_tokens]
        return None if price is None else float(reached[-1] if reached else getattr(price, "base", price))

    starts = sorted({-1, *(tier.start for price in prices for tier in getattr(price, "tiers", ()))})
    prices[1] = prices[1] or 0
    return [asdict(_flat(*(rate(price, start) for price in prices))) | {"above_tokens": start} for start in starts]

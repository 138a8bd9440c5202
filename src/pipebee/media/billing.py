"""What a media request costs, and sending it through the client."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from pipebee.llm import catalog
from pipebee.llm.client import Client
from pipebee.llm.models import Model
from pipebee.llm.sending.calls import RouteCall
from pipebee.llm.spending import prices
from pipebee.llm.types import Http, RouteReply, Usage

T = TypeVar("T")


@dataclass(frozen=True)
class MediaUsage:
    """What a request is billed by, in genai-prices' names. Totals include their image and audio parts."""

    input_tokens: int = 0
    output_tokens: int = 0
    input_image_tokens: int = 0
    input_audio_tokens: int = 0
    output_image_tokens: int = 0
    input_characters: int = 0
    audio_seconds: float = 0

    @property
    def usage(self) -> Usage:
        return Usage(self.input_tokens, self.output_tokens)


@dataclass(frozen=True)
class MediaReply:
    """A route's answer, with what the server says it used. `refusal` is why there is no answer."""

    value: Any
    used: MediaUsage | None = None
    refusal: str = ""


def send_paid(
    client: Client, model: Model, run: Callable[[Http], MediaReply], likely: MediaUsage, worst: MediaUsage
) -> Any:
    """The value of `run`, with `worst` reserved beforehand. A dry run counts `likely`."""
    info = client.model_info(model)

    def usd(used: MediaUsage) -> float | None:
        listed = _listed_usd(client, model, used)
        return listed if listed is not None else info.known_usd(used.usage)

    def attempt(http: Http) -> RouteReply[Any]:
        outcome = run(http)
        used = _consistent(outcome.used or MediaUsage(), worst)
        counted = bool(used.input_tokens or used.output_tokens)
        # Without a count of tokens, the cost is known only where tokens make no difference to it.
        known = counted or usd(used) == usd(replace(used, input_tokens=10**6, output_tokens=10**6))
        usage = used.usage if counted else None
        return RouteReply(outcome.value, outcome.refusal or "done", usage, usd(used) if known else None)

    worst_usd = usd(worst)
    if worst_usd is None:
        worst_usd = info.usd(worst.usage)
    call = RouteCall(client.endpoint(model), attempt, worst_usd, lambda: (likely.usage, usd(likely)))
    return client.execute(call).value


def _consistent(told: MediaUsage, worst: MediaUsage) -> MediaUsage:
    """The reported usage without its odd figures: a null, or a part that is larger than its whole."""
    read, written = told.input_tokens or 0, told.output_tokens or 0
    return MediaUsage(
        read,
        written,
        min(told.input_image_tokens or 0, read),
        min(told.input_audio_tokens or 0, read),
        min(told.output_image_tokens or 0, written),
        worst.input_characters,
        told.audio_seconds or worst.audio_seconds,
    )


def send_free(client: Client, model: Model, run: Callable[[Http], T]) -> T:
    """The value of `run`, on a route that is not charged for."""
    return client.execute(RouteCall(client.endpoint(model), lambda http: RouteReply(run(http)))).value


def post(http: Http, path: str, body: dict[str, Any]) -> Any:
    """Send JSON, and return the response."""
    return http("POST", path, json=_encodable(body))


def _encodable(value: Any) -> Any:
    """A record may hold half of a surrogate pair, which UTF-8 cannot."""
    if isinstance(value, dict):
        return {name: _encodable(each) for name, each in value.items()}
    if isinstance(value, list):
        return [_encodable(each) for each in value]
    return value.encode(errors="replace").decode() if isinstance(value, str) and not value.isascii() else value


def _listed_usd(client: Client, model: Model, used: MediaUsage) -> float | None:
    """The client's own prices are for text; pictures, sound and minutes have other rates."""
    declared = prices.declared(model, client.config)
    prices_id = model.vendor.prices_id
    if declared or (model.on_this_machine and not prices_id):
        return None
    return _quote(model.name, prices_id, model.base_url, used)


@functools.lru_cache(maxsize=256)
def _quote(name: str, prices_id: str, base_url: str, used: MediaUsage) -> float | None:
    import genai_prices

    place: dict[str, Any] = {"provider_id": prices_id} if prices_id else {"provider_api_url": base_url}
    usage = genai_prices.Usage(**vars(used), input_audio_seconds=used.audio_seconds)
    try:
        return round(float(genai_prices.calc_price(usage, name, **place).total_price), 9)
    except LookupError:
        return _quote(catalog.PRICED_LIKE[name], prices_id, base_url, used) if name in catalog.PRICED_LIKE else None

"""Asking providers about themselves: which models they have, and whether one answers."""

import contextlib
import dataclasses
import os
import time
from collections.abc import Iterator
from typing import Any

from pipebee.core import jsonio, limits
from pipebee.core.config import MEDIA_OPERATIONS, Config
from pipebee.core.errors import RecordError, UsageError
from pipebee.llm import catalog, models
from pipebee.llm.client import Client
from pipebee.llm.models import Model
from pipebee.llm.providers import chat_adapter
from pipebee.llm.sending.calls import RouteCall
from pipebee.llm.spending import prices
from pipebee.llm.types import CutOff, Http, Message, Request, RouteReply

_PING_TOKENS = 16
_PRICES = ("input", "output", "cache_read", "cache_write")


def routes(config: Config) -> list[str]:
    """The operations that have a chat model of their own."""
    return [name for name in config.get("ai", "routing") or () if name not in ("ai", "embed", *MEDIA_OPERATIONS)]


def configured_providers(config: Config) -> list[str]:
    """The providers with a catalogue that have a key or an address, or that a setting names."""
    specs = [os.environ.get("AI_MODEL"), config.get("ai", "model"), *(config.get("ai", "routing") or {}).values()]
    named = {spec.partition(":")[0] for spec in specs if spec}
    return config.own_providers + [
        name
        for name, provider in catalog.PROVIDERS.items()
        if provider.wire
        and provider.base_url_env
        and (name in named or not provider.only_when_named)
        and (
            name in named
            or models.key_source(config, name)
            or (
                not provider.needs_key and (os.environ.get(provider.base_url_env) or config.get("ai", name, "base_url"))
            )
        )
    ]


def catalogue(client: Client, provider: str) -> list[dict[str, Any]]:
    """A provider's models as it lists them now, with the prices that a run would count, in USD a million tokens."""
    default = client.model(provider)
    listed: dict[str, int | None] = {default.name: None}
    if default.base_url and default.vendor.lists_models:
        check_live(client, default)
        call = RouteCall(client.endpoint(default), lambda http: RouteReply(dict(_pages(default, http))))
        listed = client.execute(call, attempts=2).value
    return [_entry(client, dataclasses.replace(default, name=name), listed[name]) for name in sorted(listed)]


def _pages(model: Model, http: Http) -> Iterator[tuple[str, int | None]]:
    """Each model's name, and its context window if that is given."""
    adapter = chat_adapter(model)
    path = adapter.models_path(model.base_url)
    cursor: dict[str, str] = {}
    for _ in range(limits.CATALOGUE_PAGES):
        page = jsonio.loads(http("GET", path, params=cursor, seconds=limits.PROBE_SECONDS).content)
        page = {"data": page} if isinstance(page, list) else page  # Together
        for each in page.get("data") or page.get("models") or ():
            if each.get("lifecycle") != "retired":
                name = each.get("id") or each["name"]
                window = each.get("max_input_tokens") or each.get("inputTokenLimit") or each.get("context_length")
                window = window or each.get("context_window") or each.get("max_context_length")
                yield name.removeprefix(model.vendor.model_prefix), window
        if page.get("nextPageToken"):
            cursor = {"pageToken": page["nextPageToken"]}
        elif page.get("has_more"):
            cursor = {adapter.models_cursor: page["last_id"]}
        else:
            return
    raise RecordError(f"the list of {model.provider}'s models did not end within {limits.CATALOGUE_PAGES} pages")


def _entry(client: Client, model: Model, window: int | None) -> dict[str, Any]:
    info = prices.model_info(model, client.config, client.ledger.store)
    rates = {name: getattr(info.tiers[0], name) if info.price_known else None for name in _PRICES}
    return {"model": model.spec, **rates, "context": window or info.context_tokens}


def ping(client: Client, model: Model) -> dict[str, Any]:
    """Send one short request, with no cache and no second try, and time it."""
    import pipebee.llm.sending.transport  # noqa: F401 - like the prices, loaded before the clock starts

    check_live(client, model)
    client.model_info(model)
    request = Request(
        (Message("user", "Say OK."),),
        _PING_TOKENS,
        plain=True,
        skip_thinking=True,
        timeout_seconds=client.settings.timeout or limits.PROBE_SECONDS,
    )
    started = time.monotonic()
    with contextlib.suppress(CutOff):  # it answered
        client.send(model, request, attempts=1)
    return {"model": model.spec, "latency_ms": round((time.monotonic() - started) * 1000)}


def check_live(client: Client, model: Model) -> None:
    """Raise UsageError if no real model may be called."""
    if client.mock.only or model.is_mock:
        raise UsageError(f"only mocks may answer, so {model.spec} is not called")

"""Which model does a media operation."""

import dataclasses
import os
import re

from pipebee.core.errors import UsageError
from pipebee.llm import catalog, models
from pipebee.llm.client import Client
from pipebee.llm.models import Model

_ADVICE = {
    ("speak", "openai"): " (OpenAI is retiring its speech route)",
    ("moderate", ""): "; ai-classify --multi does such work with any model",
}


def choose(client: Client) -> Model:
    """The model for the client's operation.

    AI_MODEL and ai.model usually name a chat model, and then give only the provider.
    """
    operation, config = client.operation, client.config
    route = catalog.MEDIA[operation]
    general, general_by = os.environ.get("AI_MODEL", ""), "AI_MODEL"
    routed = config.get("ai", "routing", operation)
    if client.settings.model:
        return _model(client, client.settings.model, "-m")
    if routed and not (general == "mock" or re.search(route.names, general)):
        return _model(client, routed, f"ai.routing.{operation}")
    if not general:
        general, general_by = config.get("ai", "model") or "", "ai.model"
    provider, _, name = general.strip().partition(":")
    if provider in ("mock", *route.models):
        fits = provider == "compat" or re.search(route.names, name)
        return _model(client, general if fits else provider, general_by)
    if client.mock.only:
        return _model(client, "mock", "")
    if provider and catalog.provider(provider).keeps_text_local:
        # Whoever keeps text on this machine would not expect pictures and sound to leave it.
        return _model(client, provider, general_by)
    for provider in route.models:
        if source := models.key_source(config, provider):
            return _model(client, provider, source)
    keys = " or ".join(catalog.PROVIDERS[name].key_envs[0] for name in route.models if name != "compat")
    raise UsageError(f"no provider is set up for this; set {keys}, or name one with -m")


def _model(client: Client, spec: str, chosen_by: str) -> Model:
    operation = client.operation
    offered = catalog.MEDIA[operation].models
    provider, _, name = spec.strip().partition(":")
    if provider != "mock" and provider not in offered:
        advice = _ADVICE.get((operation, provider)) or _ADVICE.get((operation, ""), "")
        raise UsageError(f"{chosen_by}: {provider} has no route for this; use -m {' or -m '.join(offered)}{advice}")
    model = models.choose(client.config, operation, f"{provider}:{name or offered.get(provider, '')}")
    model = dataclasses.replace(model, chosen_by=chosen_by)
    if chat_path := model.vendor.chat_path:  # media use its own routes, even if chat is set to go by OpenAI's
        return dataclasses.replace(model, wire=model.vendor.wire, base_url=model.base_url.removesuffix(chat_path))
    return model

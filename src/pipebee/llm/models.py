"""Which model a call goes to, and where that is."""

import ipaddress
import os
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from pipebee.core import limits
from pipebee.core.config import Config
from pipebee.core.errors import UsageError, suggest
from pipebee.core.files import read_text
from pipebee.llm import addresses, catalog
from pipebee.llm.traits import Traits, embedding_prefixes, traits_of

# After the name of an embedding model that has prefixes, these say whether its vectors are made with them.
_PREFIXED, _PLAIN = "+prefixed", "+plain"


@dataclass(frozen=True)
class Model:
    """A model at an address. `chosen_by` says who named it, and is empty when nobody did."""

    provider: str
    name: str
    wire: str
    base_url: str
    traits: Traits
    chosen_by: str
    is_prefixed: bool = False  # it embeds each text after the prefix for its role

    @property
    def spec(self) -> str:
        """The model as `-m` takes it."""
        if self.vendor.alias_of or self.is_mock:
            return self.provider
        return f"{self.provider}:{self.name}{_PREFIXED if self.is_prefixed else ''}"

    @property
    def vendor(self) -> catalog.Provider:
        """Its provider's row in the catalogue."""
        return catalog.provider(self.provider)

    @property
    def embedder(self) -> catalog.Embedder:
        """Its provider's embedding route, which it is known to have."""
        assert self.vendor.embedder
        return self.vendor.embedder

    @property
    def chats(self) -> bool:
        return self.wire in catalog.CHAT_WIRES

    @property
    def embedded(self) -> bool:
        return self.vendor.embedded

    @property
    def judges_by_similarity(self) -> bool:
        """Whether the model is too small to judge records, so that operators compare embeddings instead."""
        return self.vendor.judges_by_similarity

    @property
    def is_mock(self) -> bool:
        return self.provider == "mock"

    @property
    def on_this_machine(self) -> bool:
        return not self.base_url or is_loopback(self.base_url)


def _named(*choices: tuple[str | None, str]) -> tuple[str, str] | None:
    return next(((spec, chosen_by) for spec, chosen_by in choices if spec), None)


def choose(config: Config, operation: str, spec: str | None = None, *, elsewhere: bool = False) -> Model:
    """The model for an operation: the first that is named, else the first with a key, else `local`.

    If it is reached from `elsewhere`, it needs no address here.
    """
    keyed = [
        name
        for name, provider in catalog.PROVIDERS.items()
        if provider.needs_key and provider.wire and not provider.only_when_named
    ]
    family = operation.partition("-")[0]  # ss-vm is routed as ss, unless it has a route of its own
    spec, chosen_by = (
        _named(
            (spec, "-m"),
            (os.environ.get("AI_MODEL"), "AI_MODEL"),
            *((config.get("ai", "routing", route), f"ai.routing.{route}") for route in (operation, family)),
            (config.get("ai", "model"), "ai.model"),
        )
        or next(((name, source) for name in keyed if (source := key_source(config, name))), None)
        or ("local", "")
    )
    chatting = [name for name, each in catalog.PROVIDERS.items() if each.wire]
    provider_name, name = _split(spec, chosen_by, chatting + config.own_providers)
    provider = catalog.provider(provider_name)
    if name and provider.alias_of:
        raise UsageError(f"{chosen_by}: {provider_name} takes no model name; use {provider.alias_of}:{name}")
    name = name or config.of_provider(provider_name, "model") or provider.default_model
    if provider.embedded and (name.startswith(("/", ".", "~")) or name.endswith(".gguf")):
        name = os.path.abspath(os.path.expanduser(name))
    is_served = not (provider.embedded or provider_name == "mock")
    base_url = addresses.base_url(config, provider_name, required=not elsewhere) if is_served else ""
    route = next((route for route in provider.routes if re.search(route.names, name)), None)
    if route and base_url and not urlsplit(base_url).path:
        base_url += route.path
    imitated = provider.wire_at_other_hosts and catalog.provider_at(base_url) is not provider
    usual_wire = route.wire if route else provider.wire_at_other_hosts if imitated else provider.wire
    wire = config.of_provider(provider_name, "wire") or usual_wire
    if wire not in catalog.CHAT_WIRES:
        setting = f"{config.provider_table(provider_name)}.wire"
        raise UsageError(f"{config.path}: {setting}: {suggest(wire, catalog.CHAT_WIRES)}")
    if wire == "chat" and base_url == provider.base_url:
        base_url += provider.chat_path
    return Model(provider_name, name, wire, base_url, traits_of(name), chosen_by)


def choose_embedder(config: Config, spec: str | None = None, default: str | None = None) -> Model:
    """The embedding model: the first that is named, else `default`, else Voyage if it has a key, else MiniLM.

    `default` is the model of vectors that are already there. If they were made without prefixes, so are new ones.
    """
    spec, chosen_by = _named(
        (spec, "the embedding model"),
        (os.environ.get("AI_EMBED_MODEL"), "AI_EMBED_MODEL"),
        (config.get("ai", "routing", "embed"), "ai.routing.embed"),
    ) or (default or ("voyage" if key_source(config, "voyage") else "local"), "")
    wants_plain, wants_prefixes = spec.endswith(_PLAIN), spec.endswith(_PREFIXED)
    spec = spec.removesuffix(_PLAIN).removesuffix(_PREFIXED)
    if spec in catalog.PROVIDERS:
        spec = catalog.PROVIDERS[spec].alias_of or spec
    provider_name, name = _split(spec, chosen_by, [*catalog.EMBEDDERS, *config.own_providers])
    embedder = catalog.EMBEDDERS.get(provider_name, catalog.EMBEDDERS["compat"])
    if not embedder.wire and name not in ("", embedder.default_model):
        raise UsageError(f"{chosen_by}: {provider_name} embeds only with {embedder.default_model}")
    name = name or embedder.default_model
    base_url = addresses.base_url(config, provider_name) if embedder.wire else ""
    is_plain = wants_plain or (default == f"{provider_name}:{name}" and not wants_prefixes)
    is_prefixed = bool(embedding_prefixes(name)) and not is_plain
    return Model(provider_name, name, embedder.wire, base_url, Traits(), chosen_by, is_prefixed)


def jobs(config: Config, model: Model, requested: int | None) -> int:
    """How many requests one process may have in flight."""
    default = catalog.EMBEDDED_JOBS if model.embedded else limits.JOBS
    return min(requested or config.of_provider(model.provider, "jobs") or default, limits.MAX_JOBS)


def _split(spec: str, chosen_by: str, providers: list[str]) -> tuple[str, str]:
    provider, _, name = spec.strip().partition(":")
    if provider in providers:
        return provider, name
    cause = "has no such models" if provider in catalog.PROVIDERS else "is no provider"
    raise UsageError(
        f"{chosen_by}: a model is PROVIDER or PROVIDER:MODEL, and {provider!r} {cause}; {suggest(provider, providers)}"
    )


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _key_envs(config: Config, provider: str) -> tuple[str, ...]:
    named = config.of_provider(provider, "api_key_env")
    return (named,) if named else catalog.provider(provider).key_envs


def key_source(config: Config, provider: str) -> str:
    """The variable or setting that holds a provider's key, or "" if none does."""
    for name in _key_envs(config, provider):
        if os.environ.get(name, "").strip():
            return name
    return f"{config.provider_table(provider)}.api_key_file" if config.of_provider(provider, "api_key_file") else ""


def api_key(config: Config, model: Model) -> str:
    """The key for `model`, or "" if it can do without. No provider is ever given another's."""
    source = key_source(config, model.provider)
    if not source:
        if model.vendor.needs_key and not model.on_this_machine:
            variable = _key_envs(config, model.provider)[0]
            raise UsageError(f"{model.provider} needs a key; set {variable} or ai.{model.provider}.api_key_file")
        return ""
    key = os.environ.get(source) or read_text(config.resolve(config.of_provider(model.provider, "api_key_file")))
    key = key.strip()
    if not (key and key.isascii() and key.isprintable() and " " not in key):
        raise UsageError(f"{source} must hold just the key, on one line")
    return key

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
from pipebee.llm import catalog


@dataclass(frozen=True)
class Model:
    """A model at an address. `chosen_by` says who named it, and is empty when nobody did."""

    provider: str
    name: str
    wire: str
    base_url: str
    traits: catalog.Traits
    chosen_by: str

    @property
    def spec(self) -> str:
        """The model as `-m` takes it."""
        return self.provider if self.vendor.alias_of or self.is_mock else f"{self.provider}:{self.name}"

    @property
    def vendor(self) -> catalog.Provider:
        """Its provider's row in the catalogue."""
        return catalog.PROVIDERS[self.provider]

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
    keyed = [name for name, provider in catalog.PROVIDERS.items() if provider.needs_key and provider.wire]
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
    provider_name, name = _split(spec, chosen_by, [name for name, each in catalog.PROVIDERS.items() if each.wire])
    provider = catalog.PROVIDERS[provider_name]
    if name and provider.alias_of:
        raise UsageError(f"{chosen_by}: {provider_name} takes no model name; use {provider.alias_of}:{name}")
    name = name or config.get("ai", provider_name, "model") or provider.default_model
    if provider.embedded and (name.startswith(("/", ".", "~")) or name.endswith(".gguf")):
        name = os.path.abspath(os.path.expanduser(name))
    is_served = not (provider.embedded or provider_name == "mock")
    base_url = _base_url(config, provider_name, required=not elsewhere) if is_served else ""
    imitated = urlsplit(base_url).hostname != urlsplit(provider.base_url).hostname
    wire = config.get("ai", provider_name, "wire") or (imitated and provider.wire_at_other_hosts) or provider.wire
    if wire not in catalog.CHAT_WIRES:
        raise UsageError(f"{config.path}: ai.{provider_name}.wire: {suggest(wire, catalog.CHAT_WIRES)}")
    if wire == "chat" and base_url == provider.base_url:
        base_url += provider.chat_path
    return Model(provider_name, name, wire, base_url, catalog.traits_of(name), chosen_by)


def choose_embedder(config: Config, spec: str | None = None, default: str | None = None) -> Model:
    """The embedding model: the first that is named, else `default`, else Voyage if it has a key, else MiniLM."""
    spec, chosen_by = _named(
        (spec, "the embedding model"),
        (os.environ.get("AI_EMBED_MODEL"), "AI_EMBED_MODEL"),
        (config.get("ai", "routing", "embed"), "ai.routing.embed"),
    ) or (default or ("voyage" if key_source(config, "voyage") else "local"), "")
    if spec in catalog.PROVIDERS:
        spec = catalog.PROVIDERS[spec].alias_of or spec
    provider_name, name = _split(spec, chosen_by, list(catalog.EMBEDDERS))
    embedder = catalog.EMBEDDERS[provider_name]
    if not embedder.wire and name not in ("", embedder.default_model):
        raise UsageError(f"{chosen_by}: {provider_name} embeds only with {embedder.default_model}")
    base_url = _base_url(config, provider_name) if embedder.wire else ""
    return Model(provider_name, name or embedder.default_model, embedder.wire, base_url, catalog.Traits(), chosen_by)


def jobs(config: Config, model: Model, requested: int | None) -> int:
    """How many requests one process may have in flight."""
    default = catalog.EMBEDDED_JOBS if model.embedded else limits.JOBS
    return min(requested or config.get("ai", model.provider, "jobs") or default, limits.MAX_JOBS)


def _split(spec: str, chosen_by: str, providers: list[str]) -> tuple[str, str]:
    provider, _, name = spec.strip().partition(":")
    if provider in providers:
        return provider, name
    cause = "has no such models" if provider in catalog.PROVIDERS else "is no provider"
    raise UsageError(
        f"{chosen_by}: a model is PROVIDER or PROVIDER:MODEL, and {provider!r} {cause}; {suggest(provider, providers)}"
    )


def _base_url(config: Config, name: str, *, required: bool = True) -> str:
    provider = catalog.PROVIDERS[name]
    url: str = os.environ.get(provider.base_url_env) or config.get("ai", name, "base_url") or provider.base_url
    url = url.strip().rstrip("/").removesuffix("/chat/completions")
    try:
        if provider.takes_bare_host:
            url = _completed_url(url, urlsplit(provider.base_url).port)
        elif provider.version_path and "?" not in url and not re.search(r"/v\d", urlsplit(url).path):
            url += provider.version_path
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable()
    except ValueError:
        valid = False
    if not valid and (url or required):
        setting = " or ".join(filter(None, [provider.base_url_env, f"ai.{name}.base_url"]))
        raise UsageError(f"{name} needs an address such as http://localhost:1234/v1; set {setting}")
    return url


def _completed_url(host: str, default_port: int | None) -> str:
    """The URL for an address that may lack the scheme, the host or the port."""
    if "://" not in host:
        parts = urlsplit("//" + host)
        address = "127.0.0.1" if parts.hostname in (None, "0.0.0.0") else parts.hostname or ""
        address = f"[{address}]" if ":" in address else address
        host = f"http://{address}:{parts.port or default_port}{parts.path}"
    return host.removesuffix("/v1") + "/v1"


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _key_envs(config: Config, provider: str) -> tuple[str, ...]:
    named = config.get("ai", provider, "api_key_env")
    return (named,) if named else catalog.PROVIDERS[provider].key_envs


def key_source(config: Config, provider: str) -> str:
    """The variable or setting that holds a provider's key, or "" if none does."""
    for name in _key_envs(config, provider):
        if os.environ.get(name, "").strip():
            return name
    return f"ai.{provider}.api_key_file" if config.get("ai", provider, "api_key_file") else ""


def api_key(config: Config, model: Model) -> str:
    """The key for `model`, or "" if it can do without. No provider is ever given another's."""
    source = key_source(config, model.provider)
    if not source:
        if catalog.PROVIDERS[model.provider].needs_key and not model.on_this_machine:
            variable = _key_envs(config, model.provider)[0]
            raise UsageError(f"{model.provider} needs a key; set {variable} or ai.{model.provider}.api_key_file")
        return ""
    key = os.environ.get(source) or read_text(config.resolve(config.get("ai", model.provider, "api_key_file")))
    key = key.strip()
    if not (key and key.isascii() and key.isprintable() and " " not in key):
        raise UsageError(f"{source} must hold just the key, on one line")
    return key

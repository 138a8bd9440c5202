"""Where a provider is."""

import os
import re
from urllib.parse import urlsplit

from pipebee.core.config import Config
from pipebee.core.errors import UsageError
from pipebee.llm import catalog


def base_url(config: Config, name: str, *, required: bool = True) -> str:
    """The address from the environment, else from the configuration, else the provider's own."""
    provider = catalog.provider(name)
    url: str = os.environ.get(provider.base_url_env) or config.of_provider(name, "base_url") or ""
    url = url.strip().rstrip("/").removesuffix("/chat/completions")
    try:
        if name in _CLOUDS and (url or required):
            url = _CLOUDS[name](url)
        url = url or provider.base_url
        if provider.takes_bare_host:
            url = _completed_url(url, urlsplit(provider.base_url).port)
        elif url and provider.version_path and "?" not in url and not re.search(r"/v\d", urlsplit(url).path):
            url = url.removesuffix(provider.version_path.rpartition("/")[0]) + provider.version_path
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable()
    except ValueError:
        valid = False
    if not valid and (url or required):
        setting = " or ".join(filter(None, [provider.base_url_env, f"{config.provider_table(name)}.base_url"]))
        raise UsageError(f"{name} needs an address such as {provider.example_url}; set {setting}")
    return url


def _completed_url(host: str, default_port: int | None) -> str:
    """The URL for an address that may lack the scheme, the host or the port."""
    if "://" not in host:
        parts = urlsplit("//" + host)
        address = "127.0.0.1" if parts.hostname in (None, "0.0.0.0") else parts.hostname or ""
        address = f"[{address}]" if ":" in address else address
        host = f"http://{address}:{parts.port or default_port}{parts.path}"
    return host.removesuffix("/v1") + "/v1"


def _bedrock(url: str) -> str:
    return url or f"https://bedrock-runtime.{_name_in('bedrock', 'AWS_REGION', 'AWS_DEFAULT_REGION')}.amazonaws.com"


def _vertex(url: str) -> str:
    if "/projects/" in url:
        return url.removesuffix("/publishers/google") + "/publishers/google"
    project = _name_in("vertex", "GOOGLE_CLOUD_PROJECT")
    location = _name_in("vertex", "GOOGLE_CLOUD_LOCATION", default="global")
    hosts = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}
    root = url.removesuffix("/v1") or f"https://{hosts.get(location, f'{location}-aiplatform')}.googleapis.com"
    return f"{root}/v1/projects/{project}/locations/{location}/publishers/google"


def _name_in(provider: str, *variables: str, default: str = "") -> str:
    """A region or a project, which becomes part of an address."""
    for variable in variables:
        if value := os.environ.get(variable, "").strip():
            if not re.fullmatch(r"[a-z0-9-]+", value):
                raise UsageError(f"{variable} must hold only lower-case letters, digits and hyphens")
            return value
    if not default:
        raise UsageError(f"{provider} has no address; set {variables[0]} or ai.{provider}.base_url")
    return default


# Each makes the whole address from one that the user gave, which may be empty.
_CLOUDS = {"bedrock": _bedrock, "vertex": _vertex}

"""Which weights stand behind a local model's name, so that a replaced model does not get the old one's answers."""

import contextlib
import os
from typing import Any
from urllib.parse import urlsplit

from pipebee.core import jsonio, limits
from pipebee.core.config import Config
from pipebee.core.errors import UsageError
from pipebee.core.state import Database
from pipebee.llm import models
from pipebee.llm.facts import Fact
from pipebee.llm.models import Model
from pipebee.llm.types import MALFORMED

_PROBE_SECONDS = 2.0


def version(model: Model, config: Config, store: Database, *, may_connect: bool) -> Any:
    """A JSON value that changes with the weights, or 0. While they cannot be seen, it is the last one known."""
    is_embedded_chat = model.embedded and model.chats
    if not (is_embedded_chat or _is_self_hosted(model)):
        return 0
    fact = Fact(store, "version", model)
    known = fact.get()
    seen = _of_files(model) if is_embedded_chat else _of_server(model, config) if may_connect else None
    if known and seen in (None, known["seen"]):
        return known["version"]
    # The run that downloads a model cannot see it beforehand, so the first sight of it keeps that run's answers.
    current = 0 if seen is None or (known and known["seen"] is None) else seen
    if may_connect and (seen is not None or is_embedded_chat):
        fact.put({"seen": seen, "version": current})
    return current


def _is_self_hosted(model: Model) -> bool:
    """Hosted services use HTTPS, and give new weights a new name."""
    has_proxy = any(os.environ.get(name) for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"))
    return model.base_url.startswith("http://") and (model.on_this_machine or not has_proxy)


def _of_files(model: Model) -> Any:
    from pipebee.llm.embedded import local

    with contextlib.suppress(UsageError, OSError):
        return [_file_version(path) for path in local.source_files(model)] or None
    return None


def _file_version(path: str) -> Any:
    if os.path.basename(os.path.dirname(target := os.path.realpath(path))) == "blobs":
        return os.path.basename(target)  # Hugging Face and Ollama name a file by its digest
    status = os.stat(path)
    return [status.st_size, status.st_mtime_ns]


def _of_server(model: Model, config: Config) -> Any:
    root = urlsplit(model.base_url).path.removesuffix("/v1")
    with contextlib.suppress(UsageError, OSError, *MALFORMED):
        if model.wire.startswith("ollama"):
            digests = {
                each["name"].lower(): each["digest"] for each in _get(model, config, f"{root}/api/tags")["models"]
            }
            return digests.get(model.name.lower()) or digests[f"{model.name.lower()}:latest"]
        listed = {each["id"]: each for each in _get(model, config, f"{root}/v1/models")["data"]}
        entry = listed.get(model.name) or listed.get(f"{model.name}:latest")
        if entry is None:
            [entry] = listed.values()  # a server with one model answers to any name
        if entry.get("owned_by") == "library":  # Ollama. Other servers give the present time as `created`.
            return [entry["id"], entry["created"]]
        described = [entry["id"], entry.get("root"), *map((entry.get("meta") or {}).get, ("size", "n_params"))]
        if entry.get("owned_by") == "llamacpp":
            with contextlib.suppress(OSError, *MALFORMED):
                described.append(path := _get(model, config, f"{root}/props")["model_path"])
                described += [_file_version(path)] if model.on_this_machine and os.path.isabs(path) else []
        return described
    return None


def _get(model: Model, config: Config, path: str) -> Any:
    """With the standard module, since importing httpx2 would be most of a run whose answers are all cached."""
    import http.client

    address, key = urlsplit(model.base_url), models.api_key(config, model)
    connection = http.client.HTTPConnection(address.hostname or "", address.port, timeout=_PROBE_SECONDS)
    try:
        connection.request("GET", path, headers={"authorization": f"Bearer {key}"} if key else {})
        return jsonio.loads(connection.getresponse().read(limits.MIB))
    except http.client.HTTPException as error:
        raise OSError(error) from None
    finally:
        connection.close()

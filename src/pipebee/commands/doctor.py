"""The checks behind `pipebee doctor`."""

import contextlib
import functools
import importlib.util
import os
import platform
import shutil
from collections.abc import Callable, Iterator
from typing import Any

from pipebee.commands import NAMES
from pipebee.core import __version__
from pipebee.core.config import Config
from pipebee.core.errors import PipebeeError, UsageError
from pipebee.core.text import dollars, public_address
from pipebee.llm import models, survey
from pipebee.llm.cache import caches
from pipebee.llm.client import Client, Settings
from pipebee.llm.embedded import hub, local
from pipebee.llm.mock import Mock
from pipebee.llm.spending import prices
from pipebee.llm.spending.budget import Ledger, today

Finding = tuple[str, str]


def examine(config_path: str | None, spec: str | None = None, *, ping: bool = False) -> Iterator[dict[str, Any]]:
    """One record a check. Its status is ok, note or problem. `spec` is the one model to look at."""
    routes: list[str] = []
    with contextlib.suppress(PipebeeError):  # the check of the configuration says what is wrong with it
        routes = [] if spec else survey.routes(Config(config_path))
    checks: dict[str, Callable[[], Finding]] = {
        "version": lambda: ("ok", f"pipebee {__version__} on Python {platform.python_version()}"),
        "commands": _commands,
        "config": lambda: _config(Config(config_path)),
        "model": lambda: _model(Config(config_path), "ai", spec),
        **{
            f"model for {name}": functools.partial(lambda name: _model(Config(config_path), name), name)
            for name in routes
        },
        "mock": _mock,
        "state": lambda: _state(Config(config_path)),
        "extras": _extras,
    }
    for name, check in checks.items():
        try:
            status, text = check()
        except PipebeeError as error:
            status, text = "problem", str(error)
        yield {"check": name, "status": status, "text": text}
    pinged: set[str] = set()
    for operation in ["ai", *routes] if ping else ():
        try:
            with Client(operation, Settings(model=spec, config=config_path)) as client:
                model = client.model()
                if model.spec not in pinged:
                    pinged.add(model.spec)
                    yield {"check": "ping", **_ping(client, model)}
        except PipebeeError as error:
            yield {"check": "ping", "status": "problem", "text": str(error)}


def _ping(client: Client, model: models.Model) -> dict[str, Any]:
    if model.embedded and not local.is_downloaded(model):
        raise UsageError(f"{model.spec} is not downloaded; run `pipebee pull`")
    timed = survey.ping(client, model)
    return {"status": "ok", "text": f"{model.spec} answered in {timed['latency_ms']:,} ms", **timed}


def _is_ours(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            return b"pipebee.commands.launch" in file.read(4096)
    except OSError:
        return False


def _commands() -> Finding:
    found = {name: shutil.which(name) for name in NAMES}
    if shadowed := [f"{name} is {path}" for name, path in found.items() if path and not _is_ours(path)]:
        return "problem", f"shadowed on PATH: {', '.join(shadowed)}; put ours first, or run `pipebee COMMAND`"
    if missing := [name for name, path in found.items() if not path]:
        return "note", f"not on PATH: {', '.join(missing)}"
    return "ok", "all are on PATH"


def _config(config: Config) -> Finding:
    return "ok", config.path if os.path.exists(config.path) else f"defaults; there is no {config.path}"


def _model(config: Config, operation: str, spec: str | None = None) -> Finding:
    model = models.choose(config, operation, spec)
    text = f"{model.spec}, chosen by {model.chosen_by or 'default'}"
    if model.embedded and not local.is_downloaded(model):
        if not model.chosen_by:
            raise UsageError(f"no model is set up; {hub.WAYS_OUT}")
        return "note", f"{text}; it is not downloaded yet"
    if model.base_url:
        text += f", at {public_address(model.base_url)}"
        text += (
            f", with the key in {models.key_source(config, model.provider)}" if models.api_key(config, model) else ""
        )
    if not prices.model_info(model, config, Ledger.open().store).price_known:
        return "note", f'{text}; its price is unknown, so set ai.prices."{model.spec}"'
    return "ok", text


def _mock() -> Finding:
    mock = Mock()
    return (
        ("note", "AI_MOCK or AI_MODE is set, so answers may be scripted") if mock.rules or mock.only else ("ok", "off")
    )


def _state(config: Config) -> Finding:
    ledger, day = Ledger.open(), today(config)
    cache = caches(config)[0].describe()
    spending = f"{dollars(ledger.spent(day))} of {dollars(day.usd)} counted today in {ledger.store.path}"
    return "ok", f"{spending}; {cache['answers']:,} answers in {cache['path']}"


def _extras() -> Finding:
    if all(importlib.util.find_spec(name) for name in ("xllamacpp", "onnxruntime", "huggingface_hub")):
        return "ok", "local is installed"
    return "note", "local is not installed, so -m local and -m tiny cannot run"

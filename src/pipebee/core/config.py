"""The configuration file: where it is, what it may hold, and its defaults."""

import math
import os
import re
from typing import Any

from pipebee.core.errors import UsageError, suggest
from pipebee.core.files import parse_toml, read_text, write_atomically
from pipebee.core.text import public_address

PROVIDERS = (
    *("anthropic", "openai", "gemini", "ollama", "compat", "local", "tiny", "mock", "voyage"),
    *("openrouter", "azure", "groq", "deepseek", "mistral", "together", "bedrock", "vertex"),
)
MEDIA_OPERATIONS = ("image", "speak", "transcribe", "moderate", "files")
OPERATIONS = (
    *("ai", "filter", "map", "classify", "sort", "dedupe", "reduce", "join", "embed"),
    *("ss", "ss-decode", "ss-vm", "ss-create", "ss-debug", "ss-web", "skep"),
    *MEDIA_OPERATIONS,
)
DEFAULTS: dict[str, Any] = {
    "ai": {"max_cost_run": 5.0, "max_cost_day": 25.0, "cache": True, "cache_max_mb": 1024, "history_text": False}
}

# A table of names, or a type. "*" stands for any name.
_PROVIDER = {
    "model": str,
    "base_url": str,
    "api_key_env": str,
    "api_key_file": str,
    "wire": str,
    "context": int,
    "embed_context": int,
    "jobs": int,
}
_SERVER = {
    **dict.fromkeys(("command", "cwd", "url", "type"), str),
    **dict.fromkeys(("attach", "disabled"), bool),
    "args": list,
    "env": {"*": str},
    "headers": {"*": str},
}
_SHAPE: dict[str, Any] = {
    "ai": {
        "model": str,
        **{name: type(value) for name, value in DEFAULTS["ai"].items()},
        "routing": dict.fromkeys(OPERATIONS, str),
        "prices": {"*": dict.fromkeys(("input", "output", "cache_read", "cache_write"), float)},
        **dict.fromkeys(PROVIDERS, _PROVIDER),
        "providers": {"*": _PROVIDER},
    },
    "cluster": {"python": str},
    "mcp": {"*": _SERVER},
    "tools": {"allow_hosts": list},
}
_WANTED = {
    list: "a list of quoted strings",
    str: "a quoted string",
    bool: "true or false",
    int: "a whole number above 0",
    float: "a number, 0 or more",
}


class Config:
    """A checked configuration. Nothing is read from the working folder unless it was named."""

    def __init__(self, path: str | None = None, *, must_exist: bool = True) -> None:
        named = path or os.environ.get("AI_CONFIG")
        self.path = os.path.expanduser(named) if named else _default_path()
        self._text = read_text(self.path) if (named and must_exist) or os.path.exists(self.path) else ""
        self.values = self._parse(self._text)

    def get(self, *keys: str) -> Any:
        """The value under `keys`, else its default, else None."""
        for value in (self.values, DEFAULTS):
            found: Any = value
            for key in keys:
                found = found.get(key) if isinstance(found, dict) else None
            if found is not None:
                return found
        return None

    @property
    def own_providers(self) -> list[str]:
        """The names that the user has given to servers."""
        return list(self.get("ai", "providers") or ())

    def provider_table(self, name: str) -> str:
        return f"ai.{name}" if name in PROVIDERS else f"ai.providers.{name}"

    def of_provider(self, name: str, setting: str) -> Any:
        return self.get(*self.provider_table(name).split("."), setting)

    def shown(self, keys: list[str]) -> Any:
        """The value under `keys` for a person to read: defaults filled in, and no secret."""
        value: Any = {**self.values, "ai": {**DEFAULTS["ai"], **self.values.get("ai", {})}}
        value["ai"] = _addresses_shown(value["ai"])
        if "mcp" in value:
            value["mcp"] = {name: _server_shown(server) for name, server in value["mcp"].items()}
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def resolve(self, path: str) -> str:
        """A path from the file, which is relative to the file's folder."""
        return os.path.join(os.path.dirname(os.path.abspath(self.path)), os.path.expanduser(path))

    def set(self, keys: list[str], text: str | None) -> None:
        """Store a value as typed on a command line, or remove it. Comments and layout are kept."""
        import tomlkit

        document = tomlkit.parse(self._text)
        table: Any = document
        shape: Any = _SHAPE
        for depth, key in enumerate(keys, 1):
            shape = self._shape_of(shape, keys[:depth])
            if depth < len(keys):
                table = table.setdefault(key, tomlkit.table())
        if text is None:
            table.pop(keys[-1], None)
        else:
            try:
                table[keys[-1]] = text if shape is str else tomlkit.value(text)
            except ValueError:
                table[keys[-1]] = text
        changed = tomlkit.dumps(document)
        self.values, self._text = self._parse(changed), changed
        write_atomically(self.path, changed.encode())

    def _parse(self, text: str) -> dict[str, Any]:
        values = parse_toml(text, self.path) if text else {}
        self._check(values, _SHAPE, [])
        for name in values.get("ai", {}).get("providers", ()):
            if name in PROVIDERS:
                raise UsageError(f"{self.path}: {name} is built in; use [ai.{name}], or give your server another name")
            if not re.fullmatch(r"[A-Za-z][\w-]*", name, re.ASCII):
                raise UsageError(f"{self.path}: ai.providers: {name!r} is no name; use letters, digits, - and _")
        return values

    def _check(self, value: Any, shape: Any, keys: list[str]) -> None:
        if isinstance(shape, dict):
            if not isinstance(value, dict):
                raise UsageError(f"{self.path}: {'.'.join(keys)} must be a table")
            for key, item in value.items():
                self._check(item, self._shape_of(shape, [*keys, key]), [*keys, key])
        elif not _fits(value, shape):
            raise UsageError(f"{self.path}: {'.'.join(keys)} must be {_WANTED[shape]}")

    def _shape_of(self, shape: Any, keys: list[str]) -> Any:
        known = shape if isinstance(shape, dict) else {}
        if found := known.get(keys[-1], known.get("*")):
            return found
        if keys[-1] == "api_key":
            remedy = "keep the key in a file of its own and name that in api_key_file"
        elif len(keys) == 1 and keys[0] in _SHAPE["ai"]:
            remedy = "put it under [ai]"
        else:
            remedy = suggest(keys[-1], known) if known else f"{'.'.join(keys[:-1])} is not a table"
        raise UsageError(f"unknown setting {'.'.join(keys)}", place=self.path, remedy=remedy)


def split_key(dotted: str) -> list[str]:
    """The parts of a TOML key such as ai.prices."compat:llama3.2".input."""
    import csv

    return next(csv.reader([" ".join(dotted.splitlines())], delimiter=".")) or [""]


def _addresses_shown(table: dict[str, Any]) -> dict[str, Any]:
    shown = {name: _addresses_shown(value) if isinstance(value, dict) else value for name, value in table.items()}
    return shown | ({"base_url": public_address(url)} if isinstance(url := table.get("base_url"), str) else {})


def _server_shown(server: dict[str, Any]) -> dict[str, Any]:
    hidden: dict[str, Any] = {
        name: dict.fromkeys(server[name], "[hidden]") for name in ("env", "headers") if name in server
    }
    return {**server, **hidden, **({"url": public_address(server["url"])} if "url" in server else {})}


def _fits(value: Any, kind: type) -> bool:
    if kind is list:
        return type(value) is list and all(type(item) is str for item in value)
    if kind is float:
        return type(value) in (int, float) and math.isfinite(value) and value >= 0
    return type(value) is kind and not (type(value) is int and value < 1)


def _default_path() -> str:
    import platformdirs

    return os.path.join(platformdirs.user_config_dir("pipebee"), "config.toml")

"""Settings that only one vendor knows, passed on in the request's body."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from pipebee.core.errors import UsageError

# Changing these would get round the budget, the check for truncation, or the question itself.
_OURS = {
    **dict.fromkeys(
        ("maxtokens", "maxcompletiontokens", "maxoutputtokens", "numpredict", "npredict"), "use --max-tokens"
    ),
    **dict.fromkeys(("system", "systeminstruction", "instructions"), "use --system"),
    **dict.fromkeys(("messages", "input", "contents", "stream"), "pipebee sets it"),
    **dict.fromkeys(("n", "candidatecount", "bestof"), "only one answer is read and budgeted for"),
    **dict.fromkeys(("truncate", "truncation", "shift"), "input is never cut silently"),
    "model": "use -m",
}
# On a media route, these would buy more than was reserved.
_OURS_ON_ROUTES = {
    **{name: _OURS[name] for name in ("model", "n", "candidatecount", "input", "contents", "stream")},
    **{name: f"use --{name}" for name in ("quality", "size")},
    "outputformat": "use --format",
    "maxoutputtokens": "pipebee sets it",
}
_GROUPS = ("options", "generationConfig", "generation_config")


class OptionGroup(NamedTuple):
    """The object in which a wire format keeps its sampling settings, and the settings that go outside it."""

    name: str
    outside: tuple[str, ...]


def nested(options: Mapping[str, Any]) -> dict[str, Any]:
    """Options with each dotted key made a path. Raises UsageError."""
    if not isinstance(options, Mapping) or not all(isinstance(key, str) and all(key.split(".")) for key in options):
        raise UsageError("an option is a name and a value, such as seed=7 or reasoning.effort=high")
    result: dict[str, Any] = {}
    for key, value in options.items():
        for part in reversed(key.split(".")):
            value = {part: value}
        result = merged(result, value)
    if not all(isinstance(result.get(group, {}), dict) for group in _GROUPS):
        raise UsageError(f"the options {' and '.join(_GROUPS[:2])} must be objects")
    return result


def merged(ours: Any, theirs: Any) -> Any:
    """Objects are joined key by key, and lists end to end. Otherwise `theirs` wins."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return {**ours, **{key: merged(ours.get(key), value) for key, value in theirs.items()}}
    return ours + theirs if isinstance(ours, list) and isinstance(theirs, list) else theirs


def for_chat(options: Mapping[str, Any], group: OptionGroup | None) -> dict[str, Any]:
    """The options where a chat format wants them. Raises UsageError."""
    _check_allowed(options, _OURS)
    if group is None:
        return dict(options)
    inside = {key: value for key, value in options.items() if key != group.name and key not in group.outside}
    result: dict[str, Any] = merged({group.name: inside}, {key: options[key] for key in options if key not in inside})
    return result


def for_route(options: Mapping[str, Any]) -> Mapping[str, Any]:
    """The options for a media route. Raises UsageError."""
    _check_allowed(options, _OURS_ON_ROUTES)
    return options


def _check_allowed(options: Mapping[str, Any], reserved: Mapping[str, str]) -> None:
    for key in (*options, *(key for group in _GROUPS for key in options.get(group, ()))):
        if reason := reserved.get(key.replace("_", "").lower()):
            raise UsageError(f"--option cannot set {key}", remedy=reason)

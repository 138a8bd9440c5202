"""Records that are wrapped in a larger JSON object, as in {"total": 2, "items": [...]}."""

import itertools
from collections.abc import Iterator
from typing import Any

from pipebee.core import jsonio, limits
from pipebee.core.errors import RecordError, UsageError
from pipebee.core.records import Entry, Failure, Record, field, unreadable
from pipebee.core.source import Source

_SEARCH_DEPTH = 4
_PAGING_WORDS = ("total", "next", "cursor", "page", "has_more", "hasmore", "offset")
_LONG_LIST = 10


def picked(values: Iterator[Entry], path: str) -> Iterator[Entry]:
    """The items of the list at the dotted `path` in each value. An item's place is its number in the list."""
    for number, value in enumerate(values):
        if isinstance(value, Failure):
            yield value
        elif isinstance(items := _at(value.data, path), list):
            source = f"{value.place}:{path}"
            yield from (_item(item, source, index) for index, item in enumerate(items, 1))
        elif number:  # a later page of a dump may be the server's error
            yield Failure(value, f"there is no list at {path!r}")
        else:
            found = ", ".join(name for name, _ in _lists(value.data))
            remedy = f"give --records one of: {found}" if found else "leave out --records"
            raise UsageError(f"there is no list at {path!r}", place=value.place, remedy=remedy)


def refusing_wrapper(values: Iterator[Entry], source: Source) -> Iterator[Entry]:
    """`values`, unless the whole input is one object that is mostly a list: it may be one record or many."""
    first = next(values, None)
    if first is None:
        return values
    wrapped = isinstance(first, Record) and _wrapped_list(first, source.name.lower())
    is_live = wrapped and not (source.ended or source.ready(limits.PAUSE_SECONDS))
    if not wrapped or is_live:
        return itertools.chain([first], values)
    if (second := next(values, None)) is not None:
        return itertools.chain([first, second], values)
    path, items = wrapped
    remedy = f"read those with --records {path}, or the object as one record with --split json"
    raise UsageError(f"is one JSON object with {len(items):,} items in {path!r}", place=source.name, remedy=remedy)


def _wrapped_list(record: Record, name: str) -> tuple[str, list[Any]] | None:
    data = record.data
    if "text" in data or ".jsonl" in name or ".ndjson" in name:
        return None
    # One line from a pipe is more often a record of JSON Lines, so it takes more to doubt it.
    is_dump = (
        record.raw is None or ".json" in name or any(word in key.lower() for key in data for word in _PAGING_WORDS)
    )
    for path, items in _lists(data):
        least = 2 if is_dump and isinstance(items[0], dict) else _LONG_LIST
        if len(items) >= least and len(jsonio.dumps(items)) * 2 >= len(jsonio.dumps(data)):
            return path, items
    return None


def _lists(data: dict[str, Any], prefix: str = "", depth: int = 1) -> Iterator[tuple[str, list[Any]]]:
    """The path and items of each list of objects or strings."""
    for key, value in data.items():
        if isinstance(value, list) and value and isinstance(value[0], dict | str):
            yield prefix + key, value
        elif isinstance(value, dict) and depth < _SEARCH_DEPTH:
            yield from _lists(value, f"{prefix}{key}.", depth + 1)


def _at(data: dict[str, Any], path: str) -> Any:
    try:
        return field(data, path if path in data else path.removeprefix(".").removesuffix("[]"))  # as jq spells it
    except RecordError:
        return None


def _item(item: Any, source: str, number: int) -> Entry:
    if isinstance(item, dict | str):
        return Record(item if isinstance(item, dict) else {"text": item}, source, number)
    return unreadable(jsonio.as_text(item), source, number, "a record must be a JSON object or string")

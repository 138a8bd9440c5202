"""Python values to records and back."""

import contextlib
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from pipebee.api.scopes import RunOptions, check_positive, new_client
from pipebee.core.errors import RecordError
from pipebee.core.records import Batches, Entry, Failure, Record, Stream, batched
from pipebee.llm.client import Client

Item = TypeVar("Item", bound=str | Mapping[str, Any])
Items = Iterable[str | Mapping[str, Any]]
Names = str | Sequence[str]
OnError = Callable[[Any, RecordError], object]

BARE = "text"  # the source of a record that was given as a string


class Options(RunOptions, total=False):
    """What every operator takes. Without `on_error(item, error)`, an item that fails raises in its place."""

    fields: Names
    on_error: OnError | None


class FileOptions(Options, total=False):
    """`attach` names the fields that hold a path or a URL; for items that are strings or paths, it is "text"."""

    attach: Names
    allow_dirs: Names
    allow_hosts: Names


class _Wrapped(dict[str, Any]):
    """The record of an item that is not itself a dict."""

    item: Any


def _records(items: Iterable[Any]) -> Iterator[Entry]:
    for number, item in enumerate(items, 1):
        if isinstance(item, dict):
            yield Record(item, "item", number)
        else:
            data = _Wrapped(
                item
                if isinstance(item, Mapping)
                else {"text": os.fspath(item) if isinstance(item, os.PathLike) else item}
            )
            data.item = item
            yield Record(data, "item" if isinstance(item, Mapping) else BARE, number)


def batches_of(items: Iterable[Any]) -> Batches:
    if isinstance(items, str | bytes | Mapping):
        raise TypeError("items must be an iterable of strings or dicts, not one of them")
    return batched(_records(items))


def item_of(record: Record) -> Any:
    """What the caller gave, if the record is unchanged; else its dict."""
    return record.data.item if isinstance(record.data, _Wrapped) else record.data


def names(given: Names) -> Sequence[str]:
    return [os.fspath(given)] if isinstance(given, str | os.PathLike) else given


def results(
    stream: Stream, on_error: OnError | None, result: Callable[[Record], Any] = item_of
) -> Generator[Any, None, None]:
    with contextlib.closing(stream):
        for batch in stream:
            for entry in batch:
                if not isinstance(entry, Failure):
                    yield result(entry)
                    continue
                error = RecordError(f"item {entry.record.line}: {entry.reason}")
                if on_error is None:
                    raise error
                on_error(item_of(entry.record), error)


def operate(
    operation: str,
    operator: Callable[..., Stream],
    items: Iterable[Any],
    options: Mapping[str, Any],
    *arguments: Any,
    result: Callable[[Record], Any] = item_of,
    **own: Any,
) -> Generator[Any, None, None]:
    """Run `operator(batches, *arguments, client, fields=..., **own)` lazily. Wrong options are refused now.

    An operator that takes FileOptions has `attaching` in `own`.
    """
    rest = dict(options)
    fields, on_error = names(rest.pop("fields", ())), rest.pop("on_error", None)
    check_positive(**{name: own.get(name) for name in ("top", "candidates", "audit", "max_tokens")})
    reach = ("attach", "allow_dirs", "allow_hosts") if "attaching" in own else ()
    given = [names(rest.pop(name, ())) for name in reach]
    client = new_client(operation, rest)
    if given and given[0]:
        from pipebee.ops.attached import Attaching
        from pipebee.tools.attaching import AttachmentLoader

        own["attaching"] = Attaching(given[0], AttachmentLoader(client.config, *given[1:]))
    return running(client, operator(batches_of(items), *arguments, client, fields=fields, **own), on_error, result)


def running(
    client: Client, stream: Stream, on_error: OnError | None, result: Callable[[Record], Any] = item_of
) -> Generator[Any, None, None]:
    """The `results` of a run, which ends with them."""
    with client:
        yield from results(stream, on_error, result)

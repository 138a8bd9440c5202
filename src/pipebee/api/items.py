"""Python values to records and back."""

import contextlib
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from pipebee.api.frames import rows_of
from pipebee.core.errors import RecordError
from pipebee.core.records import Batches, Entry, Failure, Record, Stream, batched
from pipebee.llm.client import Client
from pipebee.service.options import OnError, RecordOptions

Item = TypeVar("Item", bound=str | Mapping[str, Any])
Items = Iterable[str | Mapping[str, Any]]
Dicts = Generator[dict[str, Any], None, None]
Operator = Callable[[Batches, Client], Stream]

BARE = "text"  # the source of a record that was given as a string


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
    return batched(_records(rows_of(items)))


def item_of(record: Record) -> Any:
    """What the caller gave, if the record is unchanged; else its dict."""
    return record.data.item if isinstance(record.data, _Wrapped) else record.data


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
    operator: Operator,
    items: Iterable[Any],
    options: RecordOptions,
    result: Callable[[Record], Any] = item_of,
) -> Generator[Any, None, None]:
    """Run `operator` on the items lazily. Wrong options are refused now."""
    client = options.client(operation)
    return running(client, operator(batches_of(items), client), options.on_error, result)


def running(
    client: Client, stream: Stream, on_error: OnError | None, result: Callable[[Record], Any] = item_of
) -> Generator[Any, None, None]:
    """The `results` of a run, which ends with them."""
    with client:
        yield from results(stream, on_error, result)

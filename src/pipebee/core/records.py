"""Records, failed records, and the part of a record that a model sees."""

import dataclasses
import re
import time
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pipebee.core import jsonio, limits
from pipebee.core.errors import RecordError, UsageError
from pipebee.core.text import excerpt

VECTOR_FIELDS = ("embedding", "embedding_model")

_MODEL = re.compile(r"mock|[a-z][\w-]*:\S+")


@dataclass(slots=True)
class Record:
    """A JSON object and where it came from. `raw` is its original line while it is unchanged."""

    data: dict[str, Any]
    source: str = ""
    line: int = 0
    raw: bytes | None = None
    source_length: int = dataclasses.field(default=0, compare=False)

    @property
    def place(self) -> str:
        return f"{self.source}:{self.line}" if self.line else self.source

    def adding(self, fields: Mapping[str, Any]) -> "Record":
        """A copy with `fields` set. A new `text` ends an embedding of ours, which stood for the old one."""
        data = self.data
        if "embedding_model" in data and fields.get("text", data.get("text")) != data.get("text"):
            data = {name: value for name, value in data.items() if name not in VECTOR_FIELDS}
        return Record({**data, **fields}, self.source, self.line)


@dataclass(slots=True)
class Failure:
    """A record that could not be read or answered. It keeps its place in the stream."""

    record: Record
    reason: str

    def __str__(self) -> str:
        return f"{self.record.place}: {self.reason}"


Entry = Record | Failure

# Records travel in batches, so that cache look-ups and writes are shared. An empty batch says that
# the input has paused: whoever holds work back should let it go.
Batches = Iterable[list[Entry]]
Stream = Generator[list[Entry], None, None]


def unreadable(text: str, source: str, line: int, reason: str) -> Failure:
    """The failure of input that never became a record."""
    return Failure(Record({"unreadable": text, "source": source, "line": line, "error": reason}, source, line), reason)


def batched(entries: Iterable[Entry], size: int = 256) -> Iterator[list[Entry]]:
    """Batches from a plain iterable, which is read in the caller's thread."""
    batch: list[Entry] = []
    started = last = time.monotonic()
    try:
        for entry in entries:
            batch.append(entry)
            now = time.monotonic()
            paused, last = now - last >= limits.PAUSE_SECONDS, now
            if len(batch) >= size or now - started >= limits.PAUSE_SECONDS:
                yield batch
                if paused:
                    yield []
                batch = []
                started = last = time.monotonic()
    except Exception:
        yield batch
        raise
    if batch:
        yield batch


def gather(batches: Batches, into: list[Record]) -> Stream:
    """Read all of the input `into` a list, passing on its failures."""
    for batch in batches:
        into += [entry for entry in batch if isinstance(entry, Record)]
        yield [entry for entry in batch if isinstance(entry, Failure)]


def without_vector(data: Mapping[str, Any]) -> dict[str, Any]:
    """The record less its embeddings, each with the NAME_model beside it.

    An embedding is a list of numbers in `embedding`, or in a field whose NAME_model is written like one of our models.
    """
    vectors = [
        name
        for name, value in data.items()
        if (name == "embedding" or _is_model(data.get(f"{name}_model"))) and _is_vector(value)
    ]
    hidden = {*vectors, *(f"{name}_model" for name in vectors)}
    return {name: value for name, value in data.items() if name not in hidden}


def _is_model(value: Any) -> bool:
    return isinstance(value, str) and bool(_MODEL.fullmatch(value))


def _is_vector(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and all(isinstance(each, int | float) and type(each) is not bool for each in value[:8])
    return hasattr(value, "dtype")


def field(data: Mapping[str, Any], name: str) -> Any:
    """The field `name`, or the nested one that a dotted name leads to."""
    if name in data:
        return data[name]
    value: Any = data
    for part in name.split("."):
        if not isinstance(value, Mapping) or part not in value:
            raise RecordError(f"no field {name!r}; this record has {excerpt(', '.join(map(str, data)), 200)}")
        value = value[part]
    return value


def visible_fields(data: Mapping[str, Any], fields: Sequence[str] = ()) -> dict[str, Any]:
    """The named fields, else `text`, else all but the embedding."""
    if fields:
        return {name: field(data, name) for name in fields}
    if "text" in data:
        return {"text": data["text"]}
    return without_vector(data)


def view(data: Mapping[str, Any], fields: Sequence[str] = ()) -> Any:
    """What a model sees of a record: its text or one named field bare, several fields as an object."""
    if not fields and "text" in data:
        return "" if data["text"] is None else data["text"]
    return field(data, fields[0]) if len(fields) == 1 else visible_fields(data, fields)


def is_blank(item: Any) -> bool:
    """Whether a view shows the model nothing."""
    if isinstance(item, str):
        return not item or item.isspace()
    if isinstance(item, dict | list):
        return all(map(is_blank, item.values() if isinstance(item, dict) else item))
    return item is None


def filled_view(record: Record, fields: Sequence[str] = ()) -> Any:
    """The record's view. Raises RecordError if it is blank, since any answer about it would be a guess."""
    if is_blank(item := view(record.data, fields)):
        raise RecordError(
            f"nothing to show the model: {', '.join(visible_fields(record.data, fields)) or 'it'} is empty"
        )
    return item


def without_blanks(batches: Batches, fields: Sequence[str]) -> Iterator[list[Entry]]:
    """The input, with a failure in place of each record that has no `filled_view`."""

    def checked(entry: Entry) -> Entry:
        if isinstance(entry, Record):
            try:
                filled_view(entry, fields)
            except RecordError as error:
                return Failure(entry, str(error))
        return entry

    return (list(map(checked, batch)) for batch in batches)


def prose(item: Any) -> str:
    """A view for a model that reads text, not JSON."""
    return "\n".join(map(prose, item.values())) if isinstance(item, dict) else jsonio.as_text(item)


def check_fields(fields: Sequence[str]) -> None:
    """Refuse a choice of fields that would show a model a vector."""
    if "embedding" in fields:
        raise UsageError("a model is never shown the embedding field; name another one")


def check_unused(record: Record, names: Iterable[str]) -> None:
    """Stop the run rather than overwrite a field of the user's. Only `text` may be replaced."""
    for name in names:
        if name in record.data and name != "text":
            raise UsageError(f"{record.place}: the record already has a field {name!r}; name a new one with --as")

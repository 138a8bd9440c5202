"""Cut records into chunks. No model is used."""

from collections.abc import Iterator
from typing import Any

from pipebee.core import records
from pipebee.core.errors import RecordError, UsageError
from pipebee.core.records import Batches, Entry, Failure, Record, Stream, batched, check_unused, without_vector
from pipebee.vectors.chunks import sentence_spans, sliding_spans

SIZE = 1000
_PLACE = ("chunk", "start", "end")


def chunk(
    batches: Batches,
    *,
    size: int = SIZE,
    overlap: int | None = None,
    sliding: bool = False,
    field: str = "text",
    into: str | None = None,
) -> Stream:
    """A record for each chunk: `text`, its number from 0, and its offsets in characters. Streams.

    Other fields are copied, except an embedding, which was of the whole.
    """
    overlap = size // 10 if overlap is None else overlap
    if not 0 <= overlap < size:
        raise UsageError("--overlap must be less than --size")
    if into == "text":
        raise UsageError("--as names a field for the offsets, and text is the chunk itself")
    spans_of = sliding_spans if sliding else sentence_spans

    def chunks(entry: Entry) -> Iterator[Entry]:
        if isinstance(entry, Failure):
            yield entry
            return
        check_unused(entry, [into] if into else _PLACE)
        try:
            if not isinstance(text := records.field(entry.data, field), str):
                raise RecordError(f"the field {field!r} is not text")
        except RecordError as error:
            yield Failure(entry, str(error))
            return
        shared = without_vector(entry.data) if field == "text" else _without(without_vector(entry.data), field)
        from_text_file = shared.get("source") == entry.source and shared.get("line") == entry.line and entry.raw is None
        counted = 0
        for number, (start, end) in enumerate(spans_of(text, size, overlap) if text.strip() else [(0, 0)]):
            if from_text_file:
                shared["line"] += text.count("\n", counted, start)
                counted = start
            place = dict(zip(_PLACE, (number, start, end), strict=True))
            yield Record(
                {**shared, "text": text[start:end], **({into: place} if into else place)}, entry.source, entry.line
            )

    return (
        part for batch in batches for part in (batched(c for entry in batch for c in chunks(entry)) if batch else [[]])
    )


def _without(data: dict[str, Any], name: str) -> dict[str, Any]:
    """The record less the field that was cut up, or every chunk would carry all of it."""
    first, _, rest = name.partition(".")
    if name not in data and isinstance(data.get(first), dict):
        return {**data, first: _without(data[first], rest)}
    return {key: value for key, value in data.items() if key != name}

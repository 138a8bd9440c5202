"""What of an input is used: a sample of its records, and the fields that the model is shown."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence

from pipebee.core.errors import RecordError, UsageError, suggest
from pipebee.core.records import Batches, Entry, Failure, Record, check_fields, field
from pipebee.core.text import excerpt

_RECORDS_TO_BE_SURE = 20
_LACKS_TEXT = "it has no text, though the records around it do; name the fields to show with -f"


def sampled(batches: Batches, size: int, seed: int) -> Iterator[list[Entry]]:
    """A random `size` of the records in their order, holding only those. Failures pass at once."""
    rng, seen = random.Random(seed), 0
    kept: list[tuple[int, Entry]] = []
    for batch in batches:
        for record in (entry for entry in batch if isinstance(entry, Record)):
            seen += 1
            if len(kept) < size:
                kept.append((seen, record))
            elif (place := rng.randrange(seen)) < size:
                kept[place] = seen, record
        yield [entry for entry in batch if isinstance(entry, Failure)]
    yield [record for _, record in sorted(kept, key=lambda numbered: numbered[0])]


def checked(batches: Batches, fields: Sequence[str], also: Sequence[str] = ()) -> Iterator[list[Entry]]:
    """The input of an operator that shows the model `fields`, or else each record's text, and that reads `also`.

    A name that none of the first records has is taken for a typo, and stops the run. Where most of a source's records
    have `text`, one that lacks it fails, since the model would otherwise be shown all of its other fields.
    """
    check_fields(fields)
    if names := [*fields, *also]:
        batches = _with_known_names(batches, names)
    return iter(batches) if fields else _with_text_throughout(batches)


def _with_known_names(batches: Batches, names: list[str]) -> Iterator[list[Entry]]:
    held: list[Entry] = []
    rest = iter(batches)
    for batch in rest:
        held += batch
        records = [entry for entry in batch if isinstance(entry, Record)]
        names = [name for name in names if not any(_has(record, name) for record in records)]
        if not names or len(held) >= _RECORDS_TO_BE_SURE:
            break
    if names and (records := [entry for entry in held if isinstance(entry, Record)]):
        existing = list(dict.fromkeys(str(name) for record in records for name in record.data))
        listed = f"the records have {excerpt(', '.join(existing), 300)}"
        hint = suggest(names[0], existing)
        remedy = f"{listed}; {hint}" if hint.endswith("?") else listed
        raise UsageError(f"no field {names[0]!r}", place=records[0].source, remedy=remedy)
    yield held
    yield from rest


def _has(record: Record, name: str) -> bool:
    try:
        field(record.data, name)
    except RecordError:
        return False
    return True


def _with_text_throughout(batches: Batches) -> Iterator[list[Entry]]:
    lead: Counter[tuple[str, bool]] = Counter()  # for each kind of record, how many more have `text` than lack it
    for batch in batches:
        records = [entry for entry in batch if isinstance(entry, Record)]
        lacking = [record for record in records if "text" not in record.data]
        lead.update(map(_kind, records))
        lead.subtract(map(_kind, lacking * 2))
        odd = {id(record): Failure(record, _LACKS_TEXT) for record in lacking if lead[_kind(record)] >= 0}
        yield [odd.get(id(entry), entry) for entry in batch] if odd else batch


def _kind(record: Record) -> tuple[str, bool]:
    """Records of one kind should be alike. The plain lines in a JSON log are a kind of their own."""
    return record.source, record.raw is None

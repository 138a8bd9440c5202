"""The `recommend` statement, built on the filter and sort operators."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from pipebee.core import jsonio
from pipebee.core.errors import RecordError
from pipebee.core.records import Batches, Entry, Failure, Record, Stream
from pipebee.core.template import Template
from pipebee.core.text import excerpt
from pipebee.llm.client import Client
from pipebee.ops.filter import keep
from pipebee.ops.sort import sort
from pipebee.ss.language.markup import clause_error
from pipebee.ss.language.nodes import Clause
from pipebee.ss.vm.values import as_list, as_number

_Clause = tuple[str, float, Any]
_TESTS: dict[str, Callable[[str, Any], object]] = {
    "min": lambda text, least: len(text) >= as_number(least),
    "max": lambda text, most: len(text) <= as_number(most),
    "contains": lambda text, part: jsonio.as_text(part).casefold() in text.casefold(),
    "matches": lambda text, pattern: re.search(str(pattern), text),
}


def recommend(selections: list[list[Clause]], values: Sequence[Any], client: Client) -> list[Any]:
    """The items of each selection in turn, none twice. `values` are those of all the clauses, in order."""
    rest = iter(values)
    filled = [[(tag, weight, next(rest)) for tag, weight in selection] for selection in selections]
    for tag, _, value in (clause for clauses in filled for clause in clauses):
        if fault := clause_error(tag, value):
            raise RecordError(fault)
    return _union([_selected(clauses, client) for clauses in filled])


def _union(lists: list[list[Any]]) -> list[Any]:
    return list({jsonio.dumps(item): item for items in lists for item in items}.values())


def _selected(clauses: list[_Clause], client: Client) -> list[Any]:
    items = _union([as_list(value) for tag, _, value in clauses if tag == "from"])
    records = [Record({"text": jsonio.as_text(item)}, "item", index) for index, item in enumerate(items)]
    limit = min((int(as_number(value)) for tag, _, value in clauses if tag == "limit"), default=None)
    for tag, _, value in clauses:
        if tag in _TESTS:
            records = [record for record in records if _TESTS[tag](record.data["text"], value)]
    for tag, _, value in clauses:
        if tag in ("match", "reject") and records and limit != 0:
            records = list(
                _whole(keep(_batches(records), Template.escape(_criterion(value)), client, invert=tag == "reject"))
            )
    ranks = [(weight, _criterion(value)) for tag, weight, value in clauses if tag == "rank" and weight]
    if ranks and len(records) > 1 and limit != 0:
        top = limit if len(ranks) == 1 and ranks[0][0] > 0 else None
        places: dict[int, float] = {}  # the weighted sum of an item's places, one for each criterion
        for weight, criterion in ranks:
            for place, record in enumerate(
                _whole(sort(_batches(records), Template.escape(criterion), client, top=top))
            ):
                places[record.line] = places.get(record.line, 0) + weight * place
        records = sorted((record for record in records if record.line in places), key=lambda r: places[r.line])
    return [items[record.line] for record in records[:limit]]


def _criterion(value: Any) -> str:
    if not (text := jsonio.as_text(value)).strip():
        raise RecordError("a criterion is empty")
    return text


def _batches(records: list[Record]) -> Batches:
    batch: list[Entry] = [*records]
    return [batch]


def _whole(stream: Stream) -> Iterator[Record]:
    for entry in (entry for batch in stream for entry in batch):
        if isinstance(entry, Failure):
            raise RecordError(f'"{excerpt(entry.record.data["text"])}": {entry.reason}')
        yield entry

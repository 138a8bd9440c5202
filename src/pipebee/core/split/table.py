"""The rows of a table as records."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from pipebee.core import jsonio
from pipebee.core.errors import UsageError
from pipebee.core.records import Entry, Record, unreadable
from pipebee.core.source import Source, is_valid
from pipebee.core.split import delimited, header
from pipebee.core.split.delimited import Row

_OPENING_ROWS = 60  # the header is among these
_FENCE = "```"  # around a table that was copied from a chat


def records(cells: Iterable[Sequence[Any]], source_name: str, first_line: int = 1) -> Iterator[Entry]:
    """A record for each row of `cells`, keyed by the header. A cell is any JSON value; None and "" are empty.

    Pass blank rows too, so that rows keep their numbers.
    """
    return _records((Row(line, row) for line, row in enumerate(cells, first_line)), source_name, _OPENING_ROWS)


def rows(source: Source) -> Iterator[Entry]:
    """A record for each row of CSV or TSV."""
    head = source.head_text().split("\n")
    dialect = delimited.choose_dialect(head, "\t" if source.suffix == ".tsv" else ",")
    skipped = 1 if delimited.SEP_LINE.match(head[0]) else 0
    parsed = delimited.parse(itertools.islice(source.lines(), skipped, None), dialect, source.name, 1 + skipped)
    checked = (row if is_valid(row.text) else row._replace(problem=source.bad_bytes) for row in parsed)
    at_hand = sum(map(any, delimited.sample(head[skipped:], dialect)))  # a live producer may have no more yet
    return _records(checked, source.name, min(max(at_hand, 2), _OPENING_ROWS))


def is_table(lines: list[str]) -> bool:
    """Whether text is plainly a table: a header of names, then rows of its width."""
    if delimited.SEP_LINE.match(lines[0]):
        return True
    opening = "".join(lines[:_OPENING_ROWS])
    return any(delimiter in opening and _is_table(lines, delimiter) for delimiter in ",\t;")


def _is_table(lines: list[str], delimiter: str) -> bool:
    dialect = delimited.dialect_for(delimiter, lines)
    sampled = delimited.sample(lines, dialect)
    if not any(map(any, sampled[:_OPENING_ROWS])) or (index := header.find(sampled[:_OPENING_ROWS])) is None:
        return False
    names, body = sampled[index], [row for row in sampled[index + 1 :] if any(row)]
    titles = [row[0] for row in sampled[:index] if any(row)]
    if len(titles) >= min(len(body), 8) or any(title.startswith(_FENCE) for title in titles[1:]):
        return False
    body = [row for row in body if row != [_FENCE]]
    misfits = sum(len(row) < len(names) or any(row[len(names) :]) for row in body)
    if not body or misfits > (len(body) + 1) // 10:
        return False
    is_prose = dialect.skipinitialspace and not any(cell[:1].isdigit() for cell in body[0])
    return not is_prose and header.is_evident(names, body)


def _text(cell: Any) -> str:
    return "" if cell is None else jsonio.as_text(cell).strip()


def _records(table: Iterator[Row], name: str, opening_rows: int) -> Iterator[Entry]:
    """Blank rows and repeats of the header (`cat *.csv`) are not records."""
    opening, texts = _opening(table, opening_rows)
    if not opening:
        return
    index = header.find(texts) if any(map(any, texts)) else 0
    for row in opening[: (index or 0) + 1]:
        if row.problem:
            raise UsageError(row.problem, place=f"{name}:{row.line}")
    if index is None:
        raise UsageError(
            "cannot tell whether this row is the header or a title above it",
            place=f"{name}:{opening[0].line}",
            remedy="name each column, or leave a blank row under a title",
        )
    names = header.names(texts[index], texts[index - 1] if index else ())
    repeat, is_complete = opening[index].cells, all(names)
    for line, cells, text, problem in itertools.chain(opening[index + 1 :], table):
        if not problem and (not any(map(_text, cells)) or cells == repeat):
            continue
        if not problem and len(cells) != len(names):
            if text == _FENCE:
                continue
            problem = _width_problem(names, cells)
        if problem:
            yield unreadable(text or jsonio.as_text(cells), name, line, problem)
        else:
            data = dict(zip(names, cells, strict=False)) if is_complete else _keyed(names, cells)
            yield Record(data, name, line, None, len(text))


def _opening(table: Iterator[Row], most: int) -> tuple[list[Row], list[list[str]]]:
    """Enough rows to find the header in, and their cells as text. A run of blank rows is kept as one."""
    opening: list[Row] = []
    texts: list[list[str]] = []
    filled = 0
    for row in table:
        cells = [_text(cell) for cell in row.cells]
        if any(cells) or row.problem or (texts and any(texts[-1])):
            opening.append(row)
            texts.append(cells)
            filled += any(cells) or bool(row.problem)
        if filled >= most:
            break
    return opening, texts


def _width_problem(names: list[str], cells: Sequence[Any]) -> str:
    if any(names[len(cells) :]) or any(map(_text, cells[len(names) :])):
        return f"this row has {len(cells)} cells and the header has {len(names)}; quote cells that hold the delimiter"
    return ""


def _keyed(names: list[str], cells: Sequence[Any]) -> dict[str, Any]:
    """An unnamed column is a field only where it has a value."""
    data = {}
    for index, (name, cell) in enumerate(zip(names, cells, strict=False), 1):
        if name or _text(cell):
            key = name or f"column {index}"
            while not name and key in names:
                key += "_"
            data[key] = cell
    return data

"""CSV and TSV rows as records."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from pipebee.core import jsonio, limits
from pipebee.core.errors import UsageError
from pipebee.core.records import Entry, Record, unreadable
from pipebee.core.source import NOT_UTF8, Source, is_valid
from pipebee.core.split.plain import LineBuffer

_DELIMITERS = ",\t;|"
_SEP_LINE = re.compile(r'"?sep=(.)"?$')  # Excel's way to name the delimiter
_NAME = re.compile(r"[^\W\d][\w#%$/().-]*( [\w#%$/().-]+){0,3}(?<!\.)$")
_VALUE = re.compile(r"^[-+$]?\d|\w[/@]\S*\.\w")  # a number, a date, a path or an address
_NUMBER = re.compile(r"\s*[-+$]?\d[\d.,]*\s*$")
_YEAR = re.compile(r"(19|20)\d\d$")
_QUOTED = re.compile(r'"([^"]|"")*"')
_SAMPLE_ROWS = 200


def _sample(lines: list[str], delimiter: str) -> list[list[str]]:
    rows: list[list[str]] = []
    filled = (
        row
        for row in csv.reader(lines, delimiter=delimiter, quoting=_quoting(delimiter, lines))
        if "".join(row).strip()
    )
    try:
        rows.extend(itertools.islice(filled, _SAMPLE_ROWS))
    except csv.Error:
        return rows  # a malformed row is reported when it is read
    return rows


def _fit(rows: list[list[str]]) -> float:
    """The share of rows that are as wide as the first, if that has several columns."""
    if not rows or len(rows[0]) < 2:
        return 0
    return sum(len(row) == len(rows[0]) for row in rows) / len(rows)


def is_table(lines: list[str]) -> bool:
    """Whether text is plainly a table: a header of names, then rows of its width."""
    if _SEP_LINE.match(lines[0]):
        return True
    for delimiter in ",\t;":
        rows = _sample(lines, delimiter)
        if len(rows) > 1 and _fit(rows) >= 0.9 and _is_header(rows[0], [row for row in rows[1:] if row != rows[0]]):
            return True
    return False


def _is_header(header: list[str], body: list[list[str]]) -> bool:
    """Taking a first record for a header would lose it, so the row must be unlike those below."""
    names = [cell.strip() for cell in header if cell.strip()]
    columns = list(itertools.zip_longest(header, *body, fillvalue=""))
    if len(set(names)) != len(names) or any(name and name in cells for name, *cells in columns):
        return False
    if sum(bool(_YEAR.match(name)) for name in names) > 1:
        names = ["year" if _YEAR.match(name) else name for name in names]
    if len(names) < 2 or any(_VALUE.search(name) for name in names):
        return False
    has_numbers = any(cells and all(_NUMBER.match(cell) for cell in cells) for _, *cells in columns)
    if header[1].startswith(" ") and not has_numbers:  # prose with commas
        return False
    named = sum(bool(_NAME.match(name)) for name in names)
    if len(names) == 2:
        return named == 2 and (has_numbers or all(name.count(" ") < 2 for name in names))
    return named * 3 >= len(names) and bool(_NAME.match(names[0].rstrip(".")))


def _quoting(delimiter: str, lines: list[str]) -> Any:
    """Most TSV has no quoting, and a stray quote in it must not swallow the rows that follow."""
    whole = [line for line in lines[:-1] or lines if line]
    if delimiter != "\t" or len({line.count("\t") for line in whole}) > 1:
        return csv.QUOTE_MINIMAL
    quoted = [cell for line in whole for cell in line.split("\t") if cell.startswith('"')]
    return csv.QUOTE_MINIMAL if quoted and all(map(_QUOTED.fullmatch, quoted)) else csv.QUOTE_NONE


def _delimiter(source: Source, lines: list[str]) -> str:
    samples = {delimiter: _sample(lines, delimiter) for delimiter in _DELIMITERS}
    best = max(samples, key=lambda delimiter: (_fit(samples[delimiter]), len(next(iter(samples[delimiter]), ()))))
    if _fit(samples[best]):
        return best
    for rows in samples.values():
        widths = Counter(len(row) for row in rows[1:]).most_common(1)
        if widths and widths[0][0] > 1 and widths[0][1] >= max(2, 0.8 * (len(rows) - 3)):
            raise _no_header(source.name, 1)
    return "\t" if source.name.lower().endswith(".tsv") else ","


def _no_header(source_name: str, line: int) -> UsageError:
    return UsageError(
        f"{source_name}:{line}: this row does not name the columns below it; "
        "name each column and remove any title above the header"
    )


def _header(source_name: str, line: int, row: Sequence[Any]) -> list[str]:
    names = [_text(cell) for cell in row]
    named = "".join("x" if name else " " for name in names)
    if " " in named.strip() or (len(names) > 2 and not any(names[1:])):  # a title, or headings over groups of columns
        raise _no_header(source_name, line)
    for name, times in Counter(names).items():
        if name and times > 1:
            raise UsageError(f"{source_name}:{line}: two columns are named {name!r}; rename one")
    return names


class _Row(NamedTuple):
    line: int
    cells: Sequence[Any]
    text: str = ""
    problem: str = ""


def records(cells: Iterable[Sequence[Any]], source_name: str, first_line: int = 1) -> Iterator[Entry]:
    """A record for each row of `cells`, keyed by the header. A cell is any JSON value; None and "" are empty.

    Pass blank rows too, so that rows keep their numbers.
    """
    return _records((_Row(line, row) for line, row in enumerate(cells, first_line)), source_name)


def rows(source: Source) -> Iterator[Entry]:
    """A record for each row of CSV or TSV."""
    return _records(_parse(source), source.name)


def _parse(source: Source) -> Iterator[_Row]:
    csv.field_size_limit(limits.RECORD_BYTES)
    head = source.head_text().replace("\r\n", "\n").split("\n")
    declared = _SEP_LINE.match(head[0])
    delimiter = declared[1] if declared else _delimiter(source, head)
    piece = LineBuffer(source.name)

    def lines() -> Iterator[str]:
        for number, line in itertools.islice(enumerate(source.lines(), 1), 1 if declared else 0, None):
            piece.add(number, line)
            yield line + "\n"

    spaced = delimiter != "\t" and head[0].count(delimiter + " ") == head[0].count(delimiter) > 0
    reader = csv.reader(
        lines(), delimiter=delimiter, skipinitialspace=spaced, quoting=_quoting(delimiter, head), strict=True
    )
    while True:
        try:
            row, problem = next(reader, None), ""
        except csv.Error as error:
            row, problem = [], f"not valid CSV ({error}); check the quotes in this row"
        if row is None:
            return
        for line, text, _ in piece.take():
            yield _Row(line, row, text, problem or ("" if is_valid(text) else NOT_UTF8))


def _text(cell: Any) -> str:
    return "" if cell is None else jsonio.as_text(cell).strip()


def _records(table: Iterable[_Row], name: str) -> Iterator[Entry]:
    """Blank rows and repeats of the header (`cat *.csv`) are not records."""
    header: list[str] = []
    header_line = 0  # until the first row has been seen to fit it
    for line, row, text, problem in table:
        if problem and not header:
            raise UsageError(f"{name}:{line}: {problem}")
        if not problem and (not any(map(_text, row)) or row == header):
            continue
        if not header:
            header, header_line = _header(name, line, row), line
            continue
        if header_line and header[1:] == [""] and any(row[1:]):  # a title over two columns
            raise _no_header(name, header_line)
        header_line = 0
        if problem := problem or _row_problem(header, row):
            yield unreadable(text or jsonio.as_text(row), name, line, problem)
        else:
            yield Record(_keyed(header, row), name, line, None, len(text))


def _row_problem(header: list[str], row: Sequence[Any]) -> str:
    if any(header[len(row) :]) or any(row[len(header) :]):
        return f"this row has {len(row)} cells and the header has {len(header)}; quote cells that hold the delimiter"
    return ""


def _keyed(header: list[str], row: Sequence[Any]) -> dict[str, Any]:
    pairs = zip(header, row, strict=False)
    if all(header):
        return dict(pairs)
    return {name or f"column {index}": cell for index, (name, cell) in enumerate(pairs, 1) if name or _text(cell)}

"""CSV and TSV text as rows of cells."""

import contextlib
import csv
import itertools
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from pipebee.core import limits
from pipebee.core.errors import UsageError
from pipebee.core.source import too_large

SEP_LINE = re.compile(r'"?sep=(.)"?$')  # Excel's way to name the delimiter
_DELIMITERS = ",\t;|"
_QUOTED = re.compile(r'(?:"[^"]*")+')
_DIGITS = re.compile(r"\d+")
_SAMPLE_ROWS = 200
_SPARE_REREADS = 100_000
_STRAY_QUOTE = "a quote in this row is not closed, or text follows it; write a quote inside a quoted cell twice"


class Row(NamedTuple):
    line: int
    cells: Sequence[Any]
    text: str = ""
    problem: str = ""


class Dialect(NamedTuple):
    delimiter: str
    quoting: Any = csv.QUOTE_MINIMAL
    skipinitialspace: bool = False


def parse(lines: Iterable[str], dialect: Dialect, source_name: str = "", first_line: int = 1) -> Iterator[Row]:
    """Each row. One with a stray quote fails alone: the lines that the quote took in are read again."""
    csv.field_size_limit(limits.RECORD_BYTES)
    fresh = iter(lines)
    again: deque[str] = deque()
    taken: list[str] = []
    number, width, reread, size = first_line, 0, 0, 0

    def feed() -> Iterator[str]:
        nonlocal size
        while (line := again.popleft() if again else next(fresh, None)) is not None:
            size = len(line) + (size + 1 if taken else 0)
            if size > limits.RECORD_BYTES:
                raise too_large(source_name, number)
            taken.append(line)
            yield line + "\n"

    reader = csv.reader(feed(), strict=True, **dialect._asdict())
    while True:
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            cells = None
        if cells is None or (len(taken) > 1 and _holds_rows(taken, cells, width, dialect.delimiter)):
            reread += len(taken) - 1
            if reread > 10 * (number + len(taken)) + _SPARE_REREADS:
                raise UsageError(
                    "too many rows have a stray quote", place=f"{source_name}:{number}", remedy="mend them"
                )
            again.extendleft(reversed(taken[1:]))
            del taken[1:]
            reader = csv.reader(feed(), strict=True, **dialect._asdict())
            yield Row(number, [], taken[0], _STRAY_QUOTE)
        else:
            width = len(cells) or width
            yield Row(number, cells, "\n".join(taken))
        number += len(taken)
        taken.clear()


def _holds_rows(lines: list[str], cells: list[str], width: int, delimiter: str) -> bool:
    """Whether a row of several lines is really several rows, between two stray quotes."""
    first, *rest = (line.split(delimiter) for line in lines if line)
    fitting = [row for row in rest if len(row) == width]
    if width < 2 or not fitting or len(fitting) < 0.8 * len(rest):
        return False
    if len(cells) != width:
        return True
    if len(first) != width:
        return False
    shape = _DIGITS.sub("0", first[0].lstrip('"'))
    if "0" in shape and all(_DIGITS.sub("0", row[0]) == shape for row in fitting):
        return True
    return len(fitting) > 3 and all(row[0] and row[1][:1].strip() for row in fitting)


def sample(lines: list[str], dialect: Dialect) -> list[list[str]]:
    """The cells of the first rows that are well formed, less the space around them."""
    rows: list[Row] = []
    with contextlib.suppress(UsageError):  # reported if the input is read as a table
        rows.extend(itertools.islice(parse(lines, dialect), _SAMPLE_ROWS))
    return [[cell.strip() for cell in row.cells] for row in rows if not row.problem]


def dialect_for(delimiter: str, lines: list[str]) -> Dialect:
    """How `lines` use quotes and spaces, if `delimiter` separates their cells."""
    if delimiter == "\t":
        return Dialect(delimiter, _tab_quoting(lines))
    cut = [_QUOTED.sub('"', line) for line in lines[:_SAMPLE_ROWS] if delimiter in line]
    spaced = sum(f"{delimiter} " in line and not re.search(rf'{re.escape(delimiter)}[^ "]', line) for line in cut)
    return Dialect(delimiter, skipinitialspace=spaced > 0.8 * len(cut))


def _tab_quoting(lines: list[str]) -> Any:
    """Most TSV has no quoting, so a quote in it is text unless the start of the file uses quotes properly."""
    whole = [line for line in lines[:-1] or lines if line]
    rows = list(itertools.dropwhile(lambda line: "\t" not in line, whole))
    if len({line.count("\t") for line in rows}) > 1:
        return csv.QUOTE_MINIMAL
    quoted = [cell for line in whole for cell in line.split("\t") if cell.startswith('"')]
    return csv.QUOTE_MINIMAL if quoted and all(map(_QUOTED.fullmatch, quoted)) else csv.QUOTE_NONE


def choose_dialect(lines: list[str], default: str = ",") -> Dialect:
    """The dialect that cuts the most of `lines` into rows of one width."""
    if declared := SEP_LINE.match(lines[0]):
        return dialect_for(declared[1], lines[1:])
    dialects = [dialect_for(delimiter, lines) for delimiter in _DELIMITERS]
    fits = {dialect: _fit(sample(lines, dialect)) for dialect in dialects}
    best = max(fits, key=fits.__getitem__)
    return best if fits[best][0] else dialect_for(default, lines)


def _fit(rows: list[list[str]]) -> tuple[float, int]:
    """The share of rows that have the width of the first, or failing that the usual width; and that width."""
    widths = [len(row) for row in rows if any(row)]
    times = Counter(widths)
    usual = [width for width in times if width > 1 and (width == widths[0] or times[width] * 2 >= len(widths))]
    return max(((times[width] / len(widths), width) for width in usual), default=(0, 0))

"""Which row of a table names its columns, and what the names are. A row is a list of cells as text."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence

Cells = Sequence[str]

_NAME = re.compile(r"[^\W\d][\w#%$/().-]*( [\w#%$/().-]+){0,3}(?<!\.)$")
_IDENTIFIER = re.compile(r"[a-z][a-z\d_.]*$")
_VALUE = re.compile(r"^[-+($€£]{0,2}\d[\d\W]*(\w{0,3}|T[\d:.+Z-]+)$|^\d+[-/:.]\d|\w[/@]\S{0,200}\.\w|^https?:")
_YEAR = re.compile(r"(19|20)\d\d([-/]\d\d){0,2}$")
_COMMENT = re.compile(r"#+\s+(?!of )\S|##|//")
_INVISIBLE = re.compile("[\ufeff\u200b\u2060]")
_ODD_SPACE = re.compile(r"\s*[^\S ]\s*")
# Words that often name a column and are seldom a value in one.
_COLUMN_WORDS = """
    address age amount answer author body category city code comment comments company content country customer date
    description email first_name id input key label language last_name message name note notes output phone price
    product prompt quantity query question rating region response review role score sentence sentiment source state
    status subject summary tag tags target team text time timestamp title topic type url user username value word year
"""


def find(rows: Sequence[Cells]) -> int | None:
    """The index of the header among the first rows, past titles and comments. None if that is ambiguous."""
    filled = [index for index, row in enumerate(rows) if any(row)]
    while len(filled) > 1 and _is_comment(rows[filled[0]], rows[filled[1]]):
        filled.pop(0)
    first = filled[0]
    widths = Counter(_extent(rows[index]) for index in filled[len(filled) // 2 :])
    width = max(widths, key=lambda each: (widths[each], each))
    widest = _count(rows[first])
    if widest >= width:
        return first
    for index in filled[1:]:
        row, above, below = rows[index], rows[first:index], rows[index + 1 :]
        covers = _count(_merged(rows[index - 1], row)) >= width > _count(rows[index - 1]) > 1
        if (_count(row) > widest and _extent(row) >= width) or covers:
            if not _could_name(row):
                break
            if _has_values_below(row, below) or (not covers and _is_preamble(above, row)) or is_evident(row, below):
                return index
            # Text under a row with unnamed columns may be the header or the first record.
            is_indexed = not rows[first][0] and widest == width - 1
            return first if is_indexed or _is_sparse(rows[first], rows[first + 1 :]) else None
        widest = max(widest, _count(row))
    return None if _count(rows[first]) == 1 and rows[first][0] and width > 1 and widths[width] > 1 else first


def names(row: Cells, above: Cells = ()) -> list[str]:
    """A distinct name for each column, or "". `above` may hold headings over groups of columns."""
    groups = above if _count(above) > 1 and len(above) == len(row) else ()
    cleaned = [_ODD_SPACE.sub(" ", _INVISIBLE.sub("", name)).strip() for name in _merged(groups, row)]
    times = Counter(cleaned)
    group = ""
    for index, cell in enumerate(groups):
        group = cell or group
        if group and row[index] and times[cleaned[index]] > 1:
            cleaned[index] = f"{group} {cleaned[index]}"
    taken = set(cleaned)
    seen: Counter[str] = Counter()
    for index, name in enumerate(cleaned):
        seen[name] += 1
        if name and seen[name] > 1:
            while f"{name}_{seen[name]}" in taken:
                seen[name] += 1
            cleaned[index] = f"{name}_{seen[name]}"
            taken.add(cleaned[index])
    return cleaned


def is_evident(row: Cells, below: Sequence[Cells]) -> bool:
    """Whether `row` is plainly unlike the rows below it. Taking a first record for a header would lose it."""
    named = [cell for cell in row if cell]
    body = [cells for cells in below if any(cells) and cells != row]
    if len(named) < 2 or not body or not _could_name(row):
        return False
    if _has_values_below(row, body):
        return sum(bool(_NAME.match(name.rstrip(".")) or _YEAR.match(name)) for name in named) * 3 >= len(named)
    columns = [(name, cells) for name, cells in _columns(row, body) if name and cells]
    if any(name in cells for name, cells in columns):
        return False
    common = _COLUMN_WORDS.split()
    if sum(name.lower().replace(" ", "_") in common for name in named) * 2 >= len(named):
        return all(map(_NAME.match, named)) or len(named) > 2
    if all(map(_IDENTIFIER.match, named)):
        return sum(not any(map(_IDENTIFIER.match, cells)) for _, cells in columns) >= (1 if len(body) > 4 else 2)
    has_sentences = any(len(cells) > 4 and all(cell.count(" ") > 3 for cell in cells) for _, cells in columns)
    return has_sentences and all(_NAME.match(name) and name.count(" ") < 2 for name in named)


def _count(row: Cells) -> int:
    return sum(map(bool, row))


def _extent(row: Cells) -> int:
    """The width of a row less its empty cells at the end."""
    return max((index for index, cell in enumerate(row, 1) if cell), default=0)


def _merged(above: Cells, row: Cells) -> list[str]:
    return [cell or group for cell, group in zip(row, itertools.chain(above, itertools.repeat("")), strict=False)]


def _columns(row: Cells, below: Sequence[Cells]) -> list[tuple[str, list[str]]]:
    columns = itertools.zip_longest(row, *(cells for cells in below if cells != row), fillvalue="")
    return [(name, list(filter(None, cells))) for name, *cells in columns]


def _could_name(row: Cells) -> bool:
    """Whether no cell is a number, a date or an address. A run of years or dates does name columns."""
    values = [cell for cell in row if _VALUE.search(cell)]
    return not values or (len(values) > 1 and all(map(_YEAR.match, values)) and not _YEAR.match(row[0]))


def _has_values_below(row: Cells, below: Sequence[Cells]) -> bool:
    """Whether a named column holds numbers, dates or addresses."""
    return any(
        name and cells and name not in cells and sum(bool(_VALUE.search(cell)) for cell in cells) >= 0.8 * len(cells)
        for name, cells in _columns(row, below)
    )


def _is_sparse(row: Cells, below: Sequence[Cells]) -> bool:
    """Whether the unnamed columns are mostly empty, as stray notes beside a table are."""
    return _count(row) > 1 and all(name or len(cells) * 2 < len(below) for name, cells in _columns(row, below))


def _is_comment(row: Cells, following: Cells) -> bool:
    """A header may itself be written as a comment, and then values of its width follow it."""
    if _count(row) == 1 and row[0].startswith("#") and _count(following) > 1:
        return True
    return bool(_COMMENT.match(row[0])) and (len(row) != len(following) or _could_name(following))


def _is_preamble(above: Sequence[Cells], row: Cells) -> bool:
    """Whether the rows `above` read as titles and notes, not as a header with unnamed columns."""
    if not any(above[-1]):
        return True
    is_titled = all(_count(cells) < 2 and (len(cells) == len(row) or " " in "".join(cells)) for cells in above)
    return is_titled and all(_NAME.match(cell) for cell in row if cell)

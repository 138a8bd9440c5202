"""Spreadsheets, Parquet files and SQLite databases as records."""

import base64
import contextlib
import datetime
import decimal
import io
import os
from collections.abc import Iterator, Sequence
from typing import Any

from pipebee.core import jsonio
from pipebee.core.errors import RecordError, UsageError, suggest
from pipebee.core.formats.libraries import check_unpacked_size, parsing, whole_file_failure
from pipebee.core.records import Entry, Failure, Record
from pipebee.core.split import table

ALL_SHEETS = "*"
_BATCH_ROWS = 1024
_PLAIN_TYPES = (str, int, float, bool, type(None))
_SHOWN_DIGITS = 15


def spreadsheet(data: bytes, name: str, format_name: str, sheet: str | None) -> Iterator[Entry]:
    """The rows of the sheet `sheet`, or of the only visible sheet that has any."""
    with parsing(format_name):
        from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

        check_unpacked_size(data)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        known = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
        wanted = _named(sheet, [each.name for each in known], name, "sheet") or [
            each.name for each in known if each.visible == SheetVisibleEnum.Visible
        ]
        loaded = {title: book.get_sheet_by_name(title, load_merged_cells=False) for title in wanted}
        filled = {title: cells for title, cells in loaded.items() if cells.height}
        _check_choice(sheet, list(filled), name, "sheet")
        for title, cells in filled.items():
            rows = ([_shown(cell) for cell in row] for row in cells.iter_rows(preserve_errors=True))
            if sheet == ALL_SHEETS:
                yield from _one_of_several(table.records(rows, f"{name}[{title}]"), name, "sheet", title)
            else:
                yield from table.records(rows, name)


def parquet(path: str, name: str) -> Iterator[Entry]:
    """Each row, read in batches so that memory does not grow with the file."""
    with parsing("Parquet"):
        import pyarrow.parquet

        number = 0
        with open(path, "rb") as raw, pyarrow.parquet.ParquetFile(raw, buffer_size=1 << 20, pre_buffer=False) as file:
            for batch in file.iter_batches(_BATCH_ROWS, use_threads=False):
                names = batch.schema.names
                if len(set(names)) < len(names):
                    raise ValueError("two columns have the same name")
                for row in zip(*map(_column_values, batch.columns), strict=True):
                    number += 1
                    yield Record(dict(zip(names, row, strict=True)), name, number)


def sqlite(path: str, name: str, sheet: str | None) -> Iterator[Entry]:
    """The rows of the table or view `sheet`, or of the only table. The database is opened read-only."""
    import sqlite3
    from urllib.parse import quote

    address = f"file:{quote(os.fsencode(os.path.abspath(path)))}?mode=ro"
    with parsing("SQLite"), contextlib.closing(sqlite3.connect(address, uri=True, check_same_thread=False)) as database:
        database.execute("PRAGMA trusted_schema = OFF")
        listing = "SELECT name, type FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"
        known = dict(database.execute(listing).fetchall())
        wanted = _named(sheet, list(known), name, "table") or [title for title in known if known[title] == "table"]
        _check_choice(sheet, wanted, name, "table")
        for title in wanted:
            rows = _table_rows(database, title, name)
            yield from _one_of_several(rows, name, "table", title) if sheet == ALL_SHEETS else rows


def _table_rows(database: Any, title: str, name: str) -> Iterator[Entry]:
    quoted = title.replace('"', '""')
    cursor = database.execute(f'SELECT * FROM "{quoted}"')
    columns = [column[0] for column in cursor.description]
    for number, row in enumerate(cursor, 1):
        yield Record(dict(zip(columns, map(_as_json, row), strict=True)), name, number)


def _named(sheet: str | None, known: Sequence[str], name: str, noun: str) -> list[str]:
    """The one title that `sheet` names, in any case or by its number from 1. Empty if it names no single one."""
    if sheet is None or sheet == ALL_SHEETS:
        return []
    by_number = {str(number): title for number, title in enumerate(known, 1)}
    titles = by_number | {title.casefold(): title for title in known} | {title: title for title in known}
    if (title := titles.get(sheet, titles.get(sheet.casefold()))) is None:
        raise UsageError(f"has no {noun} {sheet!r}", place=name, remedy=suggest(sheet, known))
    return [title]


def _check_choice(sheet: str | None, titles: Sequence[str], name: str, noun: str) -> None:
    if sheet is None and len(titles) > 1:
        remedy = f"choose one with --sheet NAME, or all with --sheet '{ALL_SHEETS}'"
        raise UsageError(f"has {len(titles)} {noun}s ({', '.join(titles)})", place=name, remedy=remedy)


def _one_of_several(rows: Iterator[Entry], name: str, noun: str, title: str) -> Iterator[Entry]:
    """Rows that say which sheet or table they are from. One that cannot be read leaves the others be."""
    try:
        for entry in rows:
            (entry.record if isinstance(entry, Failure) else entry).data.setdefault(noun, title)
            yield entry
    except (UsageError, RecordError) as error:
        yield whole_file_failure(f"{name}[{title}]", error)


def _shown(cell: Any) -> Any:
    """A cell as a spreadsheet shows it: 3 and not 3.0, 0.3 and not 0.30000000000000004, and #N/A for that error."""
    if type(cell) is float:
        if cell.is_integer():
            return int(cell) if abs(cell) < 2**63 else cell
        return float(f"{cell:.{_SHOWN_DIGITS}g}")
    if type(cell) in _PLAIN_TYPES:
        return cell
    return cell.value if hasattr(cell, "value") else _as_json(cell)


def _column_values(column: Any) -> list[Any]:
    import pyarrow

    kind, types = column.type, pyarrow.types
    if types.is_string(kind) or types.is_integer(kind) or types.is_float64(kind) or types.is_boolean(kind):
        return list(column.to_pylist())
    try:
        return [_as_json(value) for value in column.to_pylist()]
    except (ValueError, OverflowError):  # Python's times hold neither nanoseconds nor years after 9999
        return list(column.cast(pyarrow.string()).to_pylist())


def _as_json(value: Any) -> Any:
    """A JSON value for what JSON lacks: ISO 8601 for times, exact numbers for decimals, and base64 for bytes."""
    if type(value) in _PLAIN_TYPES:
        return value
    if isinstance(value, dict):
        return {str(key): _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(abs(value), datetime.timedelta(minutes=1))
        shown_seconds = f"{seconds.total_seconds():09.6f}".rstrip("0").removesuffix(".")
        return f"{'-' if value.days < 0 else ''}{minutes // 60}:{minutes % 60:02}:{shown_seconds}"
    if isinstance(value, decimal.Decimal):
        return jsonio.DECODER.decode(f"{value:f}")
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return str(value)

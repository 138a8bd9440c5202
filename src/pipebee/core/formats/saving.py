"""`-o FILE`: records saved whole or not at all, in the format of the file's extension."""

import contextlib
import errno
import math
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from pipebee.core import jsonio
from pipebee.core.errors import RecordError, UsageError, check_folder, path_error
from pipebee.core.files import replacing
from pipebee.core.formats.detect import suffix_of
from pipebee.core.formats.libraries import require
from pipebee.core.records import Record
from pipebee.core.writer import ArrayWriter, CsvWriter, JsonWriter, Output, TableWriter, TsvWriter

_XLSX_ROWS, _XLSX_COLUMNS, _XLSX_CHARACTERS, _XLSX_DIGITS = 1_048_576, 16_384, 32_767, 15
_ROW_GROUP_BYTES = 8 << 20


class XlsxWriter(TableWriter):
    """One sheet. Text is stored as text, so it is never a formula, a link or a number."""

    _rows = 1

    def encode(self, record: Record) -> bytes:
        new_columns = record.data.keys() - self._columns.keys()
        if self._rows >= _XLSX_ROWS or len(self._columns) + len(new_columns) > _XLSX_COLUMNS:
            size = f"{_XLSX_ROWS:,} rows and {_XLSX_COLUMNS:,} columns"
            raise UsageError(f"an XLSX sheet holds at most {size}", remedy="save as .csv or .parquet")
        for name, value in record.data.items():
            if max(len(name), len(_text(value).encode("utf-16-le")) // 2) > _XLSX_CHARACTERS:
                cause = f"the field {name!r} is longer than the {_XLSX_CHARACTERS:,} characters of an XLSX cell"
                raise RecordError(cause, remedy="save as .csv or .parquet")
        self._rows += 1
        return super().encode(record)

    def _write_table(self, columns: list[str]) -> None:
        import xlsxwriter

        options = {"constant_memory": True, "use_zip64": True}
        with self._output.as_file() as file, xlsxwriter.Workbook(file, options) as book:
            sheet, plain, bold = book.add_worksheet(), book.add_format(), book.add_format({"bold": True})

            def write_text(row: int, column: int, text: str, style: Any = None) -> None:
                if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would copy this in as XML
                    sheet.write_rich_string(row, column, text[0], plain, text[1:])
                else:
                    sheet.write_string(row, column, text, style)

            sheet.freeze_panes(1, 0)
            for column, name in enumerate(columns):
                write_text(0, column, _text(name), bold)
            for row, data in enumerate((data for batch in self._batches() for data in batch), 1):
                for column, value in enumerate(map(data.get, columns)):
                    if isinstance(value, bool):
                        sheet.write_boolean(row, column, value)
                    elif _fits_a_cell(value):
                        sheet.write_number(row, column, value)
                    elif value is not None:
                        write_text(row, column, _text(value))


class ParquetWriter(TableWriter):
    """Typed columns. One whose values differ in type, or are objects, holds text, with JSON for all but strings."""

    def _write_table(self, columns: list[str]) -> None:
        import pyarrow
        import pyarrow.parquet

        kinds: dict[str, set[str]] = {name: set() for name in columns}
        for batch in self._batches():
            for row in batch:
                for name, value in row.items():
                    kinds[name] |= _kinds(value)
        types = {name: _arrow_type(found) for name, found in kinds.items()}
        schema = pyarrow.schema([(_text(name), kind) for name, kind in types.items()])
        with self._output.as_file() as file, pyarrow.parquet.ParquetWriter(file, schema) as table:
            for batch in self._batches(_ROW_GROUP_BYTES):
                arrays = []
                for name, kind in types.items():
                    values = [row.get(name) for row in batch]
                    if kind == pyarrow.string():
                        values = [None if value is None else _text(value) for value in values]
                    arrays.append(pyarrow.array(values, kind))
                table.write_table(pyarrow.Table.from_arrays(arrays, schema=schema))


_WRITERS: dict[str, type[JsonWriter]] = {
    ".jsonl": JsonWriter,
    ".ndjson": JsonWriter,
    ".json": ArrayWriter,
    ".csv": CsvWriter,
    ".tsv": TsvWriter,
    ".xlsx": XlsxWriter,
    ".parquet": ParquetWriter,
}
_LIBRARIES = {".xlsx": ["xlsxwriter"], ".parquet": ["pyarrow"]}


def check_target(path: str, *, raw: bool, csv: bool) -> None:
    """Raise UsageError, before anything is spent, if the output could not be saved at `path`."""
    suffix = suffix_of(path)
    if os.path.exists(path) and not os.path.isfile(path):
        raise UsageError("is not a regular file", place=f"-o {path}", remedy="name a file")
    if not (raw or csv or suffix in _WRITERS):
        raise UsageError(
            "has no known format", place=f"-o {path}", remedy=f"end it with {', '.join(_WRITERS)} or use -r"
        )
    if (raw or csv) and suffix in _WRITERS and not (csv and suffix == ".csv"):
        flag = "--csv" if csv else "--raw and -0"
        raise UsageError(f"is written as {suffix[1:].upper()}", place=f"-o {path}", remedy=f"leave out {flag}")
    folder = os.path.dirname(os.path.realpath(path))
    check_folder(folder)
    if not os.access(folder, os.W_OK) or (os.path.exists(path) and not os.access(path, os.W_OK)):
        raise path_error(path, errno.EACCES)
    require(*_LIBRARIES.get(suffix, ()))


def check_apart(path: str, others: Sequence[str]) -> None:
    """Raise UsageError if saving at `path` would replace one of `others`, where `-` is standard input."""
    for other in others:
        with contextlib.suppress(OSError):
            same_name = other != "-" and os.path.realpath(path) == os.path.realpath(other)
            if same_name or os.path.samestat(os.stat(path), os.stat(0 if other == "-" else other)):
                raise UsageError("is also this run's input or rejects", place=f"-o {path}", remedy="name another file")


def writer_for(path: str, output: Output, input_columns: Callable[[], Sequence[str]]) -> JsonWriter:
    writer = _WRITERS[suffix_of(path)]
    return writer(output, input_columns) if issubclass(writer, TableWriter) else writer(output)


@contextlib.contextmanager
def saving(path: str) -> Iterator[Output]:
    """An output that takes the place of `path` if the block ends well."""
    with replacing(path) as scratch:
        # A new file gets the permissions that `>` would give it. Asking for the umask would change it for all threads.
        probe = scratch + ".mode"
        os.close(os.open(probe, os.O_CREAT | os.O_EXCL, 0o666))
        mode = os.stat(probe).st_mode
        os.unlink(probe)
        with open(scratch, "wb", buffering=0) as file:
            yield Output(file.fileno())
        if not os.path.exists(path):
            os.chmod(scratch, mode)


def _text(value: Any) -> str:
    """Any value as valid Unicode."""
    return jsonio.as_text(value).encode(errors="backslashreplace").decode()


def _fits_a_cell(value: Any) -> bool:
    """Whether a spreadsheet can hold `value` as a number. It would round a long id."""
    if isinstance(value, int):
        return bool(abs(value) < 10**_XLSX_DIGITS)
    return isinstance(value, float) and math.isfinite(value)


def _kinds(value: Any) -> set[str]:
    if isinstance(value, list):
        return {"list", *(f"list of {_kind(item)}" for item in value if item is not None)}
    return set() if value is None else {_kind(value)}


def _kind(value: Any) -> str:
    if isinstance(value, bool):
        return "bool"
    if isinstance(value, int):
        return "int" if abs(value) <= 2**53 else "long" if abs(value) < 2**63 else "other"
    if isinstance(value, float):
        return "float"
    return "str" if isinstance(value, str) and _text(value) == value else "other"


def _arrow_type(kinds: set[str]) -> Any:
    import pyarrow

    is_list = "list" in kinds and all(kind.startswith("list") for kind in kinds)
    items = {kind.removeprefix("list of ") for kind in kinds - {"list"}} if is_list else kinds
    for allowed, kind in (
        ({"str"}, pyarrow.string()),
        ({"bool"}, pyarrow.bool_()),
        ({"int", "long"}, pyarrow.int64()),
        ({"int", "float"}, pyarrow.float64()),
    ):
        if items <= allowed:
            return pyarrow.list_(kind) if is_list else kind
    return pyarrow.string()

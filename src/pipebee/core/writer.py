"""The one writer: JSON Lines, bare text or CSV, and the file of rejected records."""

import errno
import os
import re
import select
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import IO, Any

from pipebee.core import jsonio
from pipebee.core.errors import RecordError, UsageError
from pipebee.core.records import Record, view
from pipebee.core.text import escape_controls

_FORMULA = re.compile(r"\s*[=+@-]|[\t\r]")
_NUMBER = r"[+-]?[\d.,]+([eE][+-]?\d+)?"


class Output:
    """A file descriptor, written without a buffer. A terminal is never sent control characters."""

    def __init__(self, fd: int = 1) -> None:
        self.is_terminal = os.isatty(fd)
        self._fd = fd

    def redirect_stdout(self) -> None:
        """Move to a new descriptor, so that what a user's code or its children print goes to standard error."""
        shared, self._fd = self._fd, os.dup(self._fd)
        os.dup2(2, shared)

    def as_file(self) -> IO[bytes]:
        """The descriptor as a file, for a library to write to. Closing that leaves the descriptor open."""
        return open(self._fd, "wb", closefd=False)

    def write(self, data: bytes) -> None:
        if self.is_terminal:
            data = escape_controls(data.decode(errors="replace")).encode()
        rest = memoryview(data)
        while rest:
            try:
                rest = rest[os.write(self._fd, rest) :]
            except BlockingIOError:
                select.select([], [self._fd], [])

    def write_text(self, text: str) -> None:
        self.write(text.encode(errors="backslashreplace"))

    def write_json(self, values: Iterable[Any]) -> None:
        self.write(b"".join([jsonio.dumps(value) + b"\n" for value in values]))

    def check_open(self) -> None:
        """Raise BrokenPipeError if the reader has gone, so that nothing is bought for nobody."""
        poll = select.poll()
        poll.register(self._fd, 0)
        if any(events & (select.POLLERR | select.POLLHUP) for _, events in poll.poll(0)):
            raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE))


class JsonWriter:
    """JSON Lines; a record that nobody changed keeps its bytes."""

    def __init__(self, output: Output) -> None:
        self._output = output

    def encode(self, record: Record) -> bytes:
        return (record.raw or jsonio.dumps(record.data)) + b"\n"

    def write(self, encoded: list[bytes]) -> None:
        self._output.write(b"".join(encoded))

    def close(self) -> None:
        pass


class TextWriter(JsonWriter):
    """The text of each record (or its `fields`), ended by `end`."""

    def __init__(self, output: Output, end: str, fields: Sequence[str] = ()) -> None:
        super().__init__(output)
        self._end = end
        self._fields = fields

    def encode(self, record: Record) -> bytes:
        data, fields = record.data, self._fields
        present = {name: data[name] for name in fields if name in data}
        text = jsonio.as_text(present.get(fields[0], "") if len(fields) == 1 else present if fields else view(data))
        if self._end == "\0" and "\0" in text:
            raise RecordError("the text holds a NUL, so it cannot be NUL-ended; leave out -0")
        return (text + self._end).encode(errors="backslashreplace")


class ArrayWriter(JsonWriter):
    """One JSON array, with a record on each line."""

    def __init__(self, output: Output) -> None:
        super().__init__(output)
        self._has_records = False

    def write(self, encoded: list[bytes]) -> None:
        if encoded:
            records = b",\n".join(line.removesuffix(b"\n") for line in encoded)
            self._output.write((b",\n" if self._has_records else b"[\n") + records)
            self._has_records = True

    def close(self) -> None:
        self._output.write(b"\n]\n" if self._has_records else b"[]\n")


class TableWriter(JsonWriter):
    """A table with a column for every field. Rows wait in a temporary file until all columns are known.

    A table with no rows takes its header from `input_columns`.
    """

    def __init__(self, output: Output, input_columns: Callable[[], Sequence[str]] = list) -> None:
        import tempfile

        super().__init__(output)
        self._input_columns = input_columns
        self._columns: dict[str, Any] = {}
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115

    def encode(self, record: Record) -> bytes:
        self._columns.update(record.data)
        return super().encode(record)

    def write(self, encoded: list[bytes]) -> None:
        self._spool.writelines(encoded)

    def close(self) -> None:
        with self._spool:
            self._write_table(list(self._columns or self._input_columns()))

    def _write_table(self, columns: list[str]) -> None:
        raise NotImplementedError

    def _batches(self, size_bytes: int = 1 << 16) -> Iterator[list[dict[str, Any]]]:
        self._spool.seek(0)
        while lines := self._spool.readlines(size_bytes):
            yield [jsonio.loads(line) for line in lines]


class CsvWriter(TableWriter):
    """CSV in which no text can be taken for a formula."""

    delimiter = ","

    def _write_table(self, columns: list[str]) -> None:
        if columns:
            self._write_rows([columns])
        for batch in self._batches():
            self._write_rows(map(row.get, columns) for row in batch)

    def _write_rows(self, rows: Iterable[Iterable[Any]]) -> None:
        import csv
        import io

        text = io.StringIO()
        csv.writer(text, delimiter=self.delimiter, lineterminator="\r\n").writerows(map(_cell, row) for row in rows)
        self._output.write_text(text.getvalue())


class TsvWriter(CsvWriter):
    delimiter = "\t"


def _cell(value: Any) -> str:
    text = "" if value is None else jsonio.as_text(value)
    return "'" + text if _FORMULA.match(text) and not re.fullmatch(_NUMBER, text) else text


class Rejects:
    """The file of failed records. An earlier run's are kept until this run has its own, or ends well."""

    def __init__(self, path: str, inputs: Sequence[str]) -> None:
        self._file: IO[bytes] = open(path, "ab", buffering=0)  # noqa: SIM115
        self._started = not os.path.isfile(path)  # a device or a pipe has nothing to clear
        own = os.fstat(self._file.fileno())
        others = [1, *(0 if name == "-" else name for name in inputs)]
        if not self._started and any(os.path.samestat(own, os.stat(other)) for other in others):
            raise UsageError(f"--rejects: {path} is also this run's input or output; name another file")

    def start(self) -> None:
        if not self._started:
            self._file.truncate(0)
            self._started = True

    def add(self, record: Record) -> None:
        self.start()
        self._file.write((record.raw or jsonio.dumps(record.data)) + b"\n")

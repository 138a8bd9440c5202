"""The one reader: files or standard input, as batches of records."""

import errno
import os
import queue
import threading
from collections.abc import Iterator, Sequence

from pipebee.core import limits
from pipebee.core.errors import UsageError, path_error
from pipebee.core.records import Entry
from pipebee.core.source import Source
from pipebee.core.split.forms import choose_form, entries

STDIN = "stdin"
_BATCH_RECORDS = 1024
_TICK_SECONDS = 0.05


class Reader:
    """Iterates over batches, reading ahead in a thread so that a silent producer holds nothing up.

    `paths` may hold `-` for standard input, or a Source that is already open. `forms` collects what
    `auto` chose. With `whole_text`, it takes any text that is not JSON or a table as one record.
    """

    def __init__(
        self,
        paths: Sequence[str | Source] = (),
        split: str = "auto",
        encoding: str | None = None,
        whole_text: bool = False,
    ) -> None:
        self.forms: list[str] = []
        self.count = 0
        self._paths = paths or ["-"]
        self._split = split
        self._whole_text = whole_text
        self._encoding = encoding
        self._batch: list[Entry] = []
        self._queue: queue.Queue[list[Entry] | BaseException | None] = queue.Queue(2)
        for path in self._paths:
            if isinstance(path, str) and path != "-":
                _check_readable(path)

    def __iter__(self) -> Iterator[list[Entry]]:
        threading.Thread(target=self._produce, daemon=True).start()
        wait_seconds = limits.PAUSE_SECONDS
        while True:
            try:
                batch = self._queue.get(timeout=wait_seconds)
            except queue.Empty:
                batch = []
            if batch is None:
                return
            if isinstance(batch, BaseException):
                raise batch
            wait_seconds = limits.PAUSE_SECONDS if batch else _TICK_SECONDS
            self.count += len(batch)
            yield batch

    def _produce(self) -> None:
        ending = None
        try:
            for path in self._paths:
                self._read(path)
        except BaseException as error:
            ending = error
        self._flush_batch()
        self._queue.put(ending)

    def _read(self, path: str | Source) -> None:
        if isinstance(path, Source):
            self._split_source(path, named=False)
        elif path == "-":
            self._split_source(Source(0, STDIN, self._encoding), named=False)
        else:
            with open(path, "rb", buffering=0) as file:
                self._split_source(Source(file.fileno(), path, self._encoding), named=True)

    def _split_source(self, source: Source, named: bool) -> None:
        self._flush_batch()
        source.before_read = self._flush_batch
        form = choose_form(source, self._split, self._whole_text)
        if form not in self.forms:
            self.forms.append(form)
        for entry in entries(source, form, named):
            self._batch.append(entry)
            if len(self._batch) >= _BATCH_RECORDS:
                self._flush_batch()

    def _flush_batch(self) -> None:
        if self._batch:
            batch, self._batch = self._batch, []
            self._queue.put(batch)


def _check_readable(path: str) -> None:
    """Refuse a mistyped name before the files ahead of it have cost anything."""
    if os.path.isdir(path):
        raise UsageError(f"{path}: is a folder; name the files in it")
    if not os.access(path, os.R_OK):
        cause = errno.EACCES if os.path.exists(path) else errno.ENOENT
        raise path_error(path, cause)

"""The one reader: files, folders or standard input, as batches of records."""

import errno
import os
import queue
import threading
from collections.abc import Callable, Collection, Iterator, Sequence

from pipebee.core import limits
from pipebee.core.errors import path_error
from pipebee.core.formats.inputs import Inputs
from pipebee.core.records import Entry, Record
from pipebee.core.source import Source

_BATCH_RECORDS = 1024
_TICK_SECONDS = 0.05


class Reader:
    """Iterates over batches, reading ahead in a thread so that a silent producer holds nothing up.

    `paths` may hold `-` for standard input, or a Source that is already open. `Inputs` describes the other
    arguments. `forms` collects the forms that were met, and `columns` holds the fields of the first record.
    """

    def __init__(
        self,
        paths: Sequence[str | Source] = (),
        split: str = "auto",
        encoding: str | None = None,
        whole_text: bool = False,
        *,
        globs: Sequence[str] = (),
        sheet: str | None = None,
        records: str | None = None,
        outputs: Collection[str] = (),
        report: Callable[[str], None] = lambda note: None,
    ) -> None:
        self._inputs = Inputs(split, encoding, whole_text, globs, sheet, records, outputs, report, self._flush_batch)
        self.forms = self._inputs.forms
        self.columns: list[str] = []
        self.count = 0
        self._paths = paths or ["-"]
        self._batch: list[Entry] = []
        self._queue: queue.Queue[list[Entry] | BaseException | None] = queue.Queue(2)
        check_readable(self._paths)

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
            self.columns = self.columns or next((list(entry.data) for entry in batch if isinstance(entry, Record)), [])
            yield batch

    def _produce(self) -> None:
        ending = None
        try:
            for path in self._paths:
                for entry in self._inputs.read(path):
                    self._batch.append(entry)
                    if len(self._batch) >= _BATCH_RECORDS:
                        self._flush_batch()
        except BaseException as error:
            ending = error
        self._flush_batch()
        self._queue.put(ending)

    def _flush_batch(self) -> None:
        if self._batch:
            batch, self._batch = self._batch, []
            self._queue.put(batch)


def check_readable(paths: Sequence[str | Source]) -> None:
    """Refuse a mistyped name before the files ahead of it have cost anything."""
    for path in paths:
        if isinstance(path, str) and path != "-" and not os.access(path, os.R_OK):
            raise path_error(path, errno.EACCES if os.path.exists(path) else errno.ENOENT)

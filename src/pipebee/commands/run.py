"""One run of a command: its input, its client, its output and its exit status, from the shared flags."""

import contextlib
import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from pipebee.commands.base import say
from pipebee.core.errors import EXIT_NO, RecordError, UsageError
from pipebee.core.records import Batches, Entry, Failure
from pipebee.core.source import Source
from pipebee.core.text import count
from pipebee.core.writer import CsvWriter, JsonWriter, Output, Rejects, TextWriter
from pipebee.llm.client import Client, Settings

if TYPE_CHECKING:
    from pipebee.core.reader import Reader

_PROGRESS_AFTER_SECONDS = 1.0


@dataclass
class Run:
    """The fields after `name` are the flags in `options`. As a context manager it prints the summary."""

    name: str
    files: Sequence[str] = ()
    fields: Sequence[str] = ()
    split: str = "auto"
    encoding: str | None = None
    raw: bool = False
    null: bool = False
    csv: bool = False
    rejects: str | None = None
    max_failures: int | None = None
    model: str | None = None
    jobs: int | None = None
    max_cost: float | None = None
    timeout: float | None = None
    dry_run: bool = False
    no_cache: bool = False
    refresh: bool = False
    config: str | None = None
    verbose: bool = False

    def __post_init__(self) -> None:
        if self.csv and (self.raw or self.null):
            raise UsageError("--csv cannot go with --raw or -0")
        self.output = Output()
        self.failures = self._written = 0
        self._writes = True
        self._shows_progress = self.verbose or os.isatty(2)
        self._reader: Reader | None = None
        self._rejects: Rejects | None = None
        self._bar: Any = None
        self._started = time.monotonic()
        settings = Settings(
            model=self.model,
            config=self.config,
            max_cost=self.max_cost,
            cache=not self.no_cache,
            refresh=self.refresh,
            jobs=self.jobs,
            timeout=self.timeout,
            dry_run=self.dry_run,
            guard=self._check_output,
        )
        self.client = Client(self.name.removeprefix("ai-"), settings)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: Any) -> None:
        self.client.__exit__(kind, error, traceback)
        if self._bar is not None:
            self._bar.close()
        if self._rejects and error is None:
            self._rejects.start()
        silent = isinstance(error, KeyboardInterrupt | BrokenPipeError) or (error and not self.client.totals.requests)
        if (self.dry_run or self._shows_progress) and not silent:
            say(self.name, self._summary())

    def read(self, source: Source | None = None) -> Iterator[list[Entry]]:
        """The input's records. `source` is standard input, if the command has already looked at it."""
        from pipebee.core.reader import Reader

        self._reader = Reader([source] if source else self.files, self.split, self.encoding)
        if self.rejects and not self.dry_run:
            self._rejects = Rejects(self.rejects, self.files)
        if not self.files and os.isatty(0):
            say(self.name, "reading records from the terminal; end them with Ctrl-D")
        return iter(self._reader)

    def write(self, batches: Batches, raw_fields: Sequence[str] = ()) -> int:
        """Write records, report failures, and return the exit status. `--raw` prints `raw_fields`."""
        writer = JsonWriter(self.output)
        if self.csv:
            writer = CsvWriter(self.output)
        elif self.raw or self.null:
            writer = TextWriter(self.output, "\0" if self.null else "\n", raw_fields)
        with contextlib.closing(writer):
            for batch in batches:
                encoded = []
                for entry in batch:
                    if isinstance(entry, Failure):
                        self.fail(entry)
                    elif not self.dry_run:
                        try:
                            encoded.append(writer.encode(entry))
                        except RecordError as error:
                            self.fail(Failure(entry, str(error)))
                writer.write(encoded)
                self._written += len(encoded)
                if not batch:
                    self._check_output()
                self._show_progress()
        return self.status

    def find_any(self, batches: Batches) -> int:
        """Answer by exit status alone, at the first record. With failures, none is not a sure no."""
        self._writes = False
        for batch in batches:
            for entry in batch:
                if isinstance(entry, Failure):
                    self.fail(entry)
                elif not self.dry_run:
                    return 0
        return self.status or (0 if self.dry_run else EXIT_NO)

    def fail(self, failure: Failure) -> None:
        self.failures += 1
        say(self.name, str(failure))
        if self._rejects:
            self._rejects.add(failure.record)

    @property
    def status(self) -> int:
        return RecordError.exit_status if self.failures > (self.max_failures or 0) else 0

    def _check_output(self) -> None:
        if self._writes:
            self.output.check_open()

    def _show_progress(self) -> None:
        # Records that scroll by on the terminal are progress enough.
        if not self._shows_progress or self.output.is_terminal or not self._reader:
            return
        if self._bar is None and time.monotonic() - self._started > _PROGRESS_AFTER_SECONDS:
            from tqdm import tqdm

            self._bar = tqdm(desc=self.name, unit=" records", leave=False, mininterval=0.2 if os.isatty(2) else 10)
        if self._bar is not None:
            self._bar.total = self._reader.count
            self._bar.update(self.client.totals.finished - self._bar.n)

    def _summary(self) -> str:
        used = self.client.totals.describe(self.dry_run)
        if self._reader:
            records = f"{count(self._reader.count, 'record')} ({', '.join(self._reader.forms) or 'none'})"
            written = "" if self.dry_run else f", {self._written:,} written"
            used = f"{records}{written}{f', {self.failures:,} failed' if self.failures else ''}; {used}"
        return f"dry run: {used}" if self.dry_run else f"{used}, {time.monotonic() - self._started:.1f} s"

"""One run of a command: its input, its client, its output and its exit status, from the shared flags.

`--help` imports this module, so it imports the reader and the writer only inside functions.
"""

from __future__ import annotations

import contextlib
import dataclasses
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self

from pipebee.core.errors import EXIT_NO, RecordError, UsageError
from pipebee.service.base import listed
from pipebee.service.options import ModelOptions, StreamOptions

if TYPE_CHECKING:
    from pipebee.commands.dry_pipe import DryPipe
    from pipebee.core.reader import Reader
    from pipebee.core.records import Batches, Entry, Failure
    from pipebee.core.seen import SeenRecords
    from pipebee.core.source import Source
    from pipebee.core.writer import JsonWriter, Output, Rejects
    from pipebee.llm.client import Client

_PROGRESS_AFTER_SECONDS = 1.0
_FILE_NAME = r"\S+\.(jsonl?|csv|tsv|md|txt|log|pdf|docx|pptx|xlsx?|html|parquet|gz)"


class Run(StreamOptions):
    """One run of the command `name`. `say` writes to standard error. As a context manager it prints the summary."""

    name: str
    say: Callable[[str], None]
    options: ModelOptions
    files: Sequence[str] = ()

    def __post_init__(self) -> None:
        from pipebee.core.writer import Output

        super().__post_init__()
        self.output = Output()
        self.failures = self._written = 0
        self._check_output_file()
        self._writes = not self.output_file
        self._shows_progress = self.verbose or os.isatty(2)
        self._reader: Reader | None = None
        self._rejects: Rejects | None = None
        self._seen: SeenRecords | None = None
        self._bar: Any = None
        self._started = time.monotonic()
        self._client: Client | None = None
        self._dry_pipe: DryPipe | None = None
        if self.dry_run:
            from pipebee.commands import dry_pipe

            self._dry_pipe = dry_pipe.DryPipe()

    def _check_output_file(self) -> None:
        if self.output_file == "-":
            self.output_file = None
        if self.output_file is not None:
            from pipebee.core.formats.saving import check_target

            self.raw = self.raw or (self.output_file.lower().endswith((".txt", ".md")) and not self.csv)
            check_target(self.output_file, raw=self.raw or self.null, csv=self.csv)

    @property
    def client(self) -> Client:
        if self._client is None:
            from pipebee.llm.client import Client

            settings = dataclasses.replace(
                self.options.settings(),
                dry_run=self.dry_run,
                guard=self._check_output,
                report=self.say,
                progress=self._show_progress,
            )
            self._client = Client(self.name.removeprefix("ai-").removeprefix("pipebee "), settings)
        return self._client

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: Any) -> None:
        if self._client:
            self._client.cache.samples.are_wanted_again = bool(self.status)
            self._client.__exit__(kind, error, traceback)
        if self._bar is not None:
            self._bar.close()
        if self._rejects and error is None:
            self._rejects.start()
        if self._seen and error is None and not (self.status or self.dry_run):
            self._seen.commit()
        has_spent = self._client and self._client.totals.requests
        silent = isinstance(error, KeyboardInterrupt | BrokenPipeError) or (error and not has_spent)
        if (self.dry_run or self._shows_progress) and not silent:
            self.say(self._summary())
        if self._dry_pipe and not silent:
            self._estimate_pipeline(self._dry_pipe)

    def _estimate_pipeline(self, pipe: DryPipe) -> None:
        from pipebee.commands.dry_pipe import PipelineEstimate

        totals = self._client.totals if self._client else None
        own = PipelineEstimate(1, totals.requests, totals.usd, totals.worst_usd) if totals else PipelineEstimate(1)
        pipe.send(own, has_results=bool(self._written))
        if pipe.earlier.stages:
            self.say(f"dry run: {pipe.earlier + own}")

    def expect_stdin(self) -> None:
        """Call before reading standard input. In a dry run it becomes the records of a dry stage that feeds it."""
        if self._dry_pipe:
            self._dry_pipe.receive()

    def hint_or_file(self, word: str | None) -> str:
        """An optional first argument, unless it names a file: then it is the first input."""
        if word and (
            word == "-"
            or (os.path.exists(word) and (not os.path.isdir(word) or self._means_folder(word)))
            or re.fullmatch(_FILE_NAME, word)
        ):
            self.files = [word, *self.files]
            return ""
        return word or ""

    def _means_folder(self, word: str) -> bool:
        """A plain word such as `tests` may be a hint that happens to name a folder, if there is other input."""
        return "/" in word or word in (".", "..") or (not self.files and os.isatty(0))

    def reader(self, paths: Sequence[str | Source], split: str, whole_text: bool = False) -> Reader:
        """A reader of `paths` with this run's flags."""
        from pipebee.core.reader import Reader

        return Reader(
            paths,
            split,
            self.encoding,
            whole_text,
            globs=listed(self.glob),
            sheet=self.sheet,
            records=self.records,
            outputs=[path for path in (self.output_file, self.rejects, "/dev/stdout") if path],
            report=self.say,
        )

    def read(
        self, source: Source | None = None, *, whole_text: bool = False, also: Sequence[str] = ()
    ) -> Iterator[list[Entry]]:
        """The input's records. `source` is standard input, if the command has already looked at it.

        `also` names other files that the command reads.
        """
        from pipebee.core.selection import sampled

        for name in self.files:
            if re.fullmatch(r"[\w ]+", name) and not os.path.lexists(name):
                raise UsageError(f"{name}: No such file or directory; put a prompt in quotes, before the files")
        if not source and "-" in (self.files or ["-"]):
            self.expect_stdin()
        self._reader = self.reader([source] if source else self.files, self.split, whole_text)
        self._open_rejects([*(self.files or ["-"]), *also])
        if not self.files and os.isatty(0):
            self.say("reading records from the terminal; end them with Ctrl-D")
        return self._unseen(sampled(self._reader, self.sample, self.seed) if self.sample else self._reader)

    def _unseen(self, batches: Batches) -> Iterator[list[Entry]]:
        if not self.seen:
            return iter(batches)
        from pipebee.core.seen import SeenRecords

        if getattr(self.options, "limit", None):
            raise UsageError("--seen cannot go with --limit or --quiet, which leave records unhandled")
        self._seen = SeenRecords(self.seen)
        return self._seen.unseen(batches)

    def given(self, items: Sequence[dict[str, Any]], also: Sequence[str] = ()) -> Batches:
        """Records made of arguments, in place of the input. `also` names files that the command reads."""
        from pipebee.core.records import Record

        self._open_rejects(also)
        return self._unseen(
            [[Record(data, "argument", number if len(items) > 1 else 0) for number, data in enumerate(items, 1)]]
        )

    def files_among(self, words: Sequence[str]) -> list[str]:
        """Take the words that are not KEY=VALUE as the input's files, and return the rest."""
        self.files = [word for word in words if "=" not in word]
        return [word for word in words if "=" in word]

    @contextlib.contextmanager
    def writer(self, raw_fields: Sequence[str] = (), output: Output | None = None) -> Iterator[JsonWriter]:
        """The writer that the flags ask for. The file of `-o` is replaced only if the block ends well."""
        if self.output_file and not self.dry_run:
            from pipebee.core.formats.saving import saving

            with saving(self.output_file) as file:
                writer = self._writer_to(file, raw_fields, self.output_file)
                yield writer
                writer.close()
        else:
            with contextlib.closing(self._writer_to(output or self.output, raw_fields)) as writer:
                yield writer

    def _writer_to(self, output: Output, raw_fields: Sequence[str], path: str | None = None) -> JsonWriter:
        from pipebee.core.writer import CsvWriter, JsonWriter, TextWriter

        if self.raw or self.null:
            return TextWriter(output, "\0" if self.null else "\n", raw_fields)
        if self.csv:
            return CsvWriter(output, self._input_columns)
        if not path:
            return JsonWriter(output)
        from pipebee.core.formats.saving import writer_for

        return writer_for(path, output, self._input_columns)

    def _input_columns(self) -> Sequence[str]:
        return self._reader.columns if self._reader and not self.dry_run else ()

    def show(self, items: Iterable[dict[str, Any]], raw_fields: Sequence[str] = ()) -> int:
        """Write records that the command made itself."""
        from pipebee.core.records import Record

        return self.write([[Record(item) for item in items]], raw_fields)

    def write(self, batches: Batches, raw_fields: Sequence[str] = ()) -> int:
        """Write records, report failures, and return the exit status. `--raw` prints `raw_fields`."""
        from pipebee.core.records import Failure
        from pipebee.core.writer import Output

        spool = self._dry_pipe and self._dry_pipe.records_fd()
        with self.writer(raw_fields, Output(spool) if spool else None) as writer:
            for batch in batches:
                encoded = []
                for entry in batch:
                    if isinstance(entry, Failure):
                        self.fail(entry)
                    elif spool or not self.dry_run:
                        try:
                            encoded.append(writer.encode(entry))
                        except RecordError as error:
                            self.fail(Failure(entry, str(error)))
                writer.write(encoded)
                self._written += len(encoded)
                if not batch:
                    self._check_output()
        return self.status

    def find_any(self, batches: Batches) -> int:
        """Answer by exit status alone, at the first record. With failures, none is not a sure no."""
        from pipebee.core.records import Failure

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
        self.say(str(failure))
        if self._seen:
            self._seen.note_failure(failure.record)
        if self._rejects:
            self._rejects.add(failure.record)

    @property
    def status(self) -> int:
        return RecordError.exit_status if self.failures > (self.max_failures or 0) else 0

    def _open_rejects(self, inputs: Sequence[str]) -> None:
        from pipebee.core.writer import Rejects

        if self.output_file:
            from pipebee.core.formats.saving import check_apart

            check_apart(self.output_file, [*inputs, *([self.rejects] if self.rejects else [])])
        if self.rejects and not self.dry_run:
            self._rejects = Rejects(self.rejects, inputs)

    def _check_output(self) -> None:
        if self._writes:
            self.output.check_open()

    def _show_progress(self) -> None:
        # Records that scroll by on the terminal are progress enough.
        if not self._shows_progress or self.output.is_terminal:
            return
        if self._bar is None and time.monotonic() - self._started > _PROGRESS_AFTER_SECONDS:
            from tqdm import tqdm

            totals, seconds = self.client.totals, 0.2 if os.isatty(2) else 10
            self._bar = tqdm(None, self.name, totals.admitted, False, mininterval=seconds, initial=totals.finished)
        if self._bar is not None:
            self._bar.total = self.client.totals.admitted
            self._bar.update(self.client.totals.finished - self._bar.n)

    def _summary(self) -> str:
        from pipebee.core.text import count

        parts = []
        if self._reader:
            records = f"{count(self._reader.count, 'record')} ({', '.join(self._reader.forms) or 'none'})"
            written = "" if self.dry_run else f", {self._written:,} written"
            parts.append(f"{records}{written}{f', {self.failures:,} failed' if self.failures else ''}")
        if self._seen:
            parts.append(f"{self._seen.skipped:,} seen before")
        if self._client:
            parts.append(self._client.totals.describe(self.dry_run))
        used = "; ".join(parts)
        return f"dry run: {used}" if self.dry_run else f"{used or 'done'}, {time.monotonic() - self._started:.1f} s"

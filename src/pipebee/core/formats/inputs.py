"""From a path to its records, whatever is there."""

import dataclasses
import os
from collections.abc import Callable, Collection, Iterator, Sequence

from pipebee.core.errors import RecordError, UsageError, path_error
from pipebee.core.formats import detect
from pipebee.core.formats.detect import Format, Kind
from pipebee.core.formats.libraries import whole_file_failure
from pipebee.core.formats.streams import Decompressed, FileStream, Stream, StreamSource
from pipebee.core.records import Entry, Failure, Record
from pipebee.core.source import Source
from pipebee.core.split import forms

STDIN = "stdin"
_DOCUMENT_SPLITS = ("auto", "sections", "paragraphs", "whole")
_TABLE_FORMS = ("json", "csv")
_PICTURES = (".svg", ".svgz", ".eps")  # which are written as text
_SCANNED = "it may be a scan, so attach the file with -a for a model that reads PDFs"


class _Binary(Exception):
    """A file in a folder that holds no text."""


@dataclasses.dataclass
class Inputs:
    """Reads paths as records. `forms` collects the forms and formats that were met.

    With `whole_text`, `auto` keeps a text or document in one piece. A folder's files in `outputs` are not read.
    `report` takes notes for the user, and `before_read` is called before anything that may take time.
    """

    split: str = "auto"
    encoding: str | None = None
    whole_text: bool = False
    globs: Sequence[str] = ()
    sheet: str | None = None
    records: str | None = None
    outputs: Collection[str] = ()
    report: Callable[[str], None] = lambda note: None
    before_read: Callable[[], None] = lambda: None
    forms: list[str] = dataclasses.field(default_factory=list)

    def read(self, path: str | Source) -> Iterator[Entry]:
        """The records of a file, a folder, `-` for standard input, or text that is already open."""
        if isinstance(path, Source):
            return self._split_text(path, forms.choose_form(path, self.split, self.whole_text), named=False)
        return self._folder(path) if path != "-" and os.path.isdir(path) else self._file(path, in_folder=False)

    def _folder(self, folder: str) -> Iterator[Entry]:
        from pipebee.core.formats.folders import FolderWalk

        walk, has_files = FolderWalk(folder, self.globs), False
        outputs = {os.path.realpath(path) for path in self.outputs}
        for path, unlistable in walk:
            if outputs and os.path.realpath(path) in outputs:
                continue
            try:
                if unlistable:
                    raise unlistable
                for entry in self._file(path, in_folder=True):
                    yield entry if isinstance(entry, Failure) else _with_place(entry, path)
            except _Binary:
                walk.skipped["binary"] += 1
                continue
            except UsageError as error:
                yield whole_file_failure(path, error)
            has_files = True
        if walk.skipped:
            self.report(f"{folder}: skipped {', '.join(f'{n:,} {why}' for why, n in sorted(walk.skipped.items()))}")
        if not has_files:
            self.report(f"{folder}: no files to read{' match --glob' if self.globs else ''}")

    def _file(self, path: str, in_folder: bool) -> Iterator[Entry]:
        self.before_read()
        name = STDIN if path == "-" else path
        try:
            with open(0 if path == "-" else path, "rb", buffering=0, closefd=path != "-") as file:
                stream = FileStream(file.fileno(), name, path if path != "-" and os.path.isfile(path) else None)
                yield from self._stream(stream, named=path != "-", in_folder=in_folder)
        except RecordError as error:
            yield whole_file_failure(name, error)
        except OSError as error:
            raise path_error(name, error) from None

    def _stream(self, stream: Stream, named: bool, in_folder: bool) -> Iterator[Entry]:
        inner_name = stream.name
        format = detect.detect(inner_name, stream.head)
        if format.kind is Kind.COMPRESSED:
            stream = Decompressed(stream, format.name)
            if detect.suffix_of(inner_name) in detect.COMPRESSED_SUFFIXES:
                inner_name = os.path.splitext(inner_name)[0]
            format = detect.detect(inner_name, stream.head)
        suffix = detect.suffix_of(inner_name)
        if format.kind is Kind.TEXT or (format.kind in detect.MARKUP and self.split not in _DOCUMENT_SPLITS):
            self._check_is_text(stream, suffix, in_folder)
            source = StreamSource(stream, inner_name, self.encoding)
            source.before_read = self.before_read
            form = forms.choose_form(source, self.split, self.whole_text)
            source.name = stream.name
            return self._split_text(source, form, named)
        if in_folder and suffix and format.kind is Kind.CONTAINER:
            raise _Binary
        return self._formatted(stream, format, in_folder)

    def _check_is_text(self, stream: Stream, suffix: str, in_folder: bool) -> None:
        is_binary = self.split != "nul" and detect.is_binary(stream.head, self.encoding)
        if in_folder and (suffix in _PICTURES or (is_binary and suffix not in detect.TEXT_SUFFIXES)):
            raise _Binary
        if is_binary and (media_type := detect.media_type(stream.head)):
            raise _not_records(stream.name, media_type, in_folder)

    def _split_text(self, source: Source, form: str, named: bool) -> Iterator[Entry]:
        source.before_read = self.before_read
        self._met(form)
        entries = forms.entries(source, form, named)
        if form != "json" or not (self.records or self.split == "auto"):
            return entries
        from pipebee.core.formats import nested

        return nested.picked(entries, self.records) if self.records else nested.refusing_wrapper(entries, source)

    def _formatted(self, stream: Stream, format: Format, in_folder: bool) -> Iterator[Entry]:
        from pipebee.core.formats import documents

        name, data = stream.name, None
        if format.kind is Kind.CONTAINER:
            data = stream.content()
            if (inside := documents.inside_container(data, format)).kind is not Kind.BINARY:
                format = inside
        if format.kind in (Kind.CONTAINER, Kind.COMPRESSED):
            raise _not_records(name, f"{format.name} archive", in_folder)
        self._met(format.name)
        if format.kind is Kind.PDF:
            yield from self._pdf(stream)
        elif format.kind in (Kind.MAIL, Kind.MAILBOX):
            yield from _mail(stream, format)
        elif format.kind in (Kind.SPREADSHEET, Kind.PARQUET, Kind.SQLITE):
            yield from self._table(stream, format, data, in_folder)
        else:
            yield from self._split_document(
                documents.to_markdown(data or stream.content(), format, name, self.encoding), name
            )

    def _split_document(self, markdown: str, name: str) -> Iterator[Entry]:
        by_default = "whole" if self.whole_text else "sections"
        form = by_default if self.split in ("auto", *_TABLE_FORMS) else self.split
        return forms.entries(Source(markdown.encode(errors="replace"), name), form, named=True)

    def _pdf(self, stream: Stream) -> Iterator[Entry]:
        from pipebee.core.formats import pdf

        name, texts = stream.name, []
        for page in pdf.pages(stream.path or stream.content()):
            place = {"source": name, "page": page.number, "headings": page.headings}
            if not page.text:
                reason = f"page {page.number} of this PDF has no text; {_SCANNED}"
                yield Failure(Record({"unreadable": "", **place, "error": reason}, name), reason)
            elif self.split == "whole":
                texts.append(page.text)
            elif self.split in ("lines", "paragraphs"):
                for piece in self._split_document(page.text, name):
                    assert isinstance(piece, Record)
                    yield Record({**piece.data, **place}, name, page.number)
            else:
                yield Record({"text": page.text, **place}, name, page.number)
            self.before_read()
        if texts:
            yield Record({"text": "\n\n".join(texts), "source": name, "page": 1}, name, 1)

    def _table(self, stream: Stream, format: Format, data: bytes | None, in_folder: bool) -> Iterator[Entry]:
        from pipebee.core.formats import tables

        name, sheet = stream.name, self.sheet or (tables.ALL_SHEETS if in_folder else None)
        if format.kind is Kind.SPREADSHEET:
            yield from tables.spreadsheet(data or stream.content(), name, format.name, sheet)
            return
        with stream.on_disk() as path:
            yield from tables.parquet(path, name) if format.kind is Kind.PARQUET else tables.sqlite(path, name, sheet)

    def _met(self, form: str) -> None:
        if form not in self.forms:
            self.forms.append(form)


def _mail(stream: Stream, format: Format) -> Iterator[Entry]:
    from pipebee.core.formats import mail

    if format.kind is Kind.MAIL:
        yield mail.message(stream.content(), stream.name)
        return
    with stream.on_disk() as path:
        yield from mail.messages(path, stream.name)


def _with_place(record: Record, path: str) -> Record:
    """A row of a table in a folder says which file it is from, unless it has such fields of its own."""
    if "source" in record.data:
        return record
    data = {**record.data, "source": path, "line": record.data.get("line", record.line)}
    return Record(data, record.source, record.line, None, record.source_length)


def _not_records(name: str, what: str, in_folder: bool) -> Exception:
    if in_folder:
        return _Binary()
    remedies = {
        "image/": "give its path as a record, and attach it with -a text",
        "audio/": "turn it into text with ai-transcribe",
        "video/": "turn it into text with ai-transcribe",
        "archive": "unpack it and name the folder",
        "x-tar": "unpack it and name the folder",
    }
    remedy = next((text for word, text in remedies.items() if word in what), "convert it to text")
    return UsageError(f"cannot be read as records ({what})", place=name, remedy=remedy)

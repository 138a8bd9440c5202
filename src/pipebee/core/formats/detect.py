"""The format of an input, from its first bytes and its name."""

import codecs
import enum
import os
import re
from typing import NamedTuple


class Kind(enum.Enum):
    """The families of formats. Each is read in its own way."""

    TEXT = enum.auto()
    COMPRESSED = enum.auto()
    PDF = enum.auto()
    OFFICE = enum.auto()
    HTML = enum.auto()
    NOTEBOOK = enum.auto()
    MAIL = enum.auto()
    MAILBOX = enum.auto()
    SPREADSHEET = enum.auto()
    PARQUET = enum.auto()
    SQLITE = enum.auto()
    CONTAINER = enum.auto()  # ZIP or OLE, which may hold an office document
    BINARY = enum.auto()


class Format(NamedTuple):
    name: str
    kind: Kind


TEXT = Format("text", Kind.TEXT)
PDF = Format("PDF", Kind.PDF)
HTML = Format("HTML", Kind.HTML)
MAILBOX = Format("mbox", Kind.MAILBOX)
PARQUET = Format("Parquet", Kind.PARQUET)
BINARY = Format("binary data", Kind.BINARY)

# These are also text, so a `--split` for text reads them as they are written.
MARKUP = (Kind.HTML, Kind.NOTEBOOK, Kind.MAIL, Kind.MAILBOX)
COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zstd")
# A file with one of these names is not passed over as binary: it is text in an encoding that must be named.
TEXT_SUFFIXES = (".txt", ".md", ".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".log")

_SIGNATURES = {
    (b"\x1f\x8b\x08",): Format("gzip", Kind.COMPRESSED),
    (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"): Format("zstd", Kind.COMPRESSED),
    (b"\xfd7zXZ\0",): Format("xz", Kind.COMPRESSED),
    (b"BZh9\x17rE8P", *(b"BZh%d1AY&SY" % level for level in range(1, 10))): Format("bzip2", Kind.COMPRESSED),
    (b"%PDF-1.", b"%PDF-2."): PDF,
    (b"{\\rtf1",): Format("RTF", Kind.OFFICE),
    (b"PAR1\x15",): PARQUET,
    (b"SQLite format 3\0",): Format("SQLite", Kind.SQLITE),
}
_CONTAINERS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1")
_OFFICE = ("docx", "docm", "doc", "odt", "pptx", "pptm", "ppsx", "ppt", "odp", "epub")
_SPREADSHEETS = ("xlsx", "xlsm", "xlsb", "xls", "ods")
_BY_SUFFIX = {
    **{f".{name}": Format(name.upper(), Kind.OFFICE) for name in _OFFICE},
    **{f".{name}": Format(name.upper(), Kind.SPREADSHEET) for name in _SPREADSHEETS},
    **dict.fromkeys((".html", ".htm", ".xhtml"), HTML),
    ".pdf": PDF,
    ".parquet": PARQUET,
    ".ipynb": Format("notebook", Kind.NOTEBOOK),
    ".eml": Format("mail", Kind.MAIL),
    ".mbox": MAILBOX,
}
_OFTEN_TEXT = (".xls", ".doc")  # many programs export HTML or TSV under these names
_OPENS_HTML = rb"(?i)(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*)?<(!doctype html|html)[\s>]"
_OPENS_MAILBOX = rb"From \S+ .*\d\d:\d\d.*\r?\n[\w-]+: "


def suffix_of(name: str) -> str:
    return os.path.splitext(name)[1].lower()


def detect(name: str, head: bytes) -> Format:
    """The format of an input called `name` that starts with `head`. A signature outweighs the name."""
    for signatures, format in _SIGNATURES.items():
        if head.startswith(signatures):
            return format
    suffix = suffix_of(name)
    if head.startswith(_CONTAINERS):
        return _BY_SUFFIX.get(suffix, Format("ZIP" if head.startswith(b"PK") else "OLE", Kind.CONTAINER))
    if suffix in _BY_SUFFIX and suffix not in _OFTEN_TEXT:
        return _BY_SUFFIX[suffix]
    if suffix in ("", *_OFTEN_TEXT) and b"<" in head[:64] and re.match(_OPENS_HTML, head):
        return HTML
    if not suffix and head.startswith(b"From ") and re.match(_OPENS_MAILBOX, head):
        return MAILBOX
    return TEXT


def office_format(short_name: str) -> Format:
    """The format with the usual extension `short_name`, such as docx."""
    return _BY_SUFFIX.get(f".{short_name}", BINARY)


def is_binary(head: bytes, encoding: str | None) -> bool:
    """Whether a file of no known format is something other than text. Only UTF-16 and UTF-32 text holds NULs."""
    if b"\0" not in head or head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return False
    return not re.search("utf.?(16|32)", encoding or "", re.IGNORECASE)


def media_type(head: bytes) -> str:
    """The type of a binary file, such as image/png, or "" if it is not a well-known one."""
    import filetype  # type: ignore[import-untyped]

    return filetype.guess_mime(head) or ""

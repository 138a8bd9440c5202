"""The table of splitters, and how their pieces of text become records."""

from collections.abc import Callable, Iterator

from pipebee.core.errors import UsageError
from pipebee.core.records import Entry, Record, unreadable
from pipebee.core.source import NOT_UTF8, Source, is_valid
from pipebee.core.split import markdown, plain, sniff, table, values

_TEXT_FORMS: dict[str, Callable[[Source], plain.Pieces]] = {
    "sections": markdown.sections,
    "lines": plain.lines,
    "paragraphs": plain.paragraphs,
    "whole": plain.whole,
    "nul": plain.nul,
}


def choose_form(source: Source, split: str = "auto", whole_text: bool = False) -> str:
    """The form that `split` means for `source`. With `whole_text`, `auto` keeps any plain text in one piece."""
    head = source.head_text(allow_nul=split == "nul")
    if "\r" in head.rstrip() and "\n" not in head and split not in ("nul", "whole"):
        raise UsageError(f"{source.name}: lines end with CR alone; convert them with: tr '\\r' '\\n'")
    if split != "auto":
        return split
    form = sniff.sniff(source.name, head)
    return "whole" if whole_text and form in _TEXT_FORMS else form


def entries(source: Source, form: str, named: bool) -> Iterator[Entry]:
    """The records of `source`. Text from a `named` file also says where in the file it is."""
    if form == "json":
        return values.values(source)
    if form == "csv":
        return table.rows(source)
    return _text_records(_TEXT_FORMS[form](source), source.name, named)


def _text_records(pieces: plain.Pieces, name: str, named: bool) -> Iterator[Entry]:
    for line, text, fields in pieces:
        if not is_valid(text):
            yield unreadable(text, name, line, NOT_UTF8)
        elif named:
            yield Record({"text": text, "source": name, "line": line, **(fields or {})}, name, line)
        else:
            yield Record({"text": text}, name, line)

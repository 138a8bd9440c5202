"""The table of splitters."""

from collections.abc import Callable, Iterator

from pipebee.core.records import Entry
from pipebee.core.source import Source
from pipebee.core.split import code, logs, markup, plain, sniff, values

_TEXT_FORMS: dict[str, Callable[[Source], plain.Pieces]] = {
    "sections": markup.sections,
    "code": code.definitions,
    "log": logs.entries,
    "lines": plain.lines,
    "paragraphs": plain.paragraphs,
    "whole": plain.whole,
    "nul": plain.nul,
}


def choose_form(source: Source, split: str = "auto", whole_text: bool = False) -> str:
    """The form that `split` means for `source`. With `whole_text`, `auto` keeps any plain text in one piece."""
    head = source.head_text(allow_nul=split == "nul")
    if split != "auto":
        return split
    form = sniff.sniff(source.name, head)
    return "whole" if whole_text and (form in _TEXT_FORMS or form == "cues") else form


def entries(source: Source, form: str, named: bool) -> Iterator[Entry]:
    """The records of `source`. Text from a `named` file also says where in the file it is."""
    if form == "json":
        return values.values(source)
    if form == "json-log":
        return values.log_values(source, named)
    if form == "cues":
        from pipebee.core.split import subtitles

        return subtitles.cues(source, named)
    if form == "csv":
        from pipebee.core.split import table

        return table.rows(source)
    return plain.records(_TEXT_FORMS[form](source), source, named)

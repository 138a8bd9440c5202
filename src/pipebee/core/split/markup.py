"""Marked-up text as sections: a heading and its text. Each markup has its own headings."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from pipebee.core.source import Source
from pipebee.core.split import markdown
from pipebee.core.split.markdown import BLANK, CODE, HEADING, TEXT, TRIM
from pipebee.core.split.plain import LineBuffer, Pieces

# Each line's kind and text, and for a heading its level and title.
Outline = Iterator[tuple[str, str, tuple[int, str] | None]]
Markup = Callable[[Iterable[str]], Outline]

_ADORNMENT = re.compile(r"([!-/:-@\[-`{-~])\1+\s*$")
_LATEX_LEVELS = ("part", "chapter", "section", "subsection", "subsubsection")
_SAMPLE_LINES = 1000


def _markdown(lines: Iterable[str]) -> Outline:
    for (kind, line), (_, following) in itertools.pairwise(itertools.chain(markdown.classify(lines), [(BLANK, "")])):
        yield kind, line, markdown.level_and_title(line, following) if kind == HEADING else None


def _restructured_text(lines: Iterable[str]) -> Outline:
    """A title is underlined, and perhaps overlined. Styles rank in the order in which they first appear."""
    styles: list[str] = []
    trim, may_begin = 0, True
    for line, following, after in markdown.with_lookahead(lines):
        style = ""
        if may_begin and not trim:
            if _ADORNMENT.match(line) and following.strip() and after.rstrip() == line.rstrip():
                style, title, trim = line[:2], following, 2
            elif line[:1].strip() and _underlines(following, line):
                style, title, trim = following[0], line, 1
        if style:
            styles += [] if style in styles else [style]
            yield HEADING, line, (styles.index(style), title.strip())
        elif trim:
            trim -= 1
            yield TRIM, line, None
        elif may_begin and re.match(r"\.\. _.*:$", line):  # a label belongs to the title under it
            yield HEADING if _is_title_next(following, after) else TEXT, line, None
        else:
            may_begin = not line[:1].strip()
            yield TEXT if line.strip() else BLANK, line, None


def _underlines(line: str, title: str) -> bool:
    return bool(_ADORNMENT.match(line)) and len(line.rstrip()) >= min(len(title.rstrip()), 4)


def _is_title_next(following: str, after: str) -> bool:
    """A guess from two lines: a title is short and is no sentence."""
    return not following.strip() and 0 < len(after) < 80 and not after.startswith("..") and after.count(" ") < 6


@dataclass(frozen=True)
class _Prefixed:
    """A markup whose heading is one line, with the groups `level` and `title`. `literal` opens a block of code."""

    heading: str
    level: Callable[[str], int] = len
    literal: str = "(?!)"
    literal_end: str = ""  # a template for the groups of `literal`
    comment: str = "(?!)"

    def __call__(self, lines: Iterable[str]) -> Outline:
        heading, literal, comment = re.compile(self.heading), re.compile(self.literal), re.compile(self.comment)
        closer = ""
        for line in lines:
            if closer:
                closer = "" if line.strip().lower().endswith(closer) else closer
                yield CODE, line, None
            elif opening := literal.match(line):
                closer = opening.expand(self.literal_end).lower()
                closer = "" if closer in line[opening.end() :].lower() else closer
                yield CODE, line, None
            elif found := heading.match(line.rstrip()):
                yield HEADING, line, (self.level(found["level"]), found["title"].strip())
            else:
                yield TEXT if line.strip() and not comment.match(line) else BLANK, line, None


_ASCIIDOC = _Prefixed(
    r"(?P<level>={1,6}) +(?P<title>\S.*)", len, r"(-{4,}|\.{4,}|/{4,}|\+{4,}|```)\w*$", r"\1", r"//|:[\w-]+:"
)
_ORG = _Prefixed(r"(?P<level>\*+) +(?P<title>\S.*)", len, r"(?i)\s*#\+begin_(\w+)", r"#+end_\1", r"#[+ ]")
_LATEX = _Prefixed(
    rf"\s*\\(?P<level>{'|'.join(_LATEX_LEVELS)})\*?(?:\[[^]]*\])?\{{(?P<title>(?:[^{{}}]|\{{[^{{}}]*\}})*)",
    _LATEX_LEVELS.index,
    r"\s*\\begin\{(verbatim|lstlisting|minted|comment)\}",
    r"\\end{\1}",
    r"\s*(?:%|\\label\{[^}]*\}\s*$)",
)
_MAN = _Prefixed(
    r'\.(?P<level>S[HhSs])\b *"?(?P<title>[^"]*)',
    lambda macro: "HS".index(macro[1].upper()),
    comment=r"""[.']\\"|\.(?:TH|D[dt]|Os)\b""",
)
_WIKI = _Prefixed(
    r"(?P<level>={1,6})(?P<title>[^=].*?)(?P=level)$", len, r"\s*<(pre|nowiki|source|syntaxhighlight)\b", r"</\1>"
)
_POD = _Prefixed(r"=head(?P<level>\d) +(?P<title>.*)", int, comment=r"=(?:pod|encoding)\b")
_TEXTILE = _Prefixed(r"h(?P<level>[1-6])\. +(?P<title>.*)", int, r"<(pre)\b", r"</\1>")

_BY_SUFFIX: dict[str, Markup] = {
    **dict.fromkeys((".md", ".markdown", ".mdx"), _markdown),
    **dict.fromkeys((".rst", ".rest"), _restructured_text),
    **dict.fromkeys((".adoc", ".asciidoc"), _ASCIIDOC),
    **dict.fromkeys((".tex", ".ltx"), _LATEX),
    **dict.fromkeys((".wiki", ".mediawiki"), _WIKI),
    ".org": _ORG,
    ".man": _MAN,
    ".pod": _POD,
    ".textile": _TEXTILE,
}
# What the lines of a markup look like, for an input whose name does not tell. Two must be found.
_SIGNS: tuple[tuple[str, Markup], ...] = (
    (r"\.(?:TH|SH|Dt|Sh) ", _MAN),
    (r"\\(?:documentclass|begin\{document|(?:sub)*section\*?\{|chapter\{)", _LATEX),
    (r"\.\. (?:[\w:-]+::|_.+:)|(?:\^{4,}|~{5,})$|.*[a-z]::$|.*:[a-z]+:`", _restructured_text),
    (r"=head\d ", _POD),
    (r"(={2,6})[^=]+\1$", _WIKI),
    (r"={1,4} \w.*[^=]$", _ASCIIDOC),
    (r"(?i:#\+(?:title|author|begin_\w+|end_\w+))|\*{2,4} \w[^*]*$", _ORG),
)


def has_markup_name(suffix: str) -> bool:
    return suffix in _BY_SUFFIX


def other_than_markdown(suffix: str, lines: list[str]) -> Markup | None:
    """The markup of an input, if it is known not to be Markdown."""
    if suffix in _BY_SUFFIX:
        return None if _BY_SUFFIX[suffix] is _markdown else _BY_SUFFIX[suffix]
    if suffix not in ("", ".txt", ".text", ".in"):
        return None
    sample = lines[:_SAMPLE_LINES]
    is_man = any(line.startswith(".TH ") for line in sample[:50])
    if not is_man and any(line.startswith(("```", "## ")) for line in sample):
        return None
    if not any(line.startswith((".", "\\", "=", "#+", "**", "^^", "~~", "--")) for line in sample):
        return None
    text = "\n" + "\n".join(line[:200] for line in sample)
    for sign, markup in _SIGNS:
        if len(re.findall(rf"(?m)\n(?:{sign})", text)) > 1 and any(title for _, _, title in markup(sample)):
            return markup
    return None


def sections(source: Source) -> Pieces:
    """Each section, with its path of `headings`. Code stays whole, and a heading with no text joins what follows."""
    markup = other_than_markdown(source.suffix, source.head_text().split("\n", _SAMPLE_LINES)) or _markdown
    piece = LineBuffer(source.name)
    path: dict[int, str] = {}
    has_text = False
    for number, (kind, line, heading) in enumerate(markup(source.lines()), 1):
        if kind == HEADING and has_text:
            yield from piece.take({"headings": list(path.values())})
            has_text = False
        if heading:
            level, title = heading
            path = {above: text for above, text in path.items() if above < level} | {level: title}
        has_text = has_text or kind in (TEXT, CODE)
        piece.add(number, line)
    yield from piece.take({"headings": list(path.values())})

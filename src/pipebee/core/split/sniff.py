"""`--split auto`: tell the form of an input from its name and its first bytes."""

import itertools
import re
from collections import Counter

from pipebee.core import jsonio
from pipebee.core.source import suffix_of
from pipebee.core.split import code, logs, markdown, markup

_BY_SUFFIX = {".json": "json", ".csv": "csv", ".tsv": "csv", ".srt": "cues", ".vtt": "cues"}
_OPENS_JSON = re.compile(r'\s*(\[\s*)?\{\s*("|\}|$)|\s*\[\s*("[^"\n]*(\\"[^"\n]*)*"\s*(,|\]\s*$)|\]\s*$|$)')
_SAMPLE_LINES = 50
_LINES_PER_MARK = 100
_PARAGRAPH_LINES = 12
_CLOSE_LOOK_LINES = 1000
_WRAP_COLUMNS = range(40, 133)
_ENDS_SENTENCE = re.compile(r"[.?!:][\"'\u201d\u2019)\]*_]*$")


def sniff(name: str, head: str) -> str:
    """The `--split` form for an input called `name` that starts with `head`."""
    suffix = suffix_of(name)
    if suffix in _BY_SUFFIX:
        return _BY_SUFFIX[suffix]
    lines = head.replace("\n\ufeff", "\n").strip("\n").split("\n")
    if suffix in (".md", ".markdown", ".mdx"):
        return "sections" if _is_markdown(lines, named_markdown=True) else _plain_form(lines)
    if code.has_code_name(name, suffix) or head.startswith("#!"):
        return "code"
    if markup.has_markup_name(suffix):
        return "sections"
    if logs.is_json_log(lines, named_log=suffix == ".log"):
        return "json-log"
    if suffix in (".jsonl", ".ndjson") or is_json(head):
        return "json"
    return "log" if suffix == ".log" else _by_content(suffix, lines)


def _by_content(suffix: str, lines: list[str]) -> str:
    start = "".join(lines[:_SAMPLE_LINES])  # a glance saves loading what plain text does not need
    if "-->" in start:
        from pipebee.core.split import subtitles

        if subtitles.is_subtitles(lines):
            return "cues"
    if any(mark in start for mark in ",\t;="):
        from pipebee.core.split import table

        if table.is_table(lines):
            return "csv"
    if logs.is_log(lines):
        return "log"
    opening = markdown.classify(lines[:_CLOSE_LOOK_LINES])
    is_code = code.is_code([line for kind, line in opening if kind == markdown.TEXT])
    if markup.other_than_markdown(suffix, lines) and not (is_code and code.opens_as_code(lines)):
        return "sections"
    if is_code:
        return "code"
    return "sections" if _is_markdown(lines, named_markdown=False) else _plain_form(lines)


def _plain_form(lines: list[str]) -> str:
    return "paragraphs" if _is_wrapped_prose([line.rstrip() for line in lines[:_CLOSE_LOOK_LINES]]) else "lines"


def _is_wrapped_prose(lines: list[str]) -> bool:
    """Whether lines break at a margin, in the middle of sentences, and blocks end where sentences do."""
    pairs = [(line, following.lstrip()) for line, following in itertools.pairwise(lines) if line and following]
    if not pairs:
        return False
    margin = sorted(len(line) for line, _ in pairs)[len(pairs) * 9 // 10]
    full = [(line, following) for line, following in pairs if len(line) + len(following.split()[0]) >= 0.8 * margin]
    broken = sum(
        len(line.split()) > 4 and not _ENDS_SENTENCE.search(line) and following[0].islower() for line, following in full
    )
    if margin not in _WRAP_COLUMNS or len(full) * 2 < len(pairs) or broken * 4 < len(pairs):
        return False
    # The last line of each block of several lines.
    ends = [line for before, line, after in markdown.with_lookahead(lines) if before and line and not after]
    if len(ends) == 1 and len(full) < 0.9 * len(pairs):
        return False
    return sum(bool(_ENDS_SENTENCE.search(line)) for line in ends) * 2 > len(ends) > len(pairs) / 60


def is_json(head: str) -> bool:
    """Whether text is JSON, even if some of its lines are broken."""
    lines = [line.strip() for line in head.split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES] if line.strip()]
    kinds = Counter(map(_json_kind, lines))
    if _OPENS_JSON.match(head):
        # A log may begin with one JSON line and go on in plain text.
        plain = sum(line[0] not in '{}[]"' for line in lines)
        return _json_kind(lines[0]) is not dict or plain <= max(2, len(lines) // 2)
    if lines and kinds[str] + kinds[dict] == len(lines):
        return True
    return kinds[dict] > len(lines) / 2 and not any(line.startswith(("```", "# ")) for line in lines)


def _json_kind(line: str) -> type | None:
    try:
        return type(jsonio.loads(line.encode(errors="replace"))) if line[0] in '{"' else None
    except ValueError:
        return None


def _is_markdown(lines: list[str], named_markdown: bool) -> bool:
    if not named_markdown and not any(line.lstrip().startswith(("#", "===", "---")) for line in lines):
        return False
    classified = list(markdown.classify(lines))
    kinds = Counter(kind for kind, _ in classified)
    headings = kinds[markdown.HEADING]
    if not headings and not named_markdown:
        return False
    text = [line for kind, line in classified if kind == markdown.TEXT]
    if headings > 1 or kinds[markdown.CODE]:
        # A long list with a few `# comments` has hardly any other structure.
        return named_markdown or kinds[markdown.BLANK] > 2 or len(text) < _LINES_PER_MARK * (len(lines) - len(text))
    body = "\n".join(line for kind, line in classified if kind in (markdown.TEXT, markdown.BLANK))
    is_spaced_title = len(lines) > 1 and not lines[1].strip()
    if is_spaced_title and len(text) <= _PARAGRAPH_LINES and all(line.rstrip().endswith(".") for line in text):
        return not all(map(markdown.BULLET.match, text)) or len(text) < 2
    return not _is_list(body.strip().split("\n"), bullets_only=named_markdown)


def _is_list(lines: list[str], bullets_only: bool) -> bool:
    items = [line.rstrip() for line in lines if line.strip()]
    if len(items) < 2:
        return False
    bullets = sum(bool(markdown.BULLET.match(item)) for item in items)
    if bullets == len(items):
        return True
    if bullets_only or bullets * 2 >= len(items) or (len(lines) - len(items)) * 20 > len(items):
        return False
    wrapped = sum(len(a) >= 40 and a[-1] not in ".?!" and b[0].islower() for a, b in itertools.pairwise(items))
    return not (items[-1].endswith(".") and wrapped * 3 >= len(items) - 1)

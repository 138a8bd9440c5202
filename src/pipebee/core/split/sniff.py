"""`--split auto`: tell the form of an input from its name and its first bytes."""

import itertools
import os
import re
from collections import Counter

from pipebee.core import jsonio
from pipebee.core.split import markdown, table

_BY_SUFFIX = {".json": "json", ".jsonl": "json", ".ndjson": "json", ".csv": "csv", ".tsv": "csv"}
_OPENS_JSON = re.compile(r'\s*(\[\s*)?\{\s*("|\}|$)|\s*\[\s*("[^"\n]*(\\"[^"\n]*)*"\s*(,|\]\s*$)|\]\s*$|$)')
_SAMPLE_LINES = 50
_LINES_PER_MARK = 100
_PARAGRAPH_LINES = 12
_LOG_LINE = re.compile(r"\W?(\d{4}[-/]\d\d[-/]\d\d|[A-Z][a-z]{2} +\d+ \d\d:|\d\d:\d\d:\d\d|(DEBUG|INFO|WARN|ERROR))")


def sniff(name: str, head: str) -> str:
    """The `--split` form for an input called `name` that starts with `head`."""
    suffix = os.path.splitext(name)[1].lower()
    if suffix in _BY_SUFFIX:
        return _BY_SUFFIX[suffix]
    named_markdown = suffix in (".md", ".markdown", ".mdx")
    if not named_markdown and is_json(head):
        return "json"
    lines = head.replace("\r\n", "\n").replace("\n\ufeff", "\n").strip("\n").split("\n")
    if suffix == ".log":
        return "lines"
    if not named_markdown and table.is_table(lines):
        return "csv"
    return "sections" if _is_markdown(lines, named_markdown) else "lines"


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
        return type(jsonio.loads(line.encode())) if line[0] in '{"' else None
    except ValueError:
        return None


def _is_markdown(lines: list[str], named_markdown: bool) -> bool:
    classified = list(markdown.classify(lines))
    kinds = Counter(kind for kind, _ in classified)
    headings = kinds[markdown.HEADING]
    if not headings and not named_markdown:
        return False
    text = [line for kind, line in classified if kind == markdown.TEXT]
    if not named_markdown and sum(map(bool, map(_LOG_LINE.match, text))) * 2 > len(text) > 2:
        return False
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

"""Logs as entries: a line, with the stack trace or the rest of a message that follows it."""

import re
from collections.abc import Iterable

from pipebee.core import jsonio, limits
from pipebee.core.source import Source, too_large
from pipebee.core.split.plain import Pieces

_LEVELS = "TRACE|DEBUG|INFO|NOTICE|WARN|WARNING|ERROR|SEVERE|CRITICAL|FATAL"
# A time near the start of a line, or a date or a level at its very start.
STAMP = re.compile(
    rf"\W?(?:\d{{4}}[-/]\d\d[-/]\d\d|(?:{_LEVELS})\b|\d{{10}}\b| *\d+\.\d{{3,}}\]|(?:level|time|ts)=)"
    r"|(?=\S).{0,60}?\d\d:\d\d:\d\d"
)
CRASH = re.compile(r"panic: |fatal error: |Exception in thread |thread '.*' panicked|Unhandled [eE]xception")
_TRACEBACK = "Traceback (most recent call last)"
_FRAME = re.compile(r'\s+(?:at \S.*(?:\)|:\d+)$|File ".*", line \d)|goroutine \d+ \[')
_EXCEPTION = re.compile(r"(?:[\w$]+\.)*[\w$]*(?:Error|Exception|Throwable|Exit|Interrupt)(?: \[\w+\])?(?::|$)")
_TRACE_GOES_ON = re.compile(
    r"Caused by|During handling of the above|The above exception was|goroutine \d+ \[|created by |\[signal "
    r"|[\w./*()\[\]-]{1,200}\(.*\)$|[Ss]tack (?:back)?trace:|#\d+ |exit status \d|note: run with|[})\]][,;]?$"
)
_LOG_FIELDS = {"level", "lvl", "levelname", "log.level", "severity", "msg", "log", "logger", "@timestamp", "@t"}
_TIME_FIELDS = {"time", "timestamp", "ts", "asctime"}
_SAMPLE_LINES = 500
_LAST_LINE_SECONDS = 0.02


def is_log(lines: list[str]) -> bool:
    """Whether text has times or levels on most of its entries, or holds a stack trace."""
    if any(line.startswith("```") for line in lines[:_SAMPLE_LINES]):
        return False
    traces = any(_FRAME.match(line) for line in lines[:_SAMPLE_LINES]) and any(
        line.startswith(_TRACEBACK) or CRASH.match(line) or _EXCEPTION.match(line) for line in lines[:_SAMPLE_LINES]
    )
    return is_stamped(lines) or (traces and not any(line.startswith(("# ", "## ", ">>> ")) for line in lines))


def is_stamped(lines: list[str]) -> bool:
    """Whether entries begin with a time or a level, so that a line without one belongs to the entry above."""
    openers = [
        line
        for line in lines[:_SAMPLE_LINES]
        if line[:1].strip()
        and not (line.startswith(_TRACEBACK) or _TRACE_GOES_ON.match(line) or _EXCEPTION.match(line))
    ]
    return sum(bool(STAMP.match(line)) for line in openers) * 2 > len(openers)


def is_json_log(lines: list[str], named_log: bool) -> bool:
    """Whether text is a log of one JSON object a line, among which a program may have printed plain lines."""
    sample = lines[:_SAMPLE_LINES]
    objects = [value for line in sample if line.startswith('{"') and (value := _object(line))]
    if not objects or len(objects) < sum(bool(STAMP.match(line)) for line in sample if not line.startswith("{")):
        return False
    if any(line.startswith(("```", "# ")) for line in sample):
        return False
    if not sample[0].startswith("{") and len(objects) * 4 < sum(bool(line[:1].strip()) for line in sample):
        return False
    if named_log or any(CRASH.match(line) or line.startswith(_TRACEBACK) for line in sample):
        return True
    return any(_LOG_FIELDS & keys or (_TIME_FIELDS & keys and {"message", "event"} & keys) for keys in objects)


def _object(line: str) -> set[str]:
    try:
        return set(jsonio.loads(line.encode(errors="replace")))
    except ValueError:
        return set()


class Entries:
    """Gathers the lines of a log into entries. With `stamped`, an entry that has a time runs until the next one."""

    def __init__(self, source: Source, stamped: bool) -> None:
        self._source = source
        self._stamped = stamped
        self._lines: list[str] = []
        self._first = self._size = 0
        self._opening = "\n"  # how the last stamped line began; most lines need no closer look
        self._has_stamp = False

    def add(self, lines: Iterable[str], first_number: int) -> Pieces:
        """Take in lines, and yield the entries that they end."""
        for number, line in enumerate(lines, first_number):
            held = self._lines
            if line.startswith(self._opening):
                self._has_stamp = True
            elif held and self._continues(line):
                self._size = (self._size if len(held) > 1 else len(held[0])) + len(line) + 1
                if self._size > limits.RECORD_BYTES:
                    raise too_large(self._source.name, self._first)
                held.append(line)
                continue
            elif not line.strip():
                continue
            else:
                self._has_stamp = bool(STAMP.match(line))
                self._opening = line[:4] if self._has_stamp else self._opening
            if len(held) == 1:
                yield self._first, held.pop(), None
            else:
                yield from self.take()
            self._lines.append(line)
            self._first = number

    def take(self) -> Pieces:
        """The entry so far, if there is one."""
        if self._lines:
            lines, self._lines = self._lines, []
            yield self._first, lines[0] if len(lines) == 1 else "\n".join(lines).rstrip(), None

    def take_if_paused(self) -> Pieces:
        """The entry so far, if a live producer has stopped after it. A trace is given longer to finish."""
        seconds = limits.PAUSE_SECONDS if len(self._lines) > 1 else _LAST_LINE_SECONDS
        if self._lines and self._source.is_paused(seconds):
            yield from self.take()

    def _continues(self, line: str) -> bool:
        if not line or line[0].isspace():
            return self._has_stamp or not STAMP.match(line.lstrip()[:30]) or bool(_FRAME.match(line))
        last = next(filter(None, reversed(self._lines)))
        if line.startswith(_TRACEBACK):
            return self._has_stamp or last.endswith(":") or len(self._lines) == 1
        if _EXCEPTION.match(line):
            return self._has_stamp or last[:1].isspace()
        if CRASH.match(line) or STAMP.match(line):
            return False
        if self._has_stamp and self._stamped:
            return True
        in_trace = len(self._lines) > 1 or bool(CRASH.match(last))
        ends_traceback = last[:1].isspace() and any(_TRACEBACK in earlier for earlier in self._lines[:2])
        return ends_traceback or (in_trace and bool(_TRACE_GOES_ON.match(line)))


def entries(source: Source) -> Pieces:
    """Each entry."""
    gathered = Entries(source, is_stamped(source.head_text().split("\n", _SAMPLE_LINES)))
    number = 1
    for lines in source.line_blocks():
        yield from gathered.add(lines, number)
        yield from gathered.take_if_paused()
        number += len(lines)
    yield from gathered.take()

"""Breakpoints, with their conditions, hit counts and log messages."""

import bisect
import itertools
import operator
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from pipebee.core import jsonio
from pipebee.core.errors import PipebeeError
from pipebee.ss.debug.transport import Message, field
from pipebee.ss.debug.variables import expression
from pipebee.ss.errors import SourceError
from pipebee.ss.language.decode import load
from pipebee.ss.language.ir import Program
from pipebee.ss.language.parser import parse_expression
from pipebee.ss.vm.evaluate import Evaluate, evaluator
from pipebee.ss.vm.machine import Machine, statement_starts
from pipebee.ss.vm.values import is_true

_HITS = r"\s*(==|>=|<=|>|<|%|)\s*([1-9][0-9]{0,17})\s*"
_COUNTING: dict[str, Callable[[int, int], bool]] = {
    "": operator.eq,
    "==": operator.eq,
    ">=": operator.ge,
    "<=": operator.le,
    ">": operator.gt,
    "<": operator.lt,
    "%": lambda hits, every: hits % every == 0,
}


@dataclass
class Breakpoint:
    """It was asked for at `wanted`, and holds at `line` unless it has a `fault`."""

    id: int
    wanted: int
    condition: str
    hit_condition: str
    log_message: str
    line: int = 0
    fault: str = ""
    hits: int = 0
    _test: Evaluate | None = None

    def place(self, lines: list[int] | str) -> None:
        """On the first of the `lines` from the wanted one on. A text in their place says why there are none."""
        self.line, self.fault = self.wanted, lines if isinstance(lines, str) else self._compile()
        if isinstance(lines, list) and not self.fault:
            if (index := bisect.bisect_left(lines, self.wanted)) < len(lines):
                self.line = lines[index]
            else:
                self.fault = "no statement is on this line or after it"

    def _compile(self) -> str:
        """Parse the condition once, since a loop may meet it a million times. Gives what is wrong, if anything."""
        if self.hit_condition and not re.fullmatch(_HITS, self.hit_condition):
            return "a hit count is written like 3, >= 3 or % 3"
        if self.condition:
            try:
                test, statement = parse_expression(self.condition)
            except SourceError as error:
                return f"the condition: {error}"
            if statement.calls:
                return "a condition cannot make a call"
            self._test = evaluator(test)
        return ""

    def is_met(self, machine: Machine) -> bool:
        """Raises PipebeeError if the condition has no value."""
        if self._test and not is_true(self._test(machine)):
            return False
        self.hits += 1
        counting = re.fullmatch(_HITS, self.hit_condition)
        return not counting or _COUNTING[counting[1]](self.hits, int(counting[2]))


class Breakpoints:
    """An editor sends those of every script that it has open, before or after it says which one to run."""

    def __init__(self, log: Callable[[str, int], None]) -> None:
        self.by_line: dict[int, list[Breakpoint]] = {}
        self._log, self._ids = log, itertools.count(1)
        self._by_file: dict[str, list[Breakpoint]] = {}
        self._file: str | None = None
        self._lines: list[int] = []

    def replace(self, path: str, asked: list[Message], line_shift: int) -> list[Breakpoint]:
        """Those of one file. One that is sent again as it was keeps its count."""
        path = os.path.realpath(path)
        hits = {(old.wanted, old.condition, old.hit_condition): old.hits for old in self._by_file.get(path, ())}
        points, lines = [], self._lines_of(path)
        for each in asked:
            condition, counting, message = (
                field(each, key, str, "") for key in ("condition", "hitCondition", "logMessage")
            )
            key = field(each, "line", int) + line_shift, expression(condition), counting.strip()
            points.append(point := Breakpoint(next(self._ids), *key, message, hits=hits.get(key, 0)))
            point.place(lines)
        self._by_file[path] = points
        self._index()
        return points

    def bind(self, program: Program, path: str) -> Iterator[Breakpoint]:
        """Say which script runs. Gives the breakpoints that have changed by it."""
        self._file, self._lines = path and os.path.realpath(path), sorted(statement_starts(program.instructions))
        for file, points in self._by_file.items():
            for point in points:
                before = point.line, point.fault
                point.place(self._lines_of(file))
                if (point.line, point.fault) != before:
                    yield point
        self._index()

    def reached(self, machine: Machine) -> list[int]:
        """The ids of those that stop this statement. A condition that fails stops it, so that none is missed."""
        ids = []
        for point in self.by_line.get(machine.line, ()):
            try:
                if not point.is_met(machine):
                    continue
            except (PipebeeError, RecursionError) as error:
                self._log(f"the condition {point.condition}: {error}", point.line)
            else:
                if point.log_message:
                    self._log(_filled(point.log_message, machine), point.line)
                    continue
            ids.append(point.id)
        return ids

    def _lines_of(self, path: str) -> list[int] | str:
        if self._file is not None:
            return self._lines if path == self._file else "this is not the script that is being run"
        try:
            return sorted(statement_starts(load(path).instructions))
        except PipebeeError:
            return "the script has not been decoded yet"

    def _index(self) -> None:
        by_line: dict[int, list[Breakpoint]] = {}
        for point in self._by_file.get(self._file or "", ()):
            if not point.fault:
                by_line.setdefault(point.line, []).append(point)
        self.by_line = by_line


def _filled(message: str, machine: Machine) -> str:
    """With the value of each `{EXPRESSION}`, or of `${name}` as a script would write it."""

    def value(match: re.Match[str]) -> str:
        try:
            return jsonio.as_text(machine.evaluate(expression(match[1])))
        except (PipebeeError, RecursionError) as error:
            return f"<{error}>"

    return re.sub(r"\$?\{([^{}]+)\}", value, message)

"""The errors of scripts: problems in their text, and failures of a run."""

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from pipebee.core import limits
from pipebee.core.errors import EXIT_INTERRUPTED, BudgetError, PipebeeError, RecordError, UsageError
from pipebee.core.text import escape_controls

_SHOWN_COLUMNS = 100
_SHOWN_CALLERS = 8


class Problem(NamedTuple):
    """An error in a script. Lines and columns count from 1, in characters. `source_line` is the text of that line."""

    file: str
    line: int
    column: int
    message: str
    source_line: str = ""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}: {self.message}"

    def excerpt(self) -> str:
        """The line, and a caret under the column."""
        start = max(0, self.column - 1 - _SHOWN_COLUMNS)
        line = self.source_line.replace("\t", " ")
        before, rest = (
            escape_controls(line[start : self.column - 1]),
            escape_controls(line[self.column - 1 :][:_SHOWN_COLUMNS]),
        )
        return f"    {before}{rest}\n    {' ' * len(before)}^"


class DecodeError(UsageError):
    """A script that cannot be decoded. `problems` are the first of its problems, in order."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = sorted(set(problems))[: limits.SS_PROBLEMS]
        super().__init__("\n".join(map(str, self.problems)))


class SourceError(Exception):
    """A problem at an offset into the text. `decode` gives it its file and line."""

    def __init__(self, offset: int, message: str) -> None:
        super().__init__(message)
        self.offset = offset


class RunError(RecordError):
    """A statement failed. `stack` is (function, line) from that statement outwards; the top level is ""."""

    def __init__(self, message: str, file: str, stack: list[tuple[str, int]]) -> None:
        super().__init__(message)
        self.file, self.line, self.stack = file, stack[0][1], stack


class Stopped(PipebeeError):
    """The run was told to stop."""

    exit_status = EXIT_INTERRUPTED


def with_location(error: BaseException, file: str, stack: list[tuple[str, int]]) -> BaseException:
    """`error` with its line and call stack, and the exit status that it had."""
    if isinstance(error, RecursionError):
        error = RecordError("a value is nested too deep")
    if not isinstance(error, RecordError | UsageError | BudgetError):
        return error
    callers = [f"in %{inner[0]}, called at line {outer[1]}" for inner, outer in pairwise(stack)]
    if len(callers) > _SHOWN_CALLERS:
        callers[_SHOWN_CALLERS - 1 : -1] = [f"{len(callers) - _SHOWN_CALLERS:,} more calls"]
    message = f"{file}:{stack[0][1]}: {error}" + (f" ({'; '.join(callers)})" if callers else "")
    if isinstance(error, BudgetError):
        return BudgetError(message, error.budget_id)
    return UsageError(message) if isinstance(error, UsageError) else RunError(message, file, stack)

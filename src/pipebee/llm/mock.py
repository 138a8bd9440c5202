"""Scripted answers, for users' tests."""

import contextvars
import os
import re
from collections.abc import Callable, Iterable
from typing import Any

from pipebee.core import jsonio
from pipebee.core.errors import RecordError, UsageError
from pipebee.core.files import read_text
from pipebee.core.text import excerpt

Pattern = str | re.Pattern[str] | Callable[[str], object]
Rule = tuple[Callable[[str], object], Any]

NO_MATCH: Any = object()


def rule(pattern: Pattern, reply: Any) -> Rule:
    """A rule from a regular expression or a predicate, and a value or a function of the text."""
    try:
        return (pattern if callable(pattern) else re.compile(pattern).search), reply
    except re.error as error:
        raise UsageError(f"{pattern!r} is not a regular expression: {error}") from None


class Mock:
    """The given rules, then those in the file that AI_MOCK names. The first match wins."""

    def __init__(self, rules: Iterable[Rule] = (), *, only: bool = False) -> None:
        mode = os.environ.get("AI_MODE", "")
        if mode not in ("", "live", "mock-only"):
            raise UsageError(f"AI_MODE is {mode!r}; set it to mock-only or live")
        path = os.environ.get("AI_MOCK")
        self.rules = [*rules, *(_read(path) if path else ())]
        self.only = only or mode == "mock-only"

    def answer(self, text: str, *, required: bool) -> Any:
        """The scripted answer, or NO_MATCH where a real model may be asked."""
        for matches, reply in self.rules:
            if matches(text):
                return reply(text) if callable(reply) else reply
        if required or self.only:
            raise RecordError(f'no mock rule matches "{excerpt(text)}"; add one to AI_MOCK or pipebee.mock()')
        return NO_MATCH


SCOPED_MOCK: contextvars.ContextVar[Mock | None] = contextvars.ContextVar("mock", default=None)
"""What answers any run begun in this context."""


def _read(path: str) -> Iterable[Rule]:
    for number, line in enumerate(read_text(path).split("\n"), 1):
        try:
            if line.strip():
                data = jsonio.loads(line.encode())
                yield rule(data["match"], data["reply"])
        except (ValueError, TypeError, KeyError):
            raise UsageError(
                f'{path}:{number}: a mock rule is {{"match": REGEX, "reply": VALUE}} on one line'
            ) from None
        except UsageError as error:
            raise UsageError(f"{path}:{number}: {error}") from None

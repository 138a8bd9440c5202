"""The errors that users see, each with its exit status."""

import sys
from collections.abc import Iterable

EXIT_NO = 1
EXIT_INTERRUPTED = 130
EXIT_PIPE_CLOSED = 141


class PipebeeError(Exception):
    """Something a user can act on. The message is one line: place, cause, remedy."""

    exit_status = 2


class UsageError(PipebeeError):
    """A wrong call or configuration, unreadable input, a rejected key or a server that is down."""


class RecordError(PipebeeError):
    """One record or call failed. Others may still succeed."""

    exit_status = 3


class BudgetError(PipebeeError):
    """A ceiling on spending stopped the run."""

    exit_status = 4

    def __init__(self, message: str, budget_id: str = "") -> None:
        super().__init__(message)
        self.budget_id = budget_id


def suggest(word: str, known: Iterable[str]) -> str:
    """The remedy for a misspelt `word`: the closest known one, else all of them."""
    import difflib

    names = sorted(known)
    close = difflib.get_close_matches(word, names, n=1)
    return f"did you mean {close[0]}?" if close else f"use one of {', '.join(names)}" if names else "there are none"


def check_keys(table: object, known: Iterable[str], place: str) -> None:
    """Refuse what is not a table, or has a key that would be silently ignored."""
    if not isinstance(table, dict):
        raise UsageError(f"{place} must be a table")
    for key in table.keys() - set(known):
        raise UsageError(f"{place}: unknown key {key}; {suggest(key, known)}")


def missing_extra(extra: str, error: ImportError) -> UsageError:
    """The error for a feature whose optional dependencies are not installed."""
    import shlex

    command = shlex.join([sys.executable, "-m", "pip", "install", f"pipebee[{extra}]"])
    return UsageError(f"{error.name} is not installed; run: {command}")

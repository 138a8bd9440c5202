"""The errors that users see, each with its exit status."""

import errno
import os
import sys
from collections.abc import Iterable

EXIT_NO = 1
EXIT_INTERRUPTED = 130
EXIT_PIPE_CLOSED = 141


class PipebeeError(Exception):
    """Something a user can act on. Its message is one line, "place: cause; remedy"."""

    exit_status = 2

    def __init__(self, cause: str, *, place: str = "", remedy: str = "") -> None:
        super().__init__(f"{place}{': ' if place else ''}{cause}{'; ' if remedy else ''}{remedy}")
        self.cause, self.place, self.remedy = cause, place, remedy

    @property
    def problem(self) -> str:
        """The message without its remedy."""
        return f"{self.place}: {self.cause}" if self.place else self.cause


class UsageError(PipebeeError):
    """A wrong call or configuration, unreadable input, a rejected key or a server that is down."""

    @classmethod
    def wrapping(cls, error: PipebeeError, place: str = "") -> "UsageError":
        """`error` as one that ends the run, with `place` before its message and its remedy kept apart."""
        return cls(error.problem, place=place, remedy=error.remedy)


class RecordError(PipebeeError):
    """One record or call failed. Others may still succeed."""

    exit_status = 3


class BudgetError(PipebeeError):
    """A ceiling on spending stopped the run."""

    exit_status = 4

    def __init__(self, cause: str, budget_id: str = "", *, place: str = "", remedy: str = "") -> None:
        super().__init__(cause, place=place, remedy=remedy)
        self.budget_id = budget_id


def path_error(path: str, error: OSError | int) -> UsageError:
    """The error for a path that a user named, from an OSError or its number."""
    number = error if isinstance(error, int) else error.errno
    return UsageError(os.strerror(number) if number else str(error), place=path, remedy=_path_remedy(path, number))


def _path_remedy(path: str, number: int | None) -> str:
    import difflib

    if number == errno.EISDIR:
        return "name a file"
    if number != errno.ENOENT:
        return ""
    folder, name = os.path.split(path.rstrip("/"))
    try:
        close = difflib.get_close_matches(name, os.listdir(folder or "."), n=1, cutoff=0.8)
    except (OSError, ValueError):
        return f"check the folder {folder}"
    return f"did you mean {os.path.join(folder, close[0])}?" if close else ""


def check_folder(path: str) -> None:
    """Raise UsageError unless `path` is a folder."""
    if os.path.isfile(path):
        raise UsageError("is a file", place=path, remedy="name a folder")
    if not os.path.isdir(path):
        raise UsageError("there is no such folder", place=path, remedy=_path_remedy(path, errno.ENOENT))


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
        raise UsageError(f"unknown key {key}", place=place, remedy=suggest(key, known))


def missing_extra(extra: str, error: ImportError) -> UsageError:
    """The error for a feature whose optional dependencies are not installed."""
    import shlex

    command = shlex.join([sys.executable, "-m", "pip", "install", f"pipebee[{extra}]"])
    return UsageError(f"{error.name} is not installed; run: {command}")

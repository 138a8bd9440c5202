"""Errors as HTTP statuses and bodies."""

import os
import sys
from typing import Any

from pipebee.core.errors import BudgetError, PipebeeError, RecordError, UsageError
from pipebee.ss.create.script_file import Conflict
from pipebee.ss.errors import DecodeError, Problem, RunError, Stopped

_STATUSES = ((Conflict, 409), (Stopped, 409), (BudgetError, 402), (RecordError, 422), (PipebeeError, 400))


class RequestError(UsageError):
    """A wrong request that has a status of its own."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def located(problem: Problem) -> dict[str, Any]:
    return {"line": problem.line, "column": problem.column, "message": problem.message}


def described(error: BaseException) -> tuple[int, dict[str, Any]]:
    if isinstance(error, OSError):
        error = UsageError(": ".join(map(str, filter(None, [error.filename, error.strerror or error]))))
    if not isinstance(error, PipebeeError):
        if os.environ.get("PIPEBEE_DEBUG") == "1":
            sys.excepthook(type(error), error, error.__traceback__)
        return 500, {"error": f"internal error ({type(error).__name__}); set PIPEBEE_DEBUG=1 for a traceback"}
    body: dict[str, Any] = {"error": str(error), "exit_status": error.exit_status}
    if isinstance(error, DecodeError):
        body["problems"] = [located(each) for each in error.problems]
    if isinstance(error, RunError):
        body["line"] = error.line
    if isinstance(error, RequestError):
        return error.status, body
    return next(status for kind, status in _STATUSES if isinstance(error, kind)), body

"""The log of requests, and spending by day and model, by run or by scheduled task."""

import os
import time
from collections.abc import Sequence
from typing import Any

from pipebee.core.errors import UsageError
from pipebee.core.state import Database
from pipebee.llm.models import Model
from pipebee.llm.spending.budget import RunBudgets
from pipebee.llm.spending.totals import Totals
from pipebee.llm.types import Reply, RouteReply, Usage

_COLUMNS = (
    "time",
    "operation",
    "model",
    "status",
    "input_tokens",
    "output_tokens",
    "usd",
    "seconds",
    "prompt",
    "reply",
    "run",
    "task",
)
_TOTALS = ("day", "model", "requests", "input_tokens", "output_tokens", "usd")
RUN_VARIABLE, TASK_VARIABLE = "PIPEBEE_TASK_RUN", "PIPEBEE_TASK"
"""The scheduler sets these, so that the requests of all of a task's commands count as one run."""

# For each way to group, the columns that name a group.
_GROUPS = {"run": ("run", "task", "operation"), "task": ("task",)}
_INSERT = f"INSERT INTO history ({', '.join(_COLUMNS)}) VALUES ({', '.join('?' * len(_COLUMNS))})"


class RequestLog:
    """Records one run's requests in its totals and in the history, with their text only if `keep_text`."""

    def __init__(self, operation: str, budgets: RunBudgets, *, keep_text: bool) -> None:
        self.totals = Totals()
        self._operation, self._budgets, self._keep_text = operation, budgets, keep_text
        self._run = os.environ.get(RUN_VARIABLE) or os.urandom(8).hex(), os.environ.get(TASK_VARIABLE)

    def add(
        self, model: Model, status: str, reply: Reply | RouteReply[Any], seconds: float, prompt: Sequence[str]
    ) -> None:
        usage = reply.usage or Usage()
        self.totals.add(model, usage, reply.usd)
        kept: list[str | None] = [None, None]
        if self._keep_text:
            texts = "\n\n".join(filter(None, prompt)), reply.text if isinstance(reply, Reply) else ""
            kept = [text.encode(errors="backslashreplace").decode() for text in texts]
        self._insert(model.spec, status, usage.input_tokens, usage.output_tokens, reply.usd, round(seconds, 3), *kept)

    def add_cached(self, model: Model) -> None:
        self._insert(model.spec, "cached", 0, 0, 0.0, 0, None, None)

    def _insert(self, *values: object) -> None:
        store = self._budgets.ledger.store
        try:
            store.run(_INSERT, (time.time(), self._operation, *values, *self._run))
        except UsageError as error:  # the reply is worth more than its line in the log
            store.warn(f"{error.cause}; requests are missing from the history")


def latest(store: Database, how_many: int, by: str | None = None) -> list[dict[str, Any]]:
    """The last requests, oldest first; or with `by`, the totals of the last runs or tasks in the log."""
    if by:
        return _grouped(store, by, "(SELECT *, status != 'cached' AS requests FROM history)", [])[-how_many:]
    entries = []
    for row in reversed(store.run(f"SELECT {', '.join(_COLUMNS)} FROM history ORDER BY id DESC LIMIT ?", [how_many])):
        entry = dict(zip(_COLUMNS, row, strict=True))
        entry["time"] = _iso(entry["time"])
        if entry["prompt"] is None:
            del entry["prompt"], entry["reply"]
        entries.append(entry)
    return entries


def _iso(instant: float) -> str:
    from datetime import datetime

    return datetime.fromtimestamp(instant).astimezone().isoformat(timespec="seconds")


def _grouped(store: Database, by: str, source: str, parameters: list[str]) -> list[dict[str, Any]]:
    """Usage for each run or task, the latest last. `usd` is None if any price was unknown."""
    if by not in _GROUPS:
        raise UsageError(f"by={by!r} is not one of {', '.join(_GROUPS)}")
    names = ("time", *_GROUPS[by], "runs", *_TOTALS[2:])
    labels = [name if name == by else f"group_concat(DISTINCT {name})" for name in _GROUPS[by]]
    rows = store.run(
        f"SELECT min(time), {', '.join(labels)}, count(DISTINCT run), sum(requests), sum(input_tokens),"
        " sum(output_tokens), CASE WHEN count(usd) = count(*) THEN round(sum(usd), 9) END"
        f" FROM {source} GROUP BY {by} ORDER BY max(time)",
        parameters,
    )
    groups = [dict(zip(names, row, strict=True)) for row in rows]
    return [{**group, "time": _iso(group["time"])} for group in groups]


def clear(store: Database) -> None:
    """Forget the log, leaving none of its text in the file. Totals and budgets stay."""
    store.run("DELETE FROM history")
    store.compact()


def totals(store: Database, days: int, by: str | None = None) -> list[dict[str, Any]]:
    """Usage for each model on each of the last `days` days; or with `by`, for each run or task in them."""
    if by:
        return _grouped(store, by, "run_totals WHERE day > date('now', 'localtime', ?)", [f"-{days} days"])
    rows = store.run(
        "SELECT day, model, requests, input_tokens, output_tokens, round(usd, 9) FROM totals"
        " WHERE day > date('now', 'localtime', ?) ORDER BY day, model",
        [f"-{days} days"],
    )
    return [dict(zip(_TOTALS, row, strict=True)) for row in rows]

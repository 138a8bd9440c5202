"""The log of requests, and spending by day and model."""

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
)
_TOTALS = ("day", "model", "requests", "input_tokens", "output_tokens", "usd")
_INSERT = f"INSERT INTO history ({', '.join(_COLUMNS)}) VALUES ({', '.join('?' * len(_COLUMNS))})"


class RequestLog:
    """Records one run's requests in its totals and in the history, with their text only if `keep_text`."""

    def __init__(self, operation: str, budgets: RunBudgets, *, keep_text: bool) -> None:
        self.totals = Totals()
        self._operation, self._budgets, self._keep_text = operation, budgets, keep_text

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
            store.run(_INSERT, (time.time(), self._operation, *values))
        except UsageError as error:  # the reply is worth more than its line in the log
            store.warn(f"{error.cause}; requests are missing from the history")


def latest(store: Database, how_many: int) -> list[dict[str, Any]]:
    """The last requests, oldest first."""
    from datetime import datetime

    entries = []
    for row in reversed(store.run(f"SELECT {', '.join(_COLUMNS)} FROM history ORDER BY id DESC LIMIT ?", [how_many])):
        entry = dict(zip(_COLUMNS, row, strict=True))
        entry["time"] = datetime.fromtimestamp(entry["time"]).astimezone().isoformat(timespec="seconds")
        if entry["prompt"] is None:
            del entry["prompt"], entry["reply"]
        entries.append(entry)
    return entries


def clear(store: Database) -> None:
    """Forget the log, leaving none of its text in the file. Totals and budgets stay."""
    store.run("DELETE FROM history")
    store.compact()


def totals(store: Database, days: int) -> list[dict[str, Any]]:
    """Usage for each model on each of the last `days` days."""
    rows = store.run(
        "SELECT day, model, requests, input_tokens, output_tokens, round(usd, 9) FROM totals"
        " WHERE day > date('now', 'localtime', ?) ORDER BY day, model",
        [f"-{days} days"],
    )
    return [dict(zip(_TOTALS, row, strict=True)) for row in rows]

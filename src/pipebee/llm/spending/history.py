"""The log of requests, and spending by day and model."""

import time
from typing import Any

from pipebee.core.state import Database
from pipebee.llm.types import Usage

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


def add(
    store: Database,
    operation: str,
    model: str,
    status: str,
    usage: Usage,
    usd: float | None,
    seconds: float,
    texts: tuple[str, str] | None = None,
) -> None:
    """Log one request. `texts` is its prompt and reply, for those who chose to keep them."""
    kept = [text.encode(errors="backslashreplace").decode() for text in texts] if texts else [None, None]
    tokens = usage.input_tokens, usage.output_tokens
    store.run(_INSERT, (time.time(), operation, model, status, *tokens, usd, round(seconds, 3), *kept))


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

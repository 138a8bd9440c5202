"""What a tick reports of each task."""

from dataclasses import dataclass
from typing import Any, Literal

Status = Literal["ok", "failed", "over-budget", "interrupted", "skipped", "invalid", "due"]


@dataclass
class TaskReport:
    """`results` has that of each finished step, and `text` is the last one's text or the error."""

    task: str
    status: Status
    text: str | None = None
    started: str | None = None
    finished: str | None = None
    attempts: int | None = None
    results: list[Any] | None = None
    stderr: str | None = None
    run: str | None = None
    usd: float | None = None
    on_failure: str | None = None

    def record(self) -> dict[str, Any]:
        """The report as sched-tick writes it, without the fields that do not apply."""
        names = (
            "task",
            "started",
            "status",
            "finished",
            "attempts",
            "results",
            "run",
            "usd",
            "stderr",
            "on_failure",
            "text",
        )
        return {name: value for name in names if (value := getattr(self, name)) is not None}

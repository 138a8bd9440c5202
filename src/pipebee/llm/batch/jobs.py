"""The jobs that have been paid for and not yet collected. They are kept beside the ledger."""

import time
from dataclasses import dataclass

from pipebee.core import jsonio
from pipebee.llm.budget import Ledger

_KEY_BYTES = 16
_KEEP_SECONDS = 30 * 24 * 3600  # as long as the providers keep results


@dataclass(frozen=True, slots=True)
class Line:
    """One request of a job: the cache keys of what it asks about, in order, and its output limit."""

    keys: tuple[bytes, ...]
    max_tokens: int


@dataclass
class Job:
    """`token` is our name for it, and `id` the provider's, once known. `lines` are those still to collect."""

    token: str
    id: str
    created: float
    requests: int
    lines: dict[int, Line]


class Jobs:
    """The saved jobs of one model."""

    def __init__(self, ledger: Ledger, model: str) -> None:
        self._ledger, self._store, self._model = ledger, ledger.store, model

    def all(self) -> list[Job]:
        with self._store.transaction():
            for (token,) in self._store.run(
                "SELECT token FROM batches WHERE created < ?", [time.time() - _KEEP_SECONDS]
            ):
                self._delete(token)
            sql = "SELECT token, id, created, requests FROM batches WHERE model = ? ORDER BY created"
            return [Job(t, i, at, n, self._lines(t)) for t, i, at, n in self._store.run(sql, [self._model])]

    def ids(self) -> set[str]:
        """The provider's ids of every saved job, whatever its model."""
        return {job_id for (job_id,) in self._store.run("SELECT id FROM batches")}

    def add(self, job: Job, budget_ids: tuple[str, ...], nano_usd: int) -> None:
        """Save a job before it is sent, with what has been reserved for it."""
        with self._store.transaction():
            row = (job.token, self._model, job.id, job.created, job.requests, jsonio.as_text(budget_ids), nano_usd)
            self._store.run("INSERT INTO batches VALUES (?, ?, ?, ?, ?, ?, ?)", row)
            for number, line in job.lines.items():
                values = (job.token, number, b"".join(line.keys), line.max_tokens)
                self._store.run("INSERT INTO batch_lines VALUES (?, ?, ?, ?)", values)

    def name(self, job: Job, job_id: str) -> None:
        job.id = job_id
        self._store.run("UPDATE batches SET id = ? WHERE token = ?", (job_id, job.token))

    def settle(self, job: Job, usd: float | None) -> bool:
        """Give back what a job did not cost; with None, nothing. False if some run has already settled it.

        Call it within a transaction.
        """
        rows = self._store.run("SELECT budgets, held FROM batches WHERE token = ? AND held >= 0", [job.token])
        for budgets, held in rows:
            self._store.run("UPDATE batches SET held = -1 WHERE token = ?", [job.token])
            self._ledger.correct(jsonio.loads(budgets.encode()), held, usd)
        return bool(rows)

    def forget(self, job: Job, numbers: list[int] | None = None) -> None:
        """Drop these lines, or all. The job goes with its last."""
        with self._store.transaction():
            for number in numbers or ():
                self._store.run("DELETE FROM batch_lines WHERE token = ? AND number = ?", (job.token, number))
            if numbers is None or not self._store.run("SELECT 1 FROM batch_lines WHERE token = ? LIMIT 1", [job.token]):
                self._delete(job.token)

    def _delete(self, token: str) -> None:
        self._store.run("DELETE FROM batch_lines WHERE token = ?", [token])
        self._store.run("DELETE FROM batches WHERE token = ?", [token])

    def _lines(self, token: str) -> dict[int, Line]:
        rows = self._store.run("SELECT number, keys, max_tokens FROM batch_lines WHERE token = ?", [token])
        return {
            number: Line(tuple(keys[at : at + _KEY_BYTES] for at in range(0, len(keys), _KEY_BYTES)), max_tokens)
            for number, keys, max_tokens in rows
        }

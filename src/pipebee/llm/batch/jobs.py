"""The jobs that have been paid for. They are kept beside the ledger."""

import time
from dataclasses import dataclass

from pipebee.core import jsonio
from pipebee.llm.spending.budget import Ledger

_KEY_BYTES = 16
_KEEP_SECONDS = 30 * 24 * 3600  # as long as the providers keep results
_KEEP_COLLECTED_SECONDS = 2 * 24 * 3600  # longer than any run waits between two looks
_SHOWS = "(collected IS NULL OR collected > ?)"


@dataclass(frozen=True, slots=True)
class JobLine:
    """One request of a job: the cache keys of what it asks about, in order, and its output limit."""

    keys: tuple[bytes, ...]
    max_tokens: int


@dataclass
class BatchJob:
    """`token` is our name for it, and `id` the provider's, once known. `lines` are those still to collect."""

    token: str
    id: str
    created: float
    requests: int
    lines: dict[int, JobLine]


class JobStore:
    """The saved jobs of one model, as a run that began at `since` sees them.

    What another run has collected since then still shows, as this one looked in the cache too early to find it.
    """

    def __init__(self, ledger: Ledger, model: str, since: float) -> None:
        self._ledger, self._store, self._model, self._since = ledger, ledger.store, model, since

    def all_but(self, tokens: set[str]) -> list[BatchJob]:
        with self._store.transaction():
            oldest = (time.time() - _KEEP_SECONDS, time.time() - _KEEP_COLLECTED_SECONDS)
            for (token,) in self._store.run("SELECT token FROM batches WHERE created < ? OR collected < ?", oldest):
                self._delete(token)
            sql = f"SELECT token, id, created, requests FROM batches WHERE model = ? AND {_SHOWS} ORDER BY created"
            rows = self._store.run(sql, (self._model, self._since))
            return [BatchJob(t, i, at, n, self._lines(t)) for t, i, at, n in rows if t not in tokens]

    def ids(self) -> set[str]:
        """The provider's ids of every saved job, whatever its model."""
        return {job_id for (job_id,) in self._store.run("SELECT id FROM batches")}

    def add(self, job: BatchJob, budget_ids: tuple[str, ...], nano_usd: int) -> None:
        """Save a job before it is sent, with what has been reserved for it."""
        with self._store.transaction():
            row = (job.token, self._model, job.id, job.created, job.requests, jsonio.as_text(budget_ids), nano_usd)
            self._store.run("INSERT INTO batches VALUES (?, ?, ?, ?, ?, ?, ?, NULL)", row)
            for number, line in job.lines.items():
                values = (job.token, number, b"".join(line.keys), line.max_tokens)
                self._store.run("INSERT INTO batch_lines VALUES (?, ?, ?, ?, NULL)", values)

    def name(self, job: BatchJob, job_id: str) -> None:
        job.id = job_id
        self._store.run("UPDATE batches SET id = ? WHERE token = ?", (job_id, job.token))

    def settle(self, job: BatchJob, usd: float | None) -> bool:
        """Give back what a job did not cost; with None, nothing. False if some run has already settled it.

        Call it within a transaction.
        """
        rows = self._store.run("SELECT budgets, held FROM batches WHERE token = ? AND held >= 0", [job.token])
        for budgets, held in rows:
            self._store.run("UPDATE batches SET held = -1 WHERE token = ?", [job.token])
            self._ledger.correct(jsonio.loads(budgets.encode()), held, usd)
        return bool(rows)

    def mark_collected(self, job: BatchJob) -> None:
        """Its `lines` are not for later runs. The job is collected with its last."""
        with self._store.transaction():
            now = time.time()
            for number in job.lines:
                sql = "UPDATE batch_lines SET collected = ? WHERE token = ? AND number = ?"
                self._store.run(sql, (now, job.token, number))
            left = "SELECT 1 FROM batch_lines WHERE token = ?2 AND collected IS NULL"
            sql = f"UPDATE batches SET collected = ?1 WHERE token = ?2 AND NOT EXISTS ({left})"
            self._store.run(sql, (now, job.token))

    def forget(self, job: BatchJob) -> None:
        with self._store.transaction():
            self._delete(job.token)

    def _delete(self, token: str) -> None:
        self._store.run("DELETE FROM batch_lines WHERE token = ?", [token])
        self._store.run("DELETE FROM batches WHERE token = ?", [token])

    def _lines(self, token: str) -> dict[int, JobLine]:
        sql = f"SELECT number, keys, max_tokens FROM batch_lines WHERE token = ? AND {_SHOWS}"
        rows = self._store.run(sql, (token, self._since))
        return {
            number: JobLine(tuple(keys[at : at + _KEY_BYTES] for at in range(0, len(keys), _KEY_BYTES)), max_tokens)
            for number, keys, max_tokens in rows
        }

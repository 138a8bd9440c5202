"""One tick of the scheduler."""

import contextlib
import contextvars
import functools
import os
import queue
import time
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from pipebee.core import limits
from pipebee.core.errors import UsageError, suggest
from pipebee.core.parallel import ThreadPool
from pipebee.sched import orphans
from pipebee.sched.log import RunLog
from pipebee.sched.reports import TaskReport
from pipebee.sched.state import Entries, StateFile, iso, last_success, started
from pipebee.sched.tasks import ScheduledTask, read_plan
from pipebee.skills.catalog import Catalog

_CLOCK_SLACK_SECONDS = 60


class Scheduler:
    """Runs or lists a root folder's tasks. `now` is ISO 8601; without an offset it is in the file's timezone."""

    def __init__(self, catalog: Catalog, now: str | None = None) -> None:
        self.plan = read_plan(catalog.root)
        self._catalog = catalog
        self._state = StateFile(catalog.root, catalog.working_dir)
        self.log = RunLog(catalog.working_dir)
        self._began = time.monotonic()
        try:
            moment = None if now is None else datetime.fromisoformat(now)
            self._now = moment.replace(tzinfo=moment.tzinfo or self.plan.zone).timestamp() if moment else time.time()
        except (ValueError, OverflowError):
            raise UsageError(f"{now!r} is not a time such as 2027-01-04T09:00") from None

    def invalid(self) -> list[dict[str, Any]]:
        """A record for each task that is declared wrongly."""
        path = self.plan.path
        return [TaskReport(name, "invalid", f"{path}: {fault}").record() for name, fault in self.plan.faults.items()]

    def listing(self) -> list[dict[str, Any]]:
        """Each task's last and next run. Writes nothing."""
        entries, reports = self._state.read(), []
        entries |= self._clock_corrections(entries)
        entries |= {report.task: report.record() for report in self._interruptions(entries, record=False)}
        for name, task in self.plan.tasks.items():
            last, following = entries.get(name, {}), task.next_run(started(entries, name), self._now)
            times = {
                "last_run": last.get("started"),
                "next_run": None if following is None else iso(following // 1, task.zone),
            }
            reports.append({"task": name, "status": last.get("status", "new"), **times, "due": following == self._now})
        return reports + self.invalid()

    def tick(
        self, *, force: Sequence[str] = (), dry_run: bool = False, jobs: int | None = None
    ) -> Iterator[dict[str, Any]]:
        """Run what is due, or else just the `force`d tasks, and yield a record for each as it ends."""
        for name in force:
            if name in self.plan.faults:
                raise self.plan.faults[name]
            if name not in self.plan.tasks:
                raise UsageError(f"there is no task {name}", remedy=suggest(name, self.plan.tasks))
        entries = self._state.read()
        if self._clock_corrections(entries) and not dry_run:
            with self._state.changing() as entries:
                for name, entry in self._clock_corrections(entries).items():
                    self._catalog.warn(f"the clock has gone back since task {name} ran at {entries[name]['started']}")
                    entries[name] = entry
        entries = entries | self._clock_corrections(entries)
        yield from [] if force else self.invalid()
        yield from (report.record() for report in self._tick(entries, force, dry_run, jobs or limits.JOBS))

    def _clock_corrections(self, entries: Entries) -> Entries:
        """New entries for the tasks that started in the future, by a clock that was fast."""
        latest, corrected = self._now + time.monotonic() - self._began + _CLOCK_SLACK_SECONDS, {}
        for name, task in self.plan.tasks.items():
            if (start := started(entries, name)) is not None and start > latest:
                start = task.corrected_start(start, self._now)
                corrected[name] = {**entries[name], "started": iso(start // 1, task.zone)}
        return corrected

    def _conclude(self, report: TaskReport) -> TaskReport:
        """Run `on_failure` if the run went wrong, and log the run."""
        if report.status == "skipped":
            return report
        if report.status != "ok" and (task := self.plan.tasks.get(report.task)) and task.on_failure:
            from pipebee.sched.steps import handle_failure

            handle_failure(task, self._catalog, report)
        self.log.add(report)
        return report

    def _tick(self, entries: Entries, force: Sequence[str], dry_run: bool, jobs: int) -> Iterator[TaskReport]:
        tasks = self.plan.tasks
        due = [task for name, task in tasks.items() if (name in force if force else self._is_due(task, entries))]
        interruptions = self._interruptions(entries, record=not dry_run)
        yield from interruptions if dry_run else map(self._conclude, interruptions)
        if not dry_run:
            yield from self._run_all(due, bool(force), jobs)
            return
        for task in due:
            if why := "" if force else self._reason_to_skip(task, entries):
                yield TaskReport(task.name, "skipped", why)
            else:
                entries[task.name] = {"started": iso(self._now, task.zone), "status": "ok"}
                yield TaskReport(task.name, "due")

    def _interruptions(self, known: Entries, *, record: bool) -> list[TaskReport]:
        if not any(entry["status"] == "running" for entry in known.values()):
            return []
        with self._state.changing() as entries:
            noted = entries if record else dict(entries)
            return [report for name in list(noted) for report in self._note_interruption(name, noted)]

    def _reason_to_skip(self, task: ScheduledTask, entries: Entries) -> str:
        """Why a task that is due cannot start. One that it depends on must have ended well, and not be due again."""
        for name in task.depends_on:
            if entries.get(name, {}).get("status") != "ok":
                return f"the last run of {name} has not ended well"
            if name in self.plan.tasks and self._is_due(self.plan.tasks[name], entries):
                return f"{name} is due, and has not run"
        if task.window and not task.window.holds(self._now + time.monotonic() - self._began):
            return "its active hours ended while it waited"
        return ""

    def _is_due(self, task: ScheduledTask, entries: Entries) -> bool:
        return task.is_due(started(entries, task.name), self._now)

    def _note_interruption(self, name: str, entries: Entries) -> list[TaskReport]:
        if entries[name]["status"] != "running":
            return []
        with self._state.task_lock(name) as is_free:
            if not is_free:
                return []
        entries[name] = {**entries[name], "status": "interrupted"}
        text = "its last run was killed, and is not repeated before its next time"
        return [TaskReport(name, "interrupted", text, started=entries[name]["started"])]

    def _run_all(self, due: list[ScheduledTask], forced: bool, jobs: int) -> Iterator[TaskReport]:
        """Run tasks in parallel, each as soon as those that it depends on have ended."""
        ended: queue.SimpleQueue[tuple[str, list[TaskReport] | BaseException]] = queue.SimpleQueue()
        waiting, unfinished = list(due), {task.name for task in due}
        errors = []

        def work(task: ScheduledTask) -> None:
            try:
                ended.put((task.name, list(map(self._conclude, self._run(task, forced)))))
            except BaseException as error:
                ended.put((task.name, error))

        with contextlib.closing(ThreadPool(jobs)) as pool:
            while unfinished:
                ready = [task for task in waiting if unfinished.isdisjoint(task.depends_on)]
                for task in ready[: jobs - (len(unfinished) - len(waiting))]:
                    waiting.remove(task)
                    pool.submit(functools.partial(contextvars.copy_context().run, work, task))
                name, reports = ended.get()
                unfinished.remove(name)
                if isinstance(reports, BaseException):
                    errors.append(reports)
                else:
                    yield from reports
        if errors:
            raise errors[0]

    def _run(self, task: ScheduledTask, forced: bool) -> list[TaskReport]:
        from pipebee.core.process import is_ending
        from pipebee.llm.spending.history import RUN_VARIABLE, TASK_VARIABLE
        from pipebee.sched.steps import run_task

        name = task.name
        with contextlib.ExitStack() as running:
            with self._state.changing() as entries:
                if not (forced or self._is_due(task, entries)):  # another tick has been here first
                    return []
                reports = self._note_interruption(name, entries) if name in entries else []
                why = "" if forced else self._reason_to_skip(task, entries)
                if (killed := entries.get(name, {})).get("status") == "interrupted" and "run" in killed:
                    is_orphaned = orphans.still_running(killed["run"], task.seconds)
                    why = "its last run is still going, though its tick was killed" if is_orphaned else why
                if why or not running.enter_context(self._state.task_lock(name)):
                    why = why or "its last run is still going"
                    return [*reports, TaskReport(name, "skipped", why)]
                # The tick's own time, however long this task had to wait, so that an interval does not drift.
                entry, run_id = {"started": iso(self._now, task.zone)}, os.urandom(8).hex()
                earlier = {"last_success": since} if (since := last_success(entries, name)) else {}
                entries[name] = {**entry, "status": "running", "run": run_id, **earlier}
            variables = {"SCHED_TASK": name, "SCHED_LAST_SUCCESS": since, RUN_VARIABLE: run_id, TASK_VARIABLE: name}
            report = run_task(task, self._catalog, variables)
            if is_ending():  # we stopped it ourselves, on our way out; the next tick reports that
                return reports
            report.started, report.run = entry["started"], run_id
            report.finished = iso((self._now + time.monotonic() - self._began) // 1, task.zone)
            with self._state.changing() as entries:
                entries[name] = {**entry, "status": report.status, "finished": report.finished}
                entries[name] |= {} if report.status == "ok" else earlier
                running.close()
        return [*reports, report]

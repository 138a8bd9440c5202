"""Running one task: its steps in order, with its retries, its time and its budget."""

import os
import shutil
import signal
import tempfile
import time
from collections.abc import Callable, Mapping
from typing import Any

from pipebee.core import seen
from pipebee.core.errors import UsageError
from pipebee.core.process import suite_folder
from pipebee.llm.spending.budget import SCOPED, Budget, Ledger, scope
from pipebee.llm.spending.history import TASK_VARIABLE
from pipebee.sched.reports import Status, TaskReport
from pipebee.sched.tasks import ScheduledTask
from pipebee.skills.catalog import Catalog
from pipebee.skills.runner import Runner, run_script
from pipebee.tools.tool import ToolResult, outcome

_LONGEST_PAUSE_SECONDS = 30
_ERROR_CHARACTERS = 8000
# -e alone lets `mail "$(false)"` go ahead, so a failure in a subshell signals the step's own shell.
_STRICT = (
    "set -eEo pipefail; shopt -s inherit_errexit 2>/dev/null || :; "
    "trap '[[ $BASH_SUBSHELL = 0 || $- != *e* ]] || { echo \"failed: $BASH_COMMAND\" >&2; kill -USR1 $$; }' ERR; "
)


def run_task(task: ScheduledTask, catalog: Catalog, variables: Mapping[str, str]) -> TaskReport:
    """Run the steps of a task with `variables` set, and report how that went. The caller adds the times.

    A retry starts at the step that failed, so that no finished step's effect is repeated.
    """
    name, ledger = f"max_cost of {task.name}", Ledger.open()
    own = Budget.counter(name) if task.max_cost is None else Budget.new(task.max_cost, name)
    with scope((*SCOPED.get(), own)), tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as pending:
        report = _run_steps(task, catalog, variables, pending, lambda: ledger.has_stopped(own))
        try:
            for step in os.scandir(pending) if report.status == "ok" else ():
                seen.commit_pending(step.path)
        except UsageError as error:
            report.status, report.text = "failed", f"--seen: {error}"
    report.usd = ledger.spent(own)
    return report


def handle_failure(task: ScheduledTask, catalog: Catalog, report: TaskReport) -> None:
    """Run the task's `on_failure` steps, outside its budget, and note in the report how they went."""
    error = (report.text or "").replace("\0", "")[:_ERROR_CHARACTERS]
    variables = {"SCHED_TASK": task.name, "SCHED_STATUS": report.status, "SCHED_ERROR": error, TASK_VARIABLE: task.name}
    for step in task.on_failure:
        result = _run_step(step, catalog, variables, task.seconds, lambda text: None, error + "\n")
        report.on_failure = f"failed: {result.text}" if result.is_error else "ok"
        if result.is_error:
            return


def _run_steps(
    task: ScheduledTask, catalog: Catalog, variables: Mapping[str, str], pending: str, has_overspent: Callable[[], bool]
) -> TaskReport:
    results: list[ToolResult] = []
    logs: list[str] = []
    attempts, deadline = 1, time.monotonic() + task.seconds

    def report(status: Status, text: str) -> TaskReport:
        values = [result.structured for result in results]
        return TaskReport(task.name, status, text, attempts=attempts, results=values, stderr="\n".join(logs) or None)

    while len(results) < len(task.steps):
        seconds = max(0.001, round(deadline - time.monotonic(), 1))
        own = {**variables, seen.PENDING_VARIABLE: tempfile.mkdtemp(dir=pending)}
        result = _run_step(task.steps[len(results)], catalog, own, seconds, logs.append)
        is_over_budget = has_overspent()
        if not (result.is_error or is_over_budget):
            results.append(result)
        elif is_over_budget or attempts > task.max_retries:
            cause = result.text if result.is_error else "max_cost stopped it"
            return report("over-budget" if is_over_budget else "failed", f"step {len(results) + 1}: {cause}")
        else:
            shutil.rmtree(own[seen.PENDING_VARIABLE], ignore_errors=True)
            time.sleep(min(2 ** min(attempts, 10) / 4, _LONGEST_PAUSE_SECONDS))
            attempts, deadline = attempts + 1, time.monotonic() + task.seconds
    return report("ok", results[-1].text)


def _run_step(
    step: dict[str, Any],
    catalog: Catalog,
    variables: Mapping[str, str],
    seconds: float,
    on_log: Callable[[str], object],
    text: str = "",
) -> ToolResult:
    path = os.pathsep.join([suite_folder(), os.environ.get("PATH") or os.defpath])
    env = {**variables, "PATH": path, "SCHED_WORKING_DIR": catalog.working_dir}
    try:
        if "run" in step:
            argv = ["bash", "-c", _STRICT + step["run"]]
            finished = run_script(argv, seconds, {**os.environ, **env}, catalog.root, text=text)
            finished.status = 1 if finished.status == -signal.SIGUSR1 else finished.status
            if not (result := outcome(finished)).is_error and finished.err.strip():
                on_log(finished.err.strip())
            return result
        if unset := [name for name in step.get("env", ()) if name not in os.environ]:
            raise UsageError(f"the variable {unset[0]} is not set")
        env |= {name: os.environ[name] for name in step.get("env", ())}
        skill = catalog.find(step["skill_name"], or_shipped=True)
        with Runner(skill, step["function"], seconds=seconds, env=env, on_log=on_log) as runner:
            return runner.run(step.get("args"))
    except (UsageError, OSError) as error:
        return ToolResult(str(error), is_error=True)

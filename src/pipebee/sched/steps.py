"""Running one task: its steps in order, with its retries, its time and its budget."""

import os
import time
from collections.abc import Callable, Mapping
from typing import Any

from pipebee.core.errors import UsageError
from pipebee.core.process import suite_folder
from pipebee.sched.reports import Status, TaskReport
from pipebee.sched.tasks import ScheduledTask
from pipebee.skills.catalog import Catalog
from pipebee.skills.runner import Runner, run_script
from pipebee.tools.tool import ToolResult, outcome

_LONGEST_PAUSE_SECONDS = 30


def run_task(task: ScheduledTask, catalog: Catalog) -> TaskReport:
    """Run the steps of a task, and report how that went. The caller adds the times.

    A retry starts at the step that failed, so that no finished step's effect is repeated.
    """
    if task.max_cost is None:
        return _run_steps(task, catalog, lambda: False)
    from pipebee.llm.spending.budget import SCOPED, Budget, Ledger, scope

    own = Budget.new(task.max_cost, f"max_cost of {task.name}")
    with scope((*SCOPED.get(), own)):
        return _run_steps(task, catalog, lambda: Ledger.open().has_stopped(own))


def _run_steps(task: ScheduledTask, catalog: Catalog, has_overspent: Callable[[], bool]) -> TaskReport:
    path = os.pathsep.join([suite_folder(), os.environ.get("PATH") or os.defpath])
    env = {**os.environ, "PATH": path, "SCHED_WORKING_DIR": catalog.working_dir}
    results: list[ToolResult] = []
    logs: list[str] = []
    attempts, deadline = 1, time.monotonic() + task.seconds

    def report(status: Status, text: str) -> TaskReport:
        values = [result.structured for result in results]
        return TaskReport(task.name, status, text, attempts=attempts, results=values, stderr="\n".join(logs) or None)

    while len(results) < len(task.steps):
        seconds = max(0.001, round(deadline - time.monotonic(), 1))
        result = _run_step(task.steps[len(results)], catalog, env, seconds, logs.append)
        is_over_budget = has_overspent()
        if not (result.is_error or is_over_budget):
            results.append(result)
        elif is_over_budget or attempts > task.max_retries:
            cause = result.text if result.is_error else "max_cost stopped it"
            return report("over-budget" if is_over_budget else "failed", f"step {len(results) + 1}: {cause}")
        else:
            time.sleep(min(2 ** min(attempts, 10) / 4, _LONGEST_PAUSE_SECONDS))
            attempts, deadline = attempts + 1, time.monotonic() + task.seconds
    return report("ok", results[-1].text)


def _run_step(
    step: dict[str, Any], catalog: Catalog, env: Mapping[str, str], seconds: float, on_log: Callable[[str], object]
) -> ToolResult:
    try:
        if "run" in step:
            finished = run_script(["bash", "-o", "pipefail", "-c", step["run"]], seconds, env, catalog.root)
            if not (result := outcome(finished)).is_error and finished.err.strip():
                on_log(finished.err.strip())
            return result
        skill = catalog.find(step["skill_name"], or_shipped=True)
        with Runner(skill, step["function"], seconds=seconds, env=env, on_log=on_log) as runner:
            return runner.run(step.get("args"))
    except (UsageError, OSError) as error:
        return ToolResult(str(error), is_error=True)

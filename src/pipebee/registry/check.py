"""All that `skill check` looks at."""

import os
from collections.abc import Iterator

from pipebee.core.errors import UsageError
from pipebee.sched.tasks import FILE, read_plan
from pipebee.skills.catalog import Catalog
from pipebee.skills.check import Finding, check_skills, finding
from pipebee.skills.targets import find_target
from pipebee.tools import arguments


def check(catalog: Catalog, fix: bool) -> Iterator[Finding]:
    yield from check_skills(catalog, fix)
    if os.path.exists(path := os.path.join(catalog.root, FILE)):
        for fault in _schedule_faults(catalog):
            yield finding(None, path, 0, fault.problem, fault.remedy or "correct it; `man sched-tick` shows the form")


def _schedule_faults(catalog: Catalog) -> Iterator[UsageError]:
    try:
        plan = read_plan(catalog.root)
    except UsageError as error:
        yield error
        return
    yield from plan.faults.values()
    for name, task in plan.tasks.items():
        for other in task.depends_on if task.enabled else ():
            if other in plan.tasks and not plan.tasks[other].enabled:
                cause = f"it depends on {other}, which is not enabled"
                yield UsageError(cause, place=f"task {name}", remedy="enable that, or disable this")
    for name, step in ((name, step) for name, task in plan.tasks.items() for step in task.steps if "run" not in step):
        try:
            parameters = find_target(catalog.find(step["skill_name"], or_shipped=True), step["function"]).parameters()
            if isinstance(given := step.get("args", {}), dict):
                typed = {key: arguments.retyped(key, value, parameters) for key, value in given.items()}
                if absent := arguments.missing(typed, parameters):
                    raise UsageError(f"{step['function']} needs {absent[0]}", remedy="add it to args")
        except UsageError as error:
            yield UsageError.wrapping(error, f"task {name}")

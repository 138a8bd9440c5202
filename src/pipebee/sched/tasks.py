"""Reading SCHEDULER.toml. A fault in one task leaves the others usable."""

import graphlib
import math
import os
from dataclasses import dataclass
from datetime import tzinfo
from typing import Any

from pipebee.core import limits
from pipebee.core.errors import UsageError, check_keys
from pipebee.core.files import parse_toml, read_text
from pipebee.sched.times import Interval, Schedule, Window, parse_duration

FILE = "SCHEDULER.toml"

_NUMBER = (int, float)
_KEYS: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("interval", "schedule", "active_schedule", "timezone", "description"), (str,)),
    **dict.fromkeys(("task", "on_failure"), (dict, list)),
    "enabled": (bool,),
    "timeout": (str, *_NUMBER),
    "max_retries": (int,),
    "max_cost": _NUMBER,
    "depends_on": (str, list),
}
_FAR_FUTURE_SECONDS = 86400
_TICK_SECONDS = 300


@dataclass(frozen=True)
class ScheduledTask:
    """One table of SCHEDULER.toml, which `declared` holds as written.

    `steps` are tables of `run`, or of `skill_name`, `function` and `args`.
    """

    name: str
    timing: Interval | Schedule
    window: Window | None
    zone: tzinfo | None
    steps: list[dict[str, Any]]
    enabled: bool
    seconds: float
    max_retries: int
    max_cost: float | None
    depends_on: list[str]
    on_failure: list[dict[str, Any]]
    declared: dict[str, Any]

    def is_due(self, started: float | None, now: float) -> bool:
        """Whether it has not run since its last occurrence. A start far in the future was by a wrong clock."""
        if not self.enabled or (self.window and not self.window.holds(now)):
            return False
        return started is None or started > now + _FAR_FUTURE_SECONDS or self.timing.is_due(started, now)

    def corrected_start(self, started: float, now: float) -> float:
        """What to take for a start in the future. An interval is then due, and a schedule at its next time."""
        if isinstance(self.timing, Interval):
            return now - self.timing.seconds
        return started if started > now + _FAR_FUTURE_SECONDS else now - _TICK_SECONDS

    def next_run(self, started: float | None, now: float) -> float | None:
        if not self.enabled or self.is_due(started, now):
            return now if self.enabled else None
        earliest = now if started is None else max(now, self.timing.next_after(started))
        return self.window.first_from(earliest) if self.window else earliest


@dataclass(frozen=True)
class SchedulerFile:
    """The usable tasks, each after those that it depends on, and what is wrong with the others."""

    path: str
    agent: str | None
    zone: tzinfo | None
    tasks: dict[str, ScheduledTask]
    faults: dict[str, UsageError]


def read_plan(root: str) -> SchedulerFile:
    path = os.path.join(root, FILE)
    table = parse_toml(read_text(path), path)
    settings = {key: value for key, value in table.items() if not isinstance(value, dict | list)}
    check_keys(settings, ("agent", "version", "timezone"), path)
    if str(settings.get("version", 1)) not in ("1", "1.0"):
        raise UsageError(
            f"{path}: version {settings['version']} is not one that this pipebee reads", remedy="it reads 1"
        )
    try:
        zone = _zone(settings.get("timezone"))
    except UsageError as error:
        raise UsageError.wrapping(error, path) from None
    tasks, faults = {}, {}
    for name in [key for key in table if key not in settings]:
        try:
            tasks[name] = _task(name, table[name], zone, table)
        except UsageError as error:
            faults[name] = error
    return SchedulerFile(path, settings.get("agent"), zone, _in_order(tasks, faults), faults)


def _in_order(tasks: dict[str, ScheduledTask], faults: dict[str, UsageError]) -> dict[str, ScheduledTask]:
    while True:
        try:
            order = graphlib.TopologicalSorter({name: task.depends_on for name, task in tasks.items()}).static_order()
            return {name: tasks[name] for name in order if name in tasks}
        except graphlib.CycleError as error:
            for name in error.args[1][1:]:
                faults[name] = UsageError(f"task {name}: depends_on goes in a circle: {', '.join(error.args[1])}")
                del tasks[name]


def _zone(name: Any) -> tzinfo | None:
    if name is None or str(name).lower() == "local":
        return None
    import zoneinfo

    try:
        return zoneinfo.ZoneInfo(name)
    except (KeyError, ValueError, TypeError, OSError):
        if matching := [known for known in zoneinfo.available_timezones() if known.lower() == str(name).lower()]:
            return zoneinfo.ZoneInfo(matching[0])
        raise UsageError(f"{name!r} is not a timezone such as UTC or Europe/Paris") from None


def _task(name: str, declared: Any, default_zone: tzinfo | None, table: dict[str, Any]) -> ScheduledTask:
    if isinstance(declared, list):
        raise UsageError(f"task {name}: write [{name}], with single brackets")
    check_keys(declared, _KEYS, f"task {name}")
    try:
        for key, value in declared.items():
            if type(value) not in _KEYS[key] or (type(value) in _NUMBER and not 0 <= value < math.inf):
                raise UsageError(f"{key} cannot be {value!r}")
        if ("interval" in declared) == ("schedule" in declared):
            raise UsageError("give exactly one of interval and schedule")
        zone = _zone(declared["timezone"]) if "timezone" in declared else default_zone
        timeout, depends_on = declared.get("timeout", limits.TASK_SECONDS), _listed(declared.get("depends_on", []))
        if not timeout:
            raise UsageError("timeout must be above 0")
        if unknown := [other for other in depends_on if not isinstance(table.get(str(other)), dict)]:
            raise UsageError(f"depends_on names {unknown[0]}, which is no task")
        return ScheduledTask(
            name,
            Interval(parse_duration(declared["interval"]))
            if "interval" in declared
            else Schedule.parse(declared["schedule"], zone),
            Window.parse(declared["active_schedule"], zone) if "active_schedule" in declared else None,
            zone,
            _steps(_listed(declared.get("task", []))),
            declared.get("enabled", True),
            parse_duration(timeout) if isinstance(timeout, str) else timeout,
            declared.get("max_retries", 0),
            declared.get("max_cost"),
            list(map(str, depends_on)),
            _steps(_listed(declared["on_failure"])) if declared.get("on_failure") else [],
            declared,
        )
    except UsageError as error:
        raise UsageError.wrapping(error, f"task {name}") from None


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _steps(steps: list[Any]) -> list[dict[str, Any]]:
    if not steps:
        raise UsageError("it has no task", remedy="give a step or a list of steps")
    for number, step in enumerate(steps, 1):
        check_keys(step, ("run", "skill_name", "function", "args", "env"), f"step {number}")
        if not (isinstance(names := step.get("env", []), list) and all(isinstance(name, str) for name in names)):
            raise UsageError(f"step {number}: env must be a list of the names of variables")
        texts = ["run"] if step.keys() == {"run"} else ["skill_name", "function"] if "run" not in step else [""]
        has_texts = all(isinstance(step.get(key), str) for key in texts)
        if not (has_texts and isinstance(step.get("args", {}), dict | list)):
            forms = '{run = "..."} or {skill_name = "...", function = "...", args = {...}}'
            raise UsageError(f"step {number} must be {forms}")
    return steps

"""Skills and their schedule as one thing: for Python, for an agent and for an MCP client."""

import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pipebee.core.errors import RecordError, UsageError, suggest


class SkillRegistry:
    """The skills under `root`. Each call reads the folder anew. `warn` takes lines about faulty files.

    Code runs in `cwd`, or else in its skill's working folder.
    """

    def __init__(
        self,
        root: str | os.PathLike[str],
        working_dir: str | os.PathLike[str] | None = None,
        *,
        timeout: float | None = None,
        warn: Callable[[str], object] = lambda line: print(line, file=sys.stderr),
        with_shipped: bool = True,
        cwd: str | None = None,
    ) -> None:
        from pipebee.skills.catalog import Catalog

        self.catalog = Catalog(os.fspath(root), None if working_dir is None else os.fspath(working_dir), warn)
        self._timeout, self._cwd = timeout, cwd
        self._with_shipped = with_shipped

    def list_skills(self) -> list[dict[str, Any]]:
        """List the name and description of each skill."""
        return [skill.summary() for skill in self.catalog.skills()]

    def load_skill(self, skill_name: str) -> dict[str, Any]:
        """Get a skill's instructions (text), its functions and its files."""
        from pipebee.skills.targets import functions

        skill = self.catalog.find(skill_name, or_shipped=self._with_shipped)
        signatures = [target.describe()["signature"] for target in functions(skill)]
        return {
            **skill.summary(),
            "text": skill.document.body.strip(),
            "functions": signatures,
            "files": skill.folder.files(),
        }

    def read_skill_resource(self, skill_name: str, resource_name: str) -> dict[str, Any]:
        """Read one of a skill's files, by its path within the skill, or the signature and docstring of a function."""
        from pipebee.core.files import read_text
        from pipebee.skills.catalog import MANIFESTS
        from pipebee.skills.targets import find_target

        skill = self.catalog.find(skill_name, or_shipped=self._with_shipped)
        if not skill.folder.holds(resource_name):
            raise UsageError(f"{resource_name} is outside the skill {skill.name}")
        files, wanted = skill.folder.files(), os.path.normpath(resource_name)
        named = [path for path in files if path == wanted] or [path for path in files if path.endswith(f"/{wanted}")]
        if len(named) > 1:
            raise UsageError(f"{resource_name} is ambiguous in {skill.name}; name one of {', '.join(named)}")
        if not named and re.fullmatch(r"[^:]+\.(md|txt|json|ya?ml|csv|toml|html|py|sh)|[^:]+/[^:]+", resource_name):
            raise UsageError(f"the skill {skill.name} has no file {resource_name}; {suggest(wanted, files[:200])}")
        if not named and (target := find_target(skill, resource_name)).function:
            described = target.describe()
            return {**described, "text": f"{described['signature']}\n\n{described['docstring']}".strip()}
        if (path := named[0] if named else target.script) not in files:
            raise UsageError(f"{path} is hidden, since git ignores it")
        return {"name": path, "text": read_text(skill.manifest if path in MANIFESTS else skill.folder.resolve(path))}

    def run_skill(
        self, skill_name: str, function_name: str, args: Mapping[str, Any] | Sequence[Any] | None = None
    ) -> dict[str, Any]:
        """Run one of a skill's functions with named args, or one of its scripts with a list of args."""
        from pipebee.skills.runner import Runner, result_fields

        skill = self.catalog.find(skill_name, or_shipped=self._with_shipped)
        with Runner(skill, function_name, seconds=self._timeout, cwd=self._cwd, on_log=self.catalog.warn) as runner:
            result = runner.run(args)
        if result.is_error:
            raise RecordError(f"{function_name}: {result.text}")
        return result_fields(result)

    def load_scheduler(self) -> dict[str, Any]:
        """Get each scheduled task as it is written, with its last and next run. Changes nothing."""
        from pipebee.sched.tick import Scheduler

        scheduler = Scheduler(self.catalog)
        declared = {name: task.declared for name, task in scheduler.plan.tasks.items()}
        tasks = [{**report, "definition": declared.get(report["task"])} for report in scheduler.listing()]
        return {"agent": scheduler.plan.agent, "tasks": tasks}

    def scheduler_tick(self) -> list[dict[str, Any]]:
        """Run the scheduled tasks that are due now, and report on each."""
        from pipebee.sched.tick import Scheduler

        return list(Scheduler(self.catalog).tick())

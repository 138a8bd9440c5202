"""What can be run in a skill, found without running or importing anything."""

import ast
import os
from dataclasses import dataclass
from typing import Any

from pipebee.core.errors import UsageError, suggest
from pipebee.skills.catalog import Skill

_TYPES = {
    "str": "string",
    **dict.fromkeys(("Path", "date", "datetime", "time", "Decimal", "UUID"), "string"),
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "None": "null",
    **dict.fromkeys(("list", "List", "tuple", "set", "Sequence", "Iterable"), "array"),
    **dict.fromkeys(("dict", "Dict", "Mapping"), "object"),
}
Definition = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class Target:
    """A script, at a path within its skill, or a public function of one."""

    script: str
    function: Definition | None = None

    @property
    def full_name(self) -> str:
        return f"{self.script}:{self.function.name}" if self.function else self.script

    def describe(self) -> dict[str, Any]:
        assert self.function
        returns = f" -> {ast.unparse(self.function.returns)}" if self.function.returns else ""
        signature = f"{self.function.name}({ast.unparse(self.function.args)}){returns}"
        docstring = ast.get_docstring(self.function) or ""
        return {"name": self.function.name, "script": self.script, "signature": signature, "docstring": docstring}

    def parameters(self) -> dict[str, Any]:
        """A JSON Schema from the annotations and defaults, as far as they can be read from the source."""
        if not self.function:
            return {"type": "object"}
        args = self.function.args
        positional = [*args.posonlyargs, *args.args]
        defaults: list[ast.expr | None] = [None] * (len(positional) - len(args.defaults))
        pairs = list(zip([*positional, *args.kwonlyargs], [*defaults, *args.defaults, *args.kw_defaults], strict=True))
        return {
            "type": "object",
            "properties": {arg.arg: _schema(arg.annotation) or _schema_of_default(default) for arg, default in pairs},
            "required": [arg.arg for arg, default in pairs if default is None],
            "additionalProperties": args.kwarg is not None,
        }


def _schema(node: ast.expr | None) -> dict[str, Any]:
    if isinstance(node, ast.BinOp):
        return _any_of([_schema(node.left), _schema(node.right)])
    if node is None:
        return {}
    name = ast.unparse(node.value if isinstance(node, ast.Subscript) else node).strip("'").rpartition(".")[2]
    inner = (
        (node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice])
        if isinstance(node, ast.Subscript)
        else []
    )
    if inner and name in ("Optional", "Union"):
        return _any_of([*map(_schema, inner), *([{"type": "null"}] if name == "Optional" else [])])
    if inner and name in ("Annotated", "Literal"):
        return _schema(inner[0]) if name == "Annotated" else _any_of([_schema_of_default(each) for each in inner])
    kind = _TYPES.get(name)
    return {"type": kind, **({"items": _schema(inner[0])} if inner and kind == "array" else {})} if kind else {}


def _any_of(options: list[dict[str, Any]]) -> dict[str, Any]:
    return {"anyOf": options} if all(options) else {}


def _schema_of_default(node: ast.expr | None) -> dict[str, Any]:
    kind = _TYPES.get(type(node.value).__name__) if isinstance(node, ast.Constant) else None
    return {"type": "number" if kind == "integer" else kind} if kind else {}


def parse_script(skill: Skill, script: str) -> ast.Module:
    try:
        with open(skill.folder.resolve(script), "rb") as file:
            return ast.parse(file.read(), script)
    except (SyntaxError, ValueError, RecursionError, OSError) as error:
        raise UsageError(
            f"{skill.path}/{script}:{getattr(error, 'lineno', 1)}: {getattr(error, 'msg', error)}"
        ) from None


def functions(skill: Skill, faults: list[UsageError] | None = None) -> list[Target]:
    """The public functions of scripts/*.py. Files that do not parse go to `faults`."""
    found: dict[str, Target] = {}
    for script in skill.scripts():
        if script.endswith(".py") and script.count("/") == 1 and not script.startswith("scripts/_"):
            try:
                nodes = parse_script(skill, script).body
            except UsageError as fault:
                ([] if faults is None else faults).append(fault)
                continue
            targets = (Target(script, node) for node in nodes if isinstance(node, Definition) and node.name[0] != "_")
            found |= {target.full_name: target for target in targets}
    return list(found.values())


def find_target(skill: Skill, name: str) -> Target:
    """A script by its path; else a function, as NAME, FILE:NAME or MODULE.NAME; else a script by its name or stem."""
    scripts = [Target(script) for script in skill.scripts()]
    if exact := [
        target
        for target in scripts
        if name in (target.script, target.script.removeprefix("scripts/")) and ("." in name or "/" in name)
    ]:
        return exact[0]
    faults: list[UsageError] = []
    known = functions(skill, faults)
    found = [target for target in known if name in _names(target)] or [
        target for target in scripts if name in _names(target)
    ]
    if len(found) > 1:
        names = ", ".join(target.full_name for target in found)
        raise UsageError(f"{name} is ambiguous in {skill.name}", remedy=f"name one of {names}")
    if found:
        return found[0]
    if faults:
        raise faults[0]
    choices = [target.function.name for target in known if target.function] + [target.script for target in scripts]
    raise UsageError(f"the skill {skill.name} has no function or script {name}", remedy=suggest(name, choices))


def _names(target: Target) -> tuple[str, ...]:
    file = os.path.basename(target.script)
    stem = os.path.splitext(file)[0]
    if not target.function:
        return file, stem
    return target.function.name, *(
        prefix + target.function.name for prefix in (f"{target.script}:", f"{file}:", f"{stem}:", f"{stem}.")
    )

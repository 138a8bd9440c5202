"""Checking skills strictly against the Agent Skills specification, and fixing what has only one possible fix."""

import os
import re
import unicodedata
from collections.abc import Iterator
from typing import Any

import strictyaml
import yaml

from pipebee.core.errors import UsageError
from pipebee.core.files import read_text, write_atomically
from pipebee.skills import frontmatter
from pipebee.skills.catalog import Catalog, Skill, manifest_in
from pipebee.skills.imports import undeclared

Finding = dict[str, Any]

_FIELDS = ("name", "description", "license", "allowed-tools", "metadata", "compatibility")
_LONGEST = {"description": 1024, "compatibility": 500}
NAME_RULE = "up to 64 lowercase letters, digits and single hyphens between them"
_FIRST_SCRIPT = '''\
def greet(name: str = "world") -> str:
    """Greet somebody."""
    return f"Hello, {name}!"
'''


def finding(skill: str | None, file: str, line: int, text: str, fix: str) -> Finding:
    return {"skill": skill, "file": file, "line": line, "text": text, "fix": fix}


def is_valid_name(name: str) -> bool:
    name = unicodedata.normalize("NFKC", name)
    return len(name) <= 64 and name == name.lower() and all(part.isalnum() for part in name.split("-"))


def check_skills(catalog: Catalog, fix: bool) -> Iterator[Finding]:
    """Every finding. With `fix`, those that were fixed have `fixed` set."""
    folders = sorted(catalog.folders())
    for entry in os.scandir(catalog.root) if folders != [catalog.root] else ():
        if entry.path not in folders and os.path.isdir(os.path.join(entry.path, "scripts")):
            yield finding(
                entry.name, entry.path, 0, "it has scripts but no SKILL.md", "add one; `skill new` shows the form"
            )
    if not folders and not os.path.exists(os.path.join(catalog.root, "SCHEDULER.toml")):
        yield finding(None, catalog.root, 0, "it holds no skills", "check the path; a skill is a folder with SKILL.md")
    for folder in folders:
        skill, path = Skill(folder, catalog.working_dir, lambda line: None), manifest_in(folder) or ""
        before = after = list(_manifest_faults(path, skill.name))
        if fix and before and skill.folder.holds(path):
            _fix_manifest(path, skill.name)
            after = list(_manifest_faults(path, skill.name))
        remaining = {text for _, text, _ in after}
        yield from (
            {**finding(skill.name, path, *fault), "fixed": True} for fault in before if fault[1] not in remaining
        )
        yield from (finding(skill.name, path, *fault) for fault in after)
        yield from _script_findings(skill)


def _manifest_faults(path: str, folder_name: str) -> Iterator[tuple[int, str, str]]:
    try:
        with open(path, encoding="utf-8") as file:
            text = file.read()
    except (UnicodeDecodeError, OSError):
        yield 1, "it cannot be read as UTF-8", "save it as UTF-8"
        return
    if not text.startswith("---") or text.count("---") < 2:
        cause = (
            "a byte-order mark comes before the frontmatter"
            if text[:1] == "\ufeff"
            else "it does not start with frontmatter"
        )
        yield 1, cause, "begin with ---, the name and the description, and another ---"
        return
    block = text.split("---")[1]  # as the reference reader does, even within a value
    try:
        fields = strictyaml.load(block).data
    except (strictyaml.YAMLError, RecursionError, AttributeError) as error:
        line = getattr(getattr(error, "problem_mark", None), "line", 0) + 1
        yield line, "the frontmatter is not strict YAML", "quote values that hold ': ', and write lists one item a line"
        return
    if not isinstance(fields, dict):
        yield 2, "the frontmatter is not a mapping", "write it as lines of key: value"
        return
    for key, fault, remedy in _field_faults(fields, folder_name):
        found = re.search(rf"^{re.escape(key)} *:", block, re.MULTILINE)
        yield block.count("\n", 0, found.start()) + 1 if found else 1, fault, remedy


def _field_faults(fields: dict[str, Any], folder_name: str) -> Iterator[tuple[str, str, str]]:
    for key in fields:
        if key not in _FIELDS:
            remedy = "move it under metadata, unless your agent needs it here"
            yield key, f"{key} is not a field of the specification", remedy
    for key in ("name", "description"):
        if not (isinstance(fields.get(key), str) and fields[key].strip()):
            value = folder_name if key == "name" else "what it does and when to use it"
            yield key, f"it has no {key}", f"add {key}: {value}"
    if isinstance(name := fields.get("name"), str) and (name := name.strip()):
        if not is_valid_name(name):
            yield "name", f"the name {name} is not valid", f"use {NAME_RULE}"
        if unicodedata.normalize("NFKC", name) != unicodedata.normalize("NFKC", folder_name):
            remedy = f"write name: {folder_name}, or rename the folder"
            yield "name", f"the name {name} is not that of its folder", remedy
    if not isinstance(fields.get("compatibility", ""), str):
        yield "compatibility", "compatibility is not text", "write it as one line"
    for key, longest in _LONGEST.items():
        if isinstance(fields.get(key), str) and len(fields[key]) > longest:
            yield key, f"{key} is over {longest} characters", "shorten it, and move the detail into the body"


def _fix_manifest(path: str, folder_name: str) -> None:
    """Rewrite only the fields that need it. What the skill means does not change."""
    try:
        document = frontmatter.parse(read_text(path))
    except UsageError:
        return
    if not document.entries:
        return

    renames = is_valid_name(folder_name) and document.fields.get("name") != folder_name
    entries = [_as_yaml({"name": folder_name})] if renames else []
    for entry in document.entries:
        key = entry.partition(":")[0].strip()
        comments = "".join(re.findall(r"^#.*\n", entry, re.MULTILINE))
        try:
            strictyaml.load(entry)
        except (strictyaml.YAMLError, AttributeError):
            is_certain = frontmatter.load(entry) or re.match(r"[\w-]+ *: +[^\s|>\[{'\"]", entry)
            if is_certain and key in document.fields:
                entry = _as_yaml({key: document.fields[key]}) + comments
        entries += [comments] if renames and key == "name" else [entry]
    write_atomically(path, f"---\n{''.join(entries)}---\n{document.body}".encode())


def _as_yaml(fields: dict[str, Any]) -> str:
    return yaml.safe_dump(fields, allow_unicode=True, sort_keys=False, width=1_000_000)


def _script_findings(skill: Skill) -> Iterator[Finding]:
    for script in (path for path in skill.folder.files("scripts") if path.endswith(".py")):
        path = os.path.join(skill.path, script)
        try:
            for name, line, package in undeclared(skill, script):
                fix = f'add its package to a block: # /// script, # dependencies = ["{package}"], # ///'
                yield finding(skill.name, path, line, f"{name} is imported but not declared", fix)
        except UsageError as error:
            yield finding(skill.name, path, 0, str(error), "mend the script")


def create(root: str, name: str, description: str) -> str:
    """Make a valid skill with one function, and return its folder."""
    if not is_valid_name(name):
        raise UsageError(f"a skill's name is {NAME_RULE}")
    if not description.strip() or len(description) > _LONGEST["description"] or "---" in description:
        raise UsageError(f"a description is 1 to {_LONGEST['description']} characters, without ---")
    os.makedirs(root, exist_ok=True)
    os.mkdir(folder := os.path.join(root, name))
    os.mkdir(os.path.join(folder, "scripts"))
    fields = _as_yaml({"name": name, "description": description})
    contents = {
        "SKILL.md": f"---\n{fields}---\n\n# {name}\n\n`greet(name)` returns a greeting.\n",
        "scripts/main.py": _FIRST_SCRIPT,
    }
    for path, text in contents.items():
        with open(os.path.join(folder, path), "w", encoding="utf-8") as file:
            file.write(text)
    return folder

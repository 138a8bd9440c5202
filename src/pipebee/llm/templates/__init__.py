"""Saved prompts: the user's own, then those in this folder."""

import glob
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pipebee.core.config import Config
from pipebee.core.errors import UsageError, check_keys, suggest
from pipebee.core.files import parse_toml, read_text
from pipebee.core.template import Template
from pipebee.llm.questions import Question, prompt_messages
from pipebee.llm.schema import Schema

_ASSIGNMENT = re.compile(r"([^\W\d][\w-]*)=(.*)", re.DOTALL)


@dataclass(frozen=True)
class Saved:
    """A template. `values` are its defaults, and what the user gave."""

    name: str
    prompt: str
    system: str
    schema: Schema | None
    values: Mapping[str, Any]
    needs_text: bool = False

    @property
    def instruction(self) -> str:
        """All of it as one instruction, for a record operator."""
        return f"{self.system}\n\n{self.prompt}".strip()

    def question(self, defaults: Question, text: str, *, has_attachments: bool = False) -> Question:
        """The question, where `defaults` does not say otherwise. `text` goes where `{text}` is, else last."""
        system, prompt = (Template(part, self.values) for part in (self.system, self.prompt))
        if self.needs_text and not (text.strip() or has_attachments):
            raise UsageError(f"the template {self.name} has no text to work on; pipe it in, or attach a file with -a")
        data = {"text": text} if text.strip() or has_attachments else {}
        if missing := [name for name in system.fields + prompt.fields if name not in data]:
            raise UsageError(f"the template {self.name} needs {missing[0]}=VALUE")
        messages = prompt_messages(prompt.fill(data), "" if "text" in system.fields + prompt.fields else text)
        return replace(
            defaults,
            messages=messages,
            system=defaults.system or system.fill(data),
            schema=defaults.schema or self.schema,
        )


def assignments(words: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """The words that are key=value, and the others."""
    matches = [_ASSIGNMENT.fullmatch(word) for word in words]
    return {m[1]: m[2] for m in matches if m}, [word for word, m in zip(words, matches, strict=True) if not m]


def load(name: str, config: Config, values: Mapping[str, Any]) -> Saved:
    """The template `name`: a TOML file's path, or a file in `templates` beside the configuration, or one of ours."""
    folders = (os.path.dirname(__file__), config.resolve("templates"))
    known = {
        file[:-5]: os.path.join(folder, file) for folder in folders for file in glob.glob("*.toml", root_dir=folder)
    }
    if not (path := name if name.endswith(".toml") else known.get(name)):
        raise UsageError(f"there is no template {name} in {folders[1]}; {suggest(name, known)}")
    table = parse_toml(read_text(path), path)
    check_keys(table, ("prompt", "system", "schema", "defaults", "needs_text"), path)
    prompt, system, defaults = table.get("prompt"), table.get("system", ""), table.get("defaults", {})
    if not (isinstance(prompt, str) and isinstance(system, str) and isinstance(defaults, dict)):
        raise UsageError(f"{path}: a template has a string prompt, and may have a string system and a table defaults")
    if not isinstance(needs_text := table.get("needs_text", False), bool):
        raise UsageError(f"{path}: needs_text is true or false")
    if values:
        check_keys(dict(values), Template(system + prompt).names, f"the template {name}")
    schema = Schema.parse(table["schema"], files=False) if "schema" in table else None
    return Saved(name, prompt, system, schema, {**defaults, **values}, needs_text)

"""The ${...} variables of a server's entry, and its file of environment variables."""

import io
import os
import re
from typing import Any

from pipebee.core import jsonio, terminal
from pipebee.core.errors import UsageError
from pipebee.core.files import read_text
from pipebee.tools.mcp.server_files import Entry, workspace_of

_VARIABLE = re.compile(r"\$\{(?:([a-zA-Z]+):(?=[A-Za-z_]))?(\w+|/|(?<=:)[\w.-]+)(?::-([^}]*))?\}")


class Variables:
    """Expands the values of the entry `name`. A variable that has no value is an error, never text."""

    def __init__(self, name: str, entry: Entry) -> None:
        self._name, self._entry = name, entry
        self._answers: dict[str, str] = {}
        self.workspace = workspace_of(entry.path)
        self._editor = {
            **dict.fromkeys(("workspaceFolder", "workspaceRoot", "CLAUDE_PROJECT_DIR"), self.workspace),
            **dict.fromkeys(("pathSeparator", "/"), os.sep),
            "workspaceFolderBasename": os.path.basename(self.workspace),
            "userHome": os.path.expanduser("~"),
            "cwd": os.getcwd(),
        }

    def expand(self, value: Any) -> str:
        return _VARIABLE.sub(self._value, jsonio.as_text(value))

    def env_file(self, name: Any) -> dict[str, str]:
        """A relative path is looked for beside the servers file, and then in its project."""
        from dotenv import dotenv_values

        path = os.path.expanduser(self.expand(name))
        places = [os.path.join(folder, path) for folder in (os.path.dirname(self._entry.path), self.workspace)]
        text = read_text(next(filter(os.path.exists, places), places[0]))
        values = dotenv_values(stream=io.StringIO(text), interpolate=False)
        return {key: value for key, value in values.items() if value is not None}

    def _value(self, match: re.Match[str]) -> str:
        kind, key, default = match.groups()
        if kind == "input":
            if key not in self._answers:
                self._answers[key] = self._input(key)
            return self._answers[key]
        if kind not in (None, "env"):
            raise self._error(f"uses {match[0]}, which only its editor knows", "write the value, or use ${VARIABLE}")
        found = (None if kind else self._editor.get(key)) or os.environ.get(key)
        if found is None and default is None:
            raise self._error(f"needs the variable {key}", "")
        return found or default or ""

    def _input(self, key: str) -> str:
        declared, variable = self._entry.inputs.get(key, {}), "MCP_INPUT_" + re.sub(r"\W", "_", key).upper()
        answer = os.environ.get(variable)
        if not answer and terminal.is_attended():
            question = f"{self._name}: {declared.get('description') or key}: "
            answer = terminal.ask(question, secret=bool(declared.get("password")))
        if not answer and "default" not in declared:
            raise self._error(f"needs the input {key}", f"set {variable}")
        return answer or jsonio.as_text(declared["default"])

    def _error(self, cause: str, remedy: str) -> UsageError:
        return UsageError(f"{self._name} {cause}", place=self._entry.path, remedy=remedy)

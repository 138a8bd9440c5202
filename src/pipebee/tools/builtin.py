"""The built-in tools. Each is off until it is named."""

import dataclasses
import os
import sys
import tempfile
from collections.abc import Collection

from pipebee.core import limits
from pipebee.core.errors import RecordError
from pipebee.core.process import plain_environment, run_bounded
from pipebee.tools.functions import function_tool
from pipebee.tools.shell import outcome
from pipebee.tools.tool import Tool, ToolResult

NAMES = ("web_search", "fetch_url", "read_file", "run_code")


def builtin_tool(name: str, allowed_hosts: Collection[str]) -> Tool:
    if name == "run_code":
        return function_tool(run_code)
    if name == "read_file":
        function = Folder(os.getcwd()).read_file
    else:
        from pipebee.tools.web import Web

        function = getattr(Web(allowed_hosts), name)
    return dataclasses.replace(function_tool(function), read_only=True)


class Folder:
    """A folder that no name, `..` or link leads out of."""

    def __init__(self, root: str) -> None:
        self._root = os.path.realpath(root)

    def resolve(self, path: str) -> str:
        full = os.path.realpath(os.path.join(self._root, path))
        if os.path.commonpath([self._root, full]) != self._root:
            raise RecordError(f"{path} is outside the working folder")
        return full

    def read_file(self, path: str) -> str:
        """Read a text file in the working folder, or list a folder there (. is the working folder)."""
        full = self.resolve(path)
        if os.path.isdir(full):
            return "\n".join(sorted(entry.name + "/" * entry.is_dir() for entry in os.scandir(full)))
        if not os.path.isfile(full):
            raise RecordError(f"there is no file {path}")
        try:
            with open(full, encoding="utf-8-sig") as file:
                text = file.read(limits.TOOL_OUTPUT_BYTES)
                return text + ("\n\n[The rest was not read.]" if file.read(1) else "")
        except UnicodeDecodeError:
            raise RecordError(f"{path} is not UTF-8 text") from None


def run_code(code: str) -> ToolResult:
    """Run a Python program for up to 10 seconds, in an empty folder. Gives what it prints."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        env = {name: value for name, value in plain_environment().items() if not name.startswith("XDG_")}
        argv = [sys.executable, "-I", "-u", "-X", "utf8", "-"]
        return outcome(run_bounded(argv, limits.RUN_CODE_SECONDS, text=code, env={**env, "HOME": folder}, cwd=folder))

"""The built-in tools. Each is off until it is named."""

import dataclasses
import os
import sys
import tempfile
from collections.abc import Collection

from pipebee.core import limits
from pipebee.core.process import minimal_environment, run_bounded
from pipebee.tools.folder import Folder
from pipebee.tools.functions import function_tool
from pipebee.tools.tool import Tool, ToolResult, outcome

NAMES = ("web_search", "fetch_url", "read_file", "run_code")


def builtin_tool(name: str, allowed_hosts: Collection[str]) -> Tool:
    if name == "run_code":
        return function_tool(run_code)
    if name == "read_file":
        function = Folder(os.getcwd(), "the working folder").read_file
    else:
        from pipebee.tools.web import Web, check_html_libraries

        check_html_libraries()  # now, since the error of a call would reach only the model
        function = getattr(Web(allowed_hosts), name)
    return dataclasses.replace(function_tool(function), read_only=True)


def run_code(code: str) -> ToolResult:
    """Run a Python program for up to 10 seconds, in an empty folder. Gives what it prints."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        env = {name: value for name, value in minimal_environment().items() if not name.startswith("XDG_")}
        argv = [sys.executable, "-I", "-u", "-X", "utf8", "-"]
        return outcome(run_bounded(argv, limits.RUN_CODE_SECONDS, text=code, env={**env, "HOME": folder}, cwd=folder))

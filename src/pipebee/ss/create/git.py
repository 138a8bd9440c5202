"""A way to run git in a folder that may be untrusted."""

from pipebee.core import limits
from pipebee.core.process import Finished, run_bounded

_RUN_NOTHING = ("-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null")


def git(folder: str, *arguments: str) -> Finished:
    """No hook runs, and a path is never a pattern."""
    argv = ["git", *_RUN_NOTHING, "--literal-pathspecs", *arguments]
    return run_bounded(argv, limits.SS_GIT_SECONDS, cwd=folder, most_bytes=limits.RECORD_BYTES)

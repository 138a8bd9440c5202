"""Processes that a user's code starts inside one of our commands, and leaves running."""

import contextlib
import functools
import os

import psutil


@functools.cache
def inherited() -> list[psutil.Process]:
    """Our children before any such code ran, like the `tee` of `> >(tee log)`. Call it once at that time."""
    return psutil.Process().children()


def stop() -> None:
    """Terminate such processes, except those that have started their own session, as a daemon does."""
    for child in psutil.Process().children():
        with contextlib.suppress(psutil.Error, OSError):
            if child not in inherited() and os.getsid(child.pid) == os.getsid(0):
                for stray in (child, *child.children(recursive=True)):
                    stray.terminate()

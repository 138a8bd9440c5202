"""A machine's hooks: they decide where it stops, and hold its thread there."""

import math
import threading
from collections.abc import Callable
from typing import Any

from pipebee.core.errors import PipebeeError, UsageError
from pipebee.ss.debug.breakpoints import Breakpoints
from pipebee.ss.debug.variables import View
from pipebee.ss.vm.machine import Machine

_FREE = ("", -1.0)


class Stepper:
    """The hooks are called by the machine's thread, and the rest by the editor's. `announce` tells of a stop."""

    def __init__(self, breakpoints: Breakpoints, announce: Callable[..., None]) -> None:
        self.stops_on_error = True
        self.error: PipebeeError | None = None
        self._breakpoints, self._announce = breakpoints, announce
        self._goal: tuple[str, float] = _FREE  # why to stop at the next statement that is no deeper than this
        self._view: View | None = None
        self._is_released = False
        self._changed = threading.Condition()

    def on_statement(self, machine: Machine) -> None:
        if self._is_released:
            return
        reason, depth = self._goal
        if machine.line in self._breakpoints.by_line and (ids := self._breakpoints.reached(machine)):
            self._hold(machine, reason="breakpoint", hitBreakpointIds=ids)
        elif reason and machine.depth <= depth:
            self._hold(machine, reason=reason)

    def on_error(self, machine: Machine, error: PipebeeError) -> None:
        if self.stops_on_error:
            self.error = error
            self._hold(machine, reason="exception", description="Stopped on an error", text=str(error))

    def _hold(self, machine: Machine, **why: Any) -> None:
        with self._changed:
            if not self._is_released:
                self._view = View(machine)
                self._announce(**why)
                self._changed.wait_for(lambda: self._view is None)

    @property
    def view(self) -> View:
        if (view := self._view) is None:
            raise UsageError("the script is not stopped")
        return view

    def pause(self, reason: str = "pause") -> None:
        self._goal = reason, math.inf

    def resume(self, deeper: float | None) -> None:
        """Go on: freely, or to the next statement that is at most so many calls `deeper`."""
        with self._changed:
            self._goal = _FREE if deeper is None else ("step", len(self.view.frames) - 1 + deeper)
            self._view = None
            self._changed.notify()

    def release(self) -> None:
        """Go on, and never stop again."""
        with self._changed:
            self._is_released, self._view = True, None
            self._changed.notify()

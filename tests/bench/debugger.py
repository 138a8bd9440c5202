"""ss-debug beside ss-vm: what it costs to run a script under an editor."""

import statistics
import time
from pathlib import Path

from bench.harness import row, table
from support.dap import adapter

_ADDS = "$t = 0\n$l = {}\nfor each $a in $l:\n    for each $b in $l:\n        $t = %add $t 1\n    end\nend\n"


def debugger(bench, path):
    table("The debugger, from its start to the end of a script (median of 5)", "Work", "Time", "Times `ss-vm`")
    bench.write("hi.ss", '$x = "hi"\n')
    bench.write("adds.ss", _ADDS.format(list(range(300))))
    for name, script, points, steps in (
        ("one statement", "hi.ss", [], 0),
        ("90,000 `%add`s", "adds.ss", [], 0),
        ("with a false condition on each", "adds.ss", [{"line": 5, "condition": "$t < 0"}], 0),
        ("with 1,000 steps, each with its stack and registers", "adds.ss", [], 1000),
    ):
        plain = bench.time(f"ss-vm -p {script}", 5)
        seconds = statistics.median(_session(Path(bench.folder, script), points, steps) for _ in range(5))
        row(name, f"{seconds:.2f} s", f"{seconds / plain.seconds:.1f}x")


def _session(script, points, steps):
    started = time.perf_counter()
    with adapter() as editor:
        editor.ask("launch", program=str(script), stopOnEntry=bool(steps))
        assert all(each["verified"] for each in editor.break_at(*points, path=script))
        editor.ask("configurationDone")
        for left in reversed(range(steps)):
            editor.stop()
            editor.inside(editor.scope())
            editor.ask("next" if left else "continue")
        assert editor.stop() == ("exited", 0)
        return time.perf_counter() - started


SUITES = {"debugger": debugger}

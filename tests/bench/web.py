"""ss-create beside one call of ai, and a run through ss-web beside one through ss-vm."""

import statistics
import time

from bench.harness import row, table
from support.plausible import SCRIPT, plausible
from support.ss_web import ss_web

_BLOCK = '$a{0} = "text $prompt"\nif $a{0} == "x":\n    $b = infer "Why $a{0}?"\nend\n'


def _median_seconds(request, times=21):
    taken = []
    for _ in range(times):
        started = time.perf_counter()
        request().raise_for_status()
        taken.append(time.perf_counter() - started)
    return statistics.median(taken)


def web(bench, path):
    table("Writing and serving scripts (instant provider; medians)", "Work", "Time", "As a share of `ai`'s")
    bench.provider.script, bench.provider.seconds = plausible, lambda output_tokens: 0
    bench.write("ask.ss", SCRIPT)
    commands = ["ai -n why", "ss-create answer", "ss-vm -p ask.ss why"]
    runs = bench.in_turn([f"{command} --no-cache" for command in commands], 7)
    assert runs[1].out.read_text() == SCRIPT
    times = {f"`{command}`": run.seconds for command, run in zip(commands, runs, strict=True)}
    long = "".join(map(_BLOCK.format, range(250)))
    with ss_web("--no-cache", env=bench.env, cwd=bench.folder) as server:
        times["that run, by `POST /run`"] = _median_seconds(lambda: server.run(agent="ask.ss", arguments=["why"]))
        times["checking 1,000 lines in the editor"] = _median_seconds(
            lambda: server.post("/check", json={"text": long})
        )
    for name, seconds in times.items():
        row(name, f"{seconds * 1000:,.0f} ms", f"{seconds / runs[0].seconds:.2f}x")


SUITES = {"web": web}

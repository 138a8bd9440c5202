"""skill and sched-tick beside structured-skills."""

from bench.harness import duration, row, table
from support.shell import BIN, jsonl
from support.skills import make_skill, write

_SCRIPT = "def count(text: str) -> int:\n    return len(text.split())\n"


def _fill(root, count):
    tasks = ""
    for n in range(count):
        make_skill(
            f"skill-{n}", {"main.py": _SCRIPT}, root, f"Does job {n}. " + "Use it when that job is asked for. " * 8
        )
        timing = 'interval = "6h"' if n % 2 else f'schedule = "monday {n % 24}:{n % 59:02}"'
        tasks += f'[t{n}]\n{timing}\ntask = {{skill_name = "skill-{n}", function = "count", args = {{text = "a"}}}}\n'
    write(root / "SCHEDULER.toml", tasks)


def skills(bench, path):
    table("Skills and schedules (median of 7)", "Skills and tasks", "Work", "Time", "The peer's listing takes")
    bench.write("calls.jsonl", jsonl({"text": f"some words {n}"} for n in range(1000)))
    for count in (17, 1000):
        _fill(root := bench.folder / f"skills{count}", count)
        tick = f"sched-tick {root} --now 2027-01-05T12:00"
        first = bench.time(tick)
        work = {
            "`structured_skills cli list_skills`": f"structured_skills cli list_skills {root}",
            "`skill list`": f"{BIN}/skill list {root}",
            "an idle `sched-tick`": tick,
            "1,000 calls of `skill run --each`": f"{BIN}/skill run {root} skill-1 count --each < calls.jsonl",
        }
        runs = bench.in_turn(work.values(), 7)
        assert [run.lines for run in (first, *runs[1:])] == [count, count, 0, 1000]
        for name, run in zip(work, runs, strict=True):
            row(f"{count:,}", name, duration(run), f"{runs[0].seconds / run.seconds:.1f}x")
        row(f"{count:,}", "a `sched-tick` that runs every task (once)", duration(first), "")


SUITES = {"skills": skills}

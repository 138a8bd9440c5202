"""What attaching a file costs: to one question, and to many records."""

import os

from bench.harness import duration, row, table
from support.provider import each
from support.wired import PDF, PNG


def attachments(bench, path):
    bench.provider.script = each(lambda item: True)
    for number in range(200):
        (bench.folder / f"{number}.png").write_bytes(PNG + os.urandom(200_000))
    (bench.folder / "a.pdf").write_bytes(PDF)
    table("Attachments (median of 5)", "Command", "Time", "As a share of the first")
    scripts = [f"ai -n --no-cache {flag}hi" for flag in ("", "-a 0.png ", "-a a.pdf ")]
    scripts += [f"ai-filter {flag}-a text bee <(ls *.png)" for flag in ("--no-cache ", "")]
    runs = bench.in_turn(scripts, 5)
    assert [run.requests for run in runs] == [1, 1, 1, 200, 0]
    for script, run in zip(scripts, runs, strict=True):
        row(f"`{script}`", duration(run), f"{run.seconds / runs[0].seconds:.2f}x")


SUITES = {"attachments": attachments}

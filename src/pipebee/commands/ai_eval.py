"""ai-eval: score commands on labelled records."""

import itertools
import os
from typing import Any

import click

from pipebee.commands import flags
from pipebee.commands.base import Command, command
from pipebee.commands.run import Run
from pipebee.service.base import Range
from pipebee.service.evaluation import EvalOptions
from pipebee.service.options import ModelOptions, StreamOptions


class _WithCommands(Command):
    """Each `--` starts a command."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        own = list(itertools.takewhile("--".__ne__, args))
        rest = super().parse_args(ctx, list(own))
        groups = itertools.groupby(args[len(own) :], "--".__eq__)
        ctx.params["commands"] = [list(words) for is_mark, words in groups if not is_mark]
        return rest


@command(
    examples=[
        "ai-eval --gold team labelled.jsonl -- ai-classify --into cards,fees",
        'ai-eval --gold team=cards labelled.jsonl -- ai-filter "about cards" -- ai-filter "mentions a card"',
    ],
    cls=_WithCommands,
)
@flags.named(EvalOptions, "gold")
@click.option("--misses", type=click.Path(readable=False), metavar="FILE", help="Save the wrongly answered records.")
@click.option("--min", "least", type=flags.Number(Range(0, 1)), metavar="SHARE", help="Exit 1 below this accuracy.")
@flags.files
@flags.named(StreamOptions, "split encoding sheet records sample seed")
@flags.named(ModelOptions, "max_cost config")
def main(run: Run, scoring: EvalOptions, commands: list[list[str]], misses: str | None, least: float | None) -> int:
    """Run each COMMAND, given after --, on the records without their gold field, and write its score. Buffers.

    Records come from FILES, else from standard input.
    """
    from pipebee.core import jsonio
    from pipebee.core.errors import EXIT_NO, UsageError
    from pipebee.core.files import write_atomically
    from pipebee.core.records import Record, gather

    if misses and os.path.exists(misses) and any(os.path.samefile(misses, name) for name in run.files if name != "-"):
        raise UsageError("--misses would replace the input", place=misses, remedy="name another file")
    records: list[Record] = []
    run.write(gather(run.read(), records))
    with run.client:
        scores = scoring.apply(records, commands, run.client)
    if misses:
        write_atomically(misses, b"".join(jsonio.dumps(row) + b"\n" for score in scores for row in score.misses))
    for line in (line for score in scores for line in _table(score.report)) if os.isatty(2) else ():
        run.say(line)
    status = run.show(score.report for score in scores)
    return status or (EXIT_NO if any(score.report["accuracy"] < (least or 0) for score in scores) else 0)


def _table(report: dict[str, Any]) -> list[str]:
    low, high = report["interval"]
    verdict = {True: "; differs from the first", False: "; within chance of the first", None: ""}[report.get("differs")]
    lines = [f"{report['command']}: {report['accuracy']:.1%} right ({low:.1%} to {high:.1%}){verdict}"]
    lines += [
        "precision {precision:.2f}, recall {recall:.2f}, F1 {f1:.2f}: {0} ({count})".format(answer, **each)
        for answer, each in itertools.islice(report["answers"].items(), 20)
    ]
    return lines + [f"{each['gold']} taken for {each['answer']}: {each['count']}" for each in report["confusions"]]

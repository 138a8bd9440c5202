"""`ai-eval`: its options, and running the commands that it scores."""

import os
import shlex
import time
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, Any

from pipebee.service.base import Flag, Names, Options, listed

if TYPE_CHECKING:
    from pipebee.core.records import Record
    from pipebee.llm.client import Client
    from pipebee.ops.evaluate import Output, Row, Score

Candidate = Sequence[str] | Callable[[list[dict[str, Any]]], Iterable[dict[str, Any]]]
"""A command's words, or a function from records to records."""

_GOLD = "The field with the right answer, or FIELD=VALUE for the records that a filter should keep. Repeatable."
_MOST_OUTPUT_BYTES = 1 << 30


class EvalOptions(Options):
    """The options of `ai-eval`."""

    gold: Annotated[Names, Flag("--gold FIELD", _GOLD)] = ()

    def apply(self, records: "Sequence[Record]", candidates: Sequence[Candidate], client: "Client") -> "list[Score]":
        from pipebee.core.errors import UsageError
        from pipebee.ops.evaluate import Gold, evaluate

        if not (self.gold and candidates):
            raise UsageError(
                "name the field with the right answers, and a command", remedy="see the examples in --help"
            )
        commands = [(_name(each), lambda rows, each=each: _measured(each, rows, client)) for each in candidates]
        return evaluate(records, list(map(Gold.parse, listed(self.gold))), commands)


def _name(candidate: Candidate) -> str:
    return getattr(candidate, "__name__", repr(candidate)) if callable(candidate) else shlex.join(candidate)


def _measured(candidate: Candidate, rows: "list[Row]", client: "Client") -> "Output":
    """All the commands spend from the client's budget, and each is counted apart."""
    from pipebee.llm.spending import budget
    from pipebee.ops.evaluate import Output

    counter, started = budget.Budget.counter("one command"), time.monotonic()
    with budget.scope((*client.own_budgets, counter)):
        if callable(candidate):
            written, has_failures = list(candidate([dict(row) for row in rows])), False
        else:
            written, has_failures = _run(candidate, rows, client.settings.report)
    return Output(written, has_failures, client.ledger.spent(counter), time.monotonic() - started)


def _run(argv: Sequence[str], rows: "list[Row]", report: Callable[[str], None]) -> "tuple[list[Row], bool]":
    from pipebee.core import jsonio
    from pipebee.core.errors import BudgetError, RecordError, UsageError
    from pipebee.core.process import run_bounded, suite_folder

    env = {**os.environ, "PATH": os.pathsep.join([suite_folder(), os.environ.get("PATH", "")])}
    text = "".join(f"{jsonio.dumps(row).decode()}\n" for row in rows)
    done = run_bounded(argv, float("inf"), text=text, env=env, most_bytes=_MOST_OUTPUT_BYTES)
    for line in done.err.splitlines():
        report(line)
    if done.cut_short or done.status not in (0, RecordError.exit_status):
        kind = BudgetError if done.status == BudgetError.exit_status else UsageError
        raise kind(done.cut_short or f"it ended with status {done.status}", place=shlex.join(argv))
    try:
        written = [dict(jsonio.loads(line.encode())) for line in done.out.split("\n") if line]
    except (ValueError, TypeError):
        raise UsageError("it does not write records", place=shlex.join(argv), remedy="leave out -r and --csv") from None
    return written, done.status != 0

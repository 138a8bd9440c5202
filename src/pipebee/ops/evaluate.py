"""Scores commands on labelled records, without showing them the labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pipebee.core.errors import UsageError, suggest
from pipebee.core.records import Record
from pipebee.ops import scoring
from pipebee.ops.scoring import MISSING, Comparison, comparable

Row = dict[str, Any]

_NUMBER = "_eval_number"
_KEPT = {"true": True, "1": True, "false": False, "0": False}


@dataclass(frozen=True)
class Output:
    """What a command wrote for the records that it was given, how many it failed on, and what that took."""

    rows: list[Row]
    has_failures: bool
    usd: float
    seconds: float


@dataclass(frozen=True)
class Gold:
    """The field that holds the right answer. With a `value`, the answer is whether the field has it."""

    field: str
    value: str | None = None

    @staticmethod
    def parse(spec: str) -> "Gold":
        name, has_value, value = spec.partition("=")
        return Gold(name, value if has_value else None)

    def of(self, record: Record) -> Any:
        if self.field not in record.data:
            raise UsageError(f"no field {self.field!r}", place=record.place, remedy=suggest(self.field, record.data))
        given = record.data[self.field]
        return given if self.value is None else comparable(given) == comparable(self.value)


@dataclass(frozen=True)
class Score:
    """One command's `report`, whether it got each record right, and those that it got wrong."""

    report: Row
    is_right: list[bool]
    misses: list[Row]


def evaluate(
    records: Sequence[Record], golds: Sequence[Gold], commands: Sequence[tuple[str, Callable[[list[Row]], Output]]]
) -> list[Score]:
    """A score for each (name, command). Each after the first is also tested against the first."""
    if not records:
        raise UsageError("there are no records to score")
    wanted = [[gold.of(record) for gold in golds] for record in records]
    hidden = {gold.field for gold in golds}
    inputs = [{name: value for name, value in record.data.items() if name not in hidden} for record in records]
    if not any(inputs):
        raise UsageError("the records hold nothing but the right answers")
    # A command may replace `text`, so records are numbered. Without `text` a model would see the number.
    if all("text" in row for row in inputs):
        inputs = [{**row, _NUMBER: number} for number, row in enumerate(inputs)]
    scores: list[Score] = []
    for name, command in commands:
        scores.append(score := _score(name, records, inputs, wanted, golds, command(inputs)))
        if len(scores) > 1:
            chance = scoring.chance_of_difference(scores[0].is_right, score.is_right)
            score.report.update(p_value=round(chance, 4), differs=chance < scoring.SIGNIFICANT)
    return scores


def _score(
    name: str,
    records: Sequence[Record],
    inputs: list[Row],
    wanted: list[list[Any]],
    golds: Sequence[Gold],
    output: Output,
) -> Score:
    written = _aligned(inputs, output.rows, name)
    if all(row is None or row == given for row, given in zip(written, inputs, strict=True)):
        wanted, answers = _as_filter(name, wanted, output), [[row is not None] for row in written]
    else:
        answers = [_answers(name, given, row, golds) for given, row in zip(inputs, written, strict=True)]
    prefixes = [f"{gold.field}=" if len(golds) > 1 else "" for gold in golds]
    compared = [
        [
            Comparison(prefix + comparable(a), prefix + comparable(b))
            for prefix, a, b in zip(prefixes, *pair, strict=True)
        ]
        for pair in zip(wanted, answers, strict=True)
    ]
    is_right = [all(each.is_right for each in row) for row in compared]
    flat = [each for row in compared for each in row]
    report = {
        "command": name,
        "records": len(records),
        "accuracy": round(sum(is_right) / len(records), 4),
        "interval": scoring.interval(sum(is_right), len(records)),
        "answers": scoring.by_answer(flat),
        "confusions": scoring.confusions(flat),
        "failed": sum(row[0] is MISSING for row in answers),
        "usd_per_1000": round(1000 * output.usd / len(records), 6),
        "seconds": round(output.seconds, 2),
    }
    misses = [
        {**record.data, "eval": {"command": name, "answer": [None if a is MISSING else a for a in row]}}
        for record, row, right in zip(records, answers, is_right, strict=True)
        if not right
    ]
    return Score(report, is_right, misses)


def _aligned(inputs: list[Row], rows: list[Row], name: str) -> list[Row | None]:
    """What was written for each input, if anything. Commands keep the order and the fields of their input."""
    written: list[Row | None] = []
    rest = iter(rows)
    row = next(rest, None)
    for given in inputs:
        same = {_NUMBER: given[_NUMBER]} if _NUMBER in given else given
        is_for_this = row is not None and all(row.get(field) == value for field, value in same.items())
        written.append(row if is_for_this else None)
        row = next(rest, None) if is_for_this else row
    if row is not None:
        raise UsageError(
            "its output does not follow its input", place=name, remedy="it must write at most one record for each"
        )
    return written


def _as_filter(name: str, wanted: list[list[Any]], output: Output) -> list[list[Any]]:
    if output.has_failures:
        raise UsageError("it failed on some records, which cannot be told from those that it dropped", place=name)
    if any(len(row) > 1 or comparable(row[0]) not in _KEPT for row in wanted):
        remedy = "give one field of true and false, or name the value to keep, as in --gold label=spam"
        raise UsageError("it only keeps or drops records", place=name, remedy=remedy)
    return [[_KEPT[comparable(row[0])]] for row in wanted]


def _answers(name: str, given: Row, row: Row | None, golds: Sequence[Gold]) -> list[Any]:
    """The value for each gold field: the field of that name, or else the only one that the command wrote."""
    if row is None:
        return [MISSING] * len(golds)
    added = [field for field in row if field not in given] or ["text"]
    added = [field for field in added if field != "text"] or added
    answers = []
    for gold in golds:
        if gold.field not in row and (len(golds) > 1 or len(added) > 1):
            raise UsageError(
                f"it writes {', '.join(added)}, and not {gold.field}", place=name, remedy="name them alike"
            )
        answer = row.get(gold.field if gold.field in row else added[0])
        is_truth = gold.value is None or isinstance(answer, bool)
        answers.append(answer if is_truth else comparable(answer) == comparable(gold.value))
    return answers

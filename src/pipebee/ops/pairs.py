"""What dedupe and join share: records in blocks with their vectors, and a judge of nominated pairs."""

import itertools
import time
from collections.abc import Iterator, Sequence
from typing import Any

from pipebee.core import jsonio
from pipebee.core.errors import PipebeeError, RecordError, UsageError
from pipebee.core.records import Failure
from pipebee.llm.client import Client
from pipebee.ops.choices import BLANK_TEXTS, Choices
from pipebee.ops.engine import UNANSWERED, Answered, Given, Outcomes
from pipebee.ops.judging import YES_NO, yes_or_no
from pipebee.ops.packed import engine_for
from pipebee.ops.task import Prompt, Task

_MOST_CORRECTION = 2.0
_FAIR_LOG_ODDS = 2.0  # two different blanks are truly no match, and a wrong match can drop a record
_BLOCK_RECORDS = 1024
_BLOCK_SECONDS = 5.0


def in_blocks(outcomes: Outcomes, limit: int | None) -> Iterator[list[Answered | Failure]]:
    """Enough records to keep all workers busy, or those that came before a pause.

    With a `limit` on the results, blocks start at that size and double.
    """
    size = min(limit or _BLOCK_RECORDS, _BLOCK_RECORDS)
    block: list[Answered | Failure] = []
    started = 0.0
    try:
        for batch in outcomes:
            started = started if block else time.monotonic()
            block += batch
            while len(block) >= size:
                yield block[:size]
                del block[:size]
                started, size = time.monotonic(), min(2 * size, _BLOCK_RECORDS)
            if not batch or time.monotonic() - started > _BLOCK_SECONDS:
                yield block
                block = []
    except PipebeeError:
        yield block  # the input broke off: what was read is still answered
        raise
    yield block


def pair_task(question: str, guidance: str, pack_question: str, true_means: str) -> Task:
    """The task of judging pairs. `question` asks about the texts A and B, and `guidance` adds to it."""
    system = f"You are given two texts, A and B. Answer this question about them with Yes or No: {question} {guidance}"
    prompt = Prompt(system.strip(), after=f"\n\n{question}", render=_render_pair)
    blanks = [{"a": a, "b": b} for a, b in itertools.pairwise(BLANK_TEXTS)]
    choices = Choices(YES_NO, blanks, _MOST_CORRECTION, fair_log_odds=_FAIR_LOG_ODDS, variants=_variants)
    return yes_or_no(prompt, pack_question, true_means, choices)


def _variants(pair: dict[str, Any]) -> list[dict[str, Any]]:
    """A pair that is likely to match, and one that is not."""
    return [{**pair, "b": pair["a"]}, {**pair, "b": BLANK_TEXTS[-1]}]


def _render_pair(pair: dict[str, Any]) -> str:
    return f"A: {jsonio.as_text(pair['a'])}\nB: {jsonio.as_text(pair['b'])}"


class PairJudge:
    """Asks whether pairs of items belong together. `tiny` can only say whether their cosine reaches a threshold."""

    def __init__(
        self,
        client: Client,
        task: Task,
        pack: int | None,
        threshold: float | None,
        tiny_threshold: float,
    ) -> None:
        by_similarity = client.model().judges_by_similarity
        if threshold is not None and not by_similarity:
            raise UsageError("--threshold is for -m tiny, which judges by similarity")
        self._least_cosine = (tiny_threshold if threshold is None else threshold) if by_similarity else None
        self._engine = engine_for(client, task, pack, placeholder=lambda pair: False)

    def __call__(self, pairs: Sequence[tuple[Any, Any, float]]) -> list[Any]:
        """For each (a, b, cosine): True, False, a RecordError, or None if the run was stopped first."""
        answers = self._engine.answers([self._item({"a": a, "b": b}, cosine) for a, b, cosine in pairs], partial=True)
        return [None if answer is UNANSWERED else answer for answer in answers]

    def is_refused(self, item: Any) -> bool:
        """Whether every pair that holds this item fails, whatever its other half is."""
        [verdict] = self([(item, BLANK_TEXTS[0], 0.0)])
        return isinstance(verdict, RecordError) and not isinstance(self([(*BLANK_TEXTS[:2], 0.0)])[0], RecordError)

    def _item(self, pair: dict[str, Any], cosine: float) -> Any:
        if self._least_cosine is None:
            return pair
        return self._engine.mocked(pair) or Given(cosine >= self._least_cosine)

    @property
    def stopped_by(self) -> PipebeeError | None:
        """What ended the run, for the caller to raise when it has written what was settled."""
        return self._engine.stopped_by

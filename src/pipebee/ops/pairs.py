"""What dedupe and join share: records in blocks with their vectors, and a judge of nominated pairs."""

import dataclasses
import itertools
import time
from collections.abc import Iterator, Sequence
from typing import Any

from pipebee.core import jsonio
from pipebee.core.errors import PipebeeError, UsageError
from pipebee.core.records import Failure
from pipebee.llm.client import Client
from pipebee.ops.choices import BLANK_TEXTS
from pipebee.ops.engine import Answered, Engine, Given, Outcomes, mocking
from pipebee.ops.judging import yes_no_choices, yes_or_no
from pipebee.ops.packed import PackedSolver
from pipebee.ops.task import Prompt, Task

_BLOCK_RECORDS = 1024
_BLOCK_SECONDS = 5.0


def in_blocks(outcomes: Outcomes) -> Iterator[list[Answered | Failure]]:
    """Enough records to keep all workers busy, or those that came before a pause."""
    block: list[Answered | Failure] = []
    started = 0.0
    try:
        for batch in outcomes:
            started = started if block else time.monotonic()
            block += batch
            while len(block) >= _BLOCK_RECORDS:
                yield block[:_BLOCK_RECORDS]
                del block[:_BLOCK_RECORDS]
                started = time.monotonic()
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
    choices = dataclasses.replace(
        yes_no_choices(blanks), variants=lambda pair: [{**pair, "b": pair["a"]}, {**pair, "b": BLANK_TEXTS[-1]}]
    )
    return yes_or_no(prompt, pack_question, true_means, choices)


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
        model = client.model()
        self._least_cosine = (tiny_threshold if threshold is None else threshold) if model.provider == "tiny" else None
        if threshold is not None and model.provider != "tiny":
            raise UsageError("--threshold is for -m tiny, which judges by similarity")
        self._or_mock = mocking(client, model, task.check)
        self._engine = Engine(client, PackedSolver(client, model, task, pack))

    def __call__(self, pairs: Sequence[tuple[Any, Any, float]]) -> list[Any]:
        """For each (a, b, cosine): True, False, a RecordError, or None if the run was stopped first."""
        items = [self._or_mock({"a": a, "b": b}) for a, b, _ in pairs]
        if (least := self._least_cosine) is not None:
            items = [
                item if isinstance(item, Given) else Given(pair[2] >= least)
                for item, pair in zip(items, pairs, strict=True)
            ]
        return self._engine.answers(items, lambda item: None if self.stopped_by else False, partial=True)

    @property
    def stopped_by(self) -> PipebeeError | None:
        """What ended the run, for the caller to raise when it has written what was settled."""
        return self._engine.stopped_by

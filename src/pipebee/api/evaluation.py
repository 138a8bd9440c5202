"""Scoring commands and functions on labelled records."""

from typing import Any

from pipebee.api.items import Items, batches_of
from pipebee.core.records import Record
from pipebee.service.base import Names
from pipebee.service.evaluation import Candidate, EvalOptions
from pipebee.service.options import ModelOptions


def ai_eval(items: Items, *candidates: Candidate, gold: Names, max_cost: float | None = None) -> list[dict[str, Any]]:
    """The score of each candidate, with its `misses`. A candidate is a command's words, or a function of records."""
    records = [entry for batch in batches_of(items) for entry in batch if isinstance(entry, Record)]
    with ModelOptions(max_cost=max_cost).client("eval") as client:
        scores = EvalOptions(gold=gold).apply(records, candidates, client)
    return [{**score.report, "misses": score.misses} for score in scores]

"""How `tiny` judges: by the cosine between a record and a topic, with no language model."""

import functools
import os
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pipebee.core import jsonio, limits
from pipebee.llm import catalog
from pipebee.llm.client import Client
from pipebee.llm.models import Model
from pipebee.ops.engine import Slot

if TYPE_CHECKING:
    from pipebee.vectors.minilm import Vectors

THRESHOLD = 0.25
_LEAD_IN = r"(?i)^\s*((it|this|that)\s+)?((is|are|talks?)\s+)?(about|mentions?|discuss(es)?|related to|concerns)\s+"


class SimilaritySolver:
    """Answers with each item's score, so that another threshold costs nothing."""

    pack_records = 32
    pack_bytes = limits.MIB

    def __init__(self, client: Client, model: Model, criterion: str, check: Callable[[Any], Any]) -> None:
        self.model = model
        self.jobs = client.settings.jobs or os.cpu_count() or 1
        self.check = check
        self._client = client
        self._topic = re.sub(_LEAD_IN, "", criterion)
        self.identity = [catalog.EMBEDDER_REPO, self._topic]

    @functools.cached_property
    def _target(self) -> "Vectors":
        return _embed([self._topic])

    def solve(self, slots: list[Slot], save: Callable[[list[Slot], bool], None]) -> None:
        if self._client.settings.dry_run:
            return
        self._client.check()
        scores = _embed([words(slot.item) for slot in slots]) @ self._target[0]
        for slot, score in zip(slots, scores.tolist(), strict=True):
            slot.answer = round(score, 4)
        save(slots, True)


def _embed(texts: list[str]) -> "Vectors":
    from pipebee.vectors.minilm import MiniLM

    return MiniLM.load().embed(texts)


def words(item: Any) -> str:
    """An item for a model that reads prose, not JSON."""
    return "\n".join(map(words, item.values())) if isinstance(item, dict) else jsonio.as_text(item)

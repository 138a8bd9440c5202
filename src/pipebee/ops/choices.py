"""Reads the answer to a closed question from the probabilities of the reply's first token, less the model's bias."""

import contextlib
import dataclasses
import math
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pipebee.core.errors import RecordError
from pipebee.llm.cache import keyer
from pipebee.llm.client import Client
from pipebee.llm.models import Model
from pipebee.llm.types import Message, Reply, Request

BLANK_TEXTS = ("N/A", "[MASK]", "Lorem ipsum")

_CORRECTED_SHARE = 0.6  # blank texts overstate the bias that real ones meet
_CERTAIN_LOG_ODDS = 9.0  # a model that is this sure about blanks knows the answer, and is not merely leaning
_LEAST_MASS = 0.1  # with less on the words, the model was about to say something else
_SENTENCE_OPENERS = frozenset(("a", "an", "i", "it", "no", "non", "none", "not", "the", "this"))
_DISTINCT_LETTERS = 3
_EXAMPLE_TOKENS = 120


@dataclass(frozen=True)
class Choices:
    """The words that a reply may be.

    `blanks` are items with no content, and how far the model favours some words for those is its bias. No correction
    passes `most_correction`, in log odds between two words, so a confident answer stands. Where blanks have a right
    answer, `fair_log_odds` of the model's preference are not taken for bias.

    Where the input has only one answer, another is sought: in the `variants` of an item, and in texts that the
    `example_prompts` have the model write.
    """

    words: Sequence[str]
    blanks: Sequence[Any]
    most_correction: float
    example_prompts: Sequence[str] = ()
    fair_log_odds: float = 0.0
    variants: Callable[[Any], Sequence[Any]] = lambda item: ()


def differ_at_once(words: Sequence[str]) -> bool:
    """Whether a reply's first token is likely to tell these words apart."""
    starts = sorted(word.casefold()[:_DISTINCT_LETTERS] for word in words)
    return not any(map(str.startswith, starts[1:], starts))


class ChoiceReader:
    """For one model and question. `probe` gives the reply about an item. Safe to share between threads."""

    def __init__(
        self, client: Client, model: Model, choices: Choices, identity: list[Any], probe: Callable[[Any], Reply]
    ) -> None:
        self._client, self._model, self._choices, self._probe = client, model, choices, probe
        self._folded = [word.casefold() for word in choices.words]
        self._key = keyer(client.identity(model), identity)(b"bias")
        self._wants_probabilities = differ_at_once(choices.words) and not client.settings.batch
        self._one_token_is_enough = model.embedded and not client.settings.options
        self._bias: list[float] | None = None
        self._lock = threading.Lock()

    def first_request(self, request: Request) -> Request:
        """The first try at an item. It is cut to one token once the server has shown that it gives probabilities."""
        if not self._wants_probabilities:
            return request
        request = dataclasses.replace(request, top_tokens=5 if len(self._folded) == 2 else 20, start_is_enough=True)
        return dataclasses.replace(request, max_tokens=1, min_tokens=1) if self._one_token_is_enough else request

    def likeliest(self, reply: Reply) -> str | None:
        """The likeliest word, or None if the reply's probabilities do not tell."""
        if (scores := self._log_probabilities(reply)) is None:
            return None
        self._one_token_is_enough = True
        second, first = sorted(scores)[-2:]
        if self._choices.blanks and first - second <= self._choices.most_correction:
            scores = [score - bias for score, bias in zip(scores, self._measured_bias(), strict=True)]
        return self._choices.words[scores.index(max(scores))]

    def examples(self, item: Any) -> Iterator[Any]:
        """Made-up items that may have another answer than `item` has."""
        yield from self._choices.variants(item)
        for prompt in self._choices.example_prompts:
            request = Request((Message("user", prompt),), _EXAMPLE_TOKENS + self._model.traits.thinking_tokens)
            request = dataclasses.replace(request, plain=True, skip_thinking=True, start_is_enough=True)
            with contextlib.suppress(RecordError):
                if text := self._client.send(self._model, request).text.strip():
                    yield text

    def _log_probabilities(self, reply: Reply, least_mass: float = _LEAST_MASS) -> list[float] | None:
        if reply.thinking or not reply.probabilities:  # the first token of reasoning is no answer
            return None
        masses = self._masses(reply.probabilities)
        if sum(masses) < least_mass:
            return None
        unlisted = max(min(reply.probabilities.values()) * (1 - sum(reply.probabilities.values())), 1e-9)
        return [math.log(mass or unlisted) for mass in masses]

    def _masses(self, probabilities: Mapping[str, float]) -> list[float]:
        """Each word's probability: that of the tokens which begin it and no other, in any case or spacing."""
        masses = [0.0] * len(self._folded)
        for token, probability in probabilities.items():
            start = token.strip().casefold()
            begun = [index for index, word in enumerate(self._folded) if word.startswith(start)]
            if len(begun) == 1 and (start in self._folded or start not in _SENTENCE_OPENERS):
                masses[begun[0]] += probability
        return masses

    def _measured_bias(self) -> list[float]:
        """It depends on the model and the question alone, so a verdict never depends on a record's neighbours."""
        with self._lock:
            if self._bias is None:
                self._bias = self._client.cache.get([self._key]).get(self._key)
            if self._bias is None:
                self._bias = self._bias_on_blanks()
                self._client.cache.put([(self._key, self._bias)])
            return self._bias

    def _bias_on_blanks(self) -> list[float]:
        choices = self._choices
        rows = [row for item in choices.blanks if (row := self._log_probabilities(self._probe(item), least_mass=0.01))]
        means = [sum(column) / len(rows) for column in zip(*rows, strict=True)]
        if not means or max(means) - min(means) > _CERTAIN_LOG_ODDS:
            return [0.0] * len(choices.words)
        gaps = [max(0.0, max(means) - mean - choices.fair_log_odds) for mean in means]
        return [-min(_CORRECTED_SHARE * gap, choices.most_correction) for gap in gaps]

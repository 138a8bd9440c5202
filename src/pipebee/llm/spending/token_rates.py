"""How many tokens a model really takes for a text, and how many it spends on thinking, for estimates."""

import threading

from pipebee.llm.facts import Fact
from pipebee.llm.spending import tokens
from pipebee.llm.traits import Traits
from pipebee.llm.types import Reply, Request, Usage

_LEAST_SAMPLE_TOKENS = 100  # in less, the chat template's own tokens would skew the ratio
_LEAST_WEIGHT = 0.05  # of each new reply in a mean, so that it follows the user's present work
_LIKELY_THINKING_TOKENS = {"routine thinking": 200, "thinking": 800}


class TokenRates:
    """Running means of what the provider reported. Until there are any, the model's family gives the figures."""

    def __init__(self, traits: Traits, fact: Fact | None) -> None:
        self._traits, self._fact = traits, fact
        self._means: dict[str, list[float]] = (fact.get() if fact else None) or {}  # each with its number of samples
        self._has_changed = False
        self._lock = threading.Lock()

    def likely_usage(self, request: Request, likely_tokens: int) -> Usage:
        """For an answer of `likely_tokens`, as `tokens.estimate` counts them."""
        scale, kind, traits = self._scale(), _kind_of_thinking(request), self._traits
        is_off = request.skip_thinking and traits.thinking_off
        thinks = request.thinking or (traits.thinking_tokens and not is_off)
        thinking = self._mean(kind, _LIKELY_THINKING_TOKENS[kind] if thinks else 0)
        attached = sum(each.likely_tokens for each in request.attachments)
        input_tokens = round((tokens.estimate_input(request) - attached) * scale) + attached
        return Usage(input_tokens, min(round(likely_tokens * scale + thinking), request.max_tokens))

    def learn(self, request: Request, reply: Reply) -> None:
        usage = reply.usage
        if not (self._fact and usage) or usage.estimated or request.tools or request.attachments:
            return
        with self._lock:
            if (estimate := tokens.estimate_input(request)) >= _LEAST_SAMPLE_TOKENS and not request.schema:
                self._add("scale", usage.input_tokens / estimate)
            self._add(_kind_of_thinking(request), usage.output_tokens - tokens.estimate(reply.text) * self._scale())

    def save(self) -> None:
        with self._lock:
            if self._fact and self._has_changed:
                self._fact.put(self._means)

    def _scale(self) -> float:
        return self._mean("scale", tokens.BYTES_PER_TOKEN / self._traits.bytes_per_token)

    def _mean(self, name: str, default: float) -> float:
        return max(0.0, self._means[name][0]) if name in self._means else default

    def _add(self, name: str, value: float) -> None:
        mean, samples = self._means.get(name, (0.0, 0))
        self._means[name] = [mean + (value - mean) * max(1 / (samples + 1), _LEAST_WEIGHT), samples + 1]
        self._has_changed = True


def _kind_of_thinking(request: Request) -> str:
    return "routine thinking" if request.plain or request.skip_thinking else "thinking"

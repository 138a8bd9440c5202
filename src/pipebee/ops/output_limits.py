"""Output limits that follow the replies seen so far.

A limit is reserved from the budget and counts against a provider's rate limit, so one that is far too high is costly.
"""

import math

_REPLIES_TO_LEARN = 4
_FIRST_RATIO = 8
_HEADROOM = 2
_SPARE_TOKENS = 32


class OutputLimits:
    """The limits for one task. Replies are compared with the tokens that they were expected to have."""

    def __init__(self) -> None:
        self._highest_ratio = 0.0
        self._replies = 0

    def limit(self, likely_tokens: int, thinking_tokens: int) -> int:
        """`thinking_tokens` are allowed for until replies have shown what is used."""
        learnt = math.ceil(likely_tokens * self._highest_ratio * _HEADROOM) + _SPARE_TOKENS
        if self._replies >= _REPLIES_TO_LEARN:
            return learnt
        return max(learnt, likely_tokens * _FIRST_RATIO + _SPARE_TOKENS + thinking_tokens)

    def note(self, likely_tokens: int, used_tokens: int) -> None:
        self._highest_ratio = max(self._highest_ratio, used_tokens / max(1, likely_tokens))
        self._replies += 1

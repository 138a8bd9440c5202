"""The budgets and mocks that surround a call."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from pipebee.llm.mock import SCOPED_MOCK, Mock, Pattern, rule
from pipebee.llm.spending.budget import SCOPED, Budget, Ledger, scope


class BudgetScope:
    """What `budget` yields."""

    def __init__(self, ceiling: Budget, environment: Mapping[str, str]) -> None:
        self._ceiling, self._environment = ceiling, environment
        self._ledger = Ledger.open()

    @property
    def spent(self) -> float:
        """USD counted so far, requests in flight included."""
        return self._ledger.spent(self._ceiling)

    @property
    def env(self) -> dict[str, str]:
        """An environment that holds a child process to this budget too."""
        return {**os.environ, **self._environment}


@contextlib.contextmanager
def budget(usd: float) -> Iterator[BudgetScope]:
    """Hold all calls begun in the block to one ceiling. Blocks nest."""
    ceiling = Budget.new(usd, "pipebee.budget")
    with scope((*SCOPED.get(), ceiling)) as environment:
        yield BudgetScope(ceiling, environment)


@contextlib.contextmanager
def mock(rules: Mapping[Any, Any] | Iterable[tuple[Pattern, Any]], *, only: bool = True) -> Iterator[None]:
    """Answer calls begun in the block from `rules`, then from those of enclosing blocks.

    A pattern is a regular expression or a predicate; a reply is a value or a function of the text. What
    no rule matches fails, unless `only` is false.
    """
    scoped, outer = Mock(only=only), SCOPED_MOCK.get()
    pairs = rules.items() if isinstance(rules, Mapping) else rules
    scoped.rules = [rule(pattern, reply) for pattern, reply in pairs] + (outer or scoped).rules
    scoped.only = scoped.only or bool(outer and outer.only)
    token = SCOPED_MOCK.set(scoped)
    try:
        yield
    finally:
        SCOPED_MOCK.reset(token)

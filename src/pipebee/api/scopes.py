"""The options of a call, and the budgets and mocks that surround it."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypedDict

from pipebee.core.errors import UsageError
from pipebee.llm.client import Client, Settings
from pipebee.llm.mock import SCOPED_MOCK, Mock, Pattern, rule
from pipebee.llm.spending.budget import SCOPED, Budget, Ledger, scope


class RunOptions(TypedDict, total=False):
    """Options that every call takes. They mean what the commands' flags mean."""

    model: str | None
    embed_model: str | None
    config: str | None
    max_cost: float | None
    cache: bool
    refresh: bool
    jobs: int | None
    timeout: float | None
    report: Callable[[str], None]
    options: Mapping[str, Any] | None
    batch: bool
    cluster: str | None


def new_client(operation: str, options: Mapping[str, Any], dry_run: bool = False) -> Client:
    if unknown := options.keys() - RunOptions.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    check_positive(jobs=options.get("jobs"), timeout=options.get("timeout"))
    return Client(operation, Settings(**options, dry_run=dry_run))


def check_positive(**numbers: float | None) -> None:
    for name, number in numbers.items():
        if number is not None and not number > 0:
            raise UsageError(f"{name} must be above 0")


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

"""What the subcommands of `pipebee` do."""

from typing import Any

from pipebee.api.keywords import keywords
from pipebee.core.config import Config
from pipebee.llm import survey
from pipebee.llm.cache import caches
from pipebee.llm.spending import history as log
from pipebee.llm.spending.budget import Ledger
from pipebee.service.options import ModelOptions


def models(*providers: str, config: str | None = None) -> list[dict[str, Any]]:
    """The models of `providers`, or of all that are set up, with prices in USD a million tokens."""
    with ModelOptions(config=config).client("models") as client:
        return [
            each
            for name in providers or survey.configured_providers(client.config)
            for each in survey.catalogue(client, name)
        ]


@keywords(ModelOptions)
def ping(options: ModelOptions) -> dict[str, Any]:
    """The `model` and `latency_ms` of one short request. Raises PipebeeError if it is not answered."""
    with options.client("ai") as client:
        return survey.ping(client, client.model())


def cost(days: int = 30, *, by: str | None = None) -> list[dict[str, Any]]:
    """Requests, tokens and USD for each day and model, or `by` "run" or "task"."""
    return log.totals(Ledger.open().store, days, by)


def history(last: int = 100, *, clear: bool = False, by: str | None = None) -> list[dict[str, Any]]:
    """The latest requests, oldest first, or their totals `by` "run" or "task"; none, after `clear`."""
    if clear:
        log.clear(Ledger.open().store)
    return log.latest(Ledger.open().store, last, by)


def cache(*, clear: bool = False, config: str | None = None) -> list[dict[str, Any]]:
    """The size and place of the caches of answers and of embeddings, after any `clear`."""
    found = caches(Config(config))
    for each in found if clear else ():
        each.clear()
    return [each.describe() for each in found]

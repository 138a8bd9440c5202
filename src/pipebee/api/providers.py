"""What `pipebee models` and `pipebee doctor --ping` do."""

from typing import Any, Unpack

from pipebee.api.scopes import RunOptions, new_client
from pipebee.llm import survey


def models(*providers: str, config: str | None = None) -> list[dict[str, Any]]:
    """The models of `providers`, or of all that are set up, with prices in USD a million tokens."""
    with new_client("models", {"config": config}) as client:
        return [each for name in providers or survey.set_up(client.config) for each in survey.catalogue(client, name)]


def ping(**options: Unpack[RunOptions]) -> dict[str, Any]:
    """The `model` and `latency_ms` of one short request. Raises PipebeeError if it is not answered."""
    with new_client("ai", options) as client:
        return survey.ping(client, client.model())

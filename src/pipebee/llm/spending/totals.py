"""What one run has used."""

import threading

from pipebee.core.text import count, dollars
from pipebee.llm.models import Model
from pipebee.llm.types import Usage


class Totals:
    """Counts that workers add to. `usd` is None once a model of unknown price has been used."""

    def __init__(self) -> None:
        self.requests = self.cached = self.admitted = self.finished = self.input_tokens = self.output_tokens = 0
        self.cache_read_tokens = 0
        self.usd: float | None = 0.0
        self.models: dict[str, None] = {}
        self.worst_usd = 0.0
        self._lock = threading.Lock()

    def add(self, model: Model, usage: Usage, usd: float | None) -> None:
        self.models[model.spec] = None
        self.add_estimate(usage, usd, 0.0)

    def add_estimate(self, usage: Usage, usd: float | None, worst_usd: float) -> None:
        """Count a request without naming its model, as a dry run does."""
        with self._lock:
            self.requests += 1
            self.input_tokens += usage.input_tokens
            self.cache_read_tokens += usage.cache_read_tokens
            self.output_tokens += usage.output_tokens
            self.usd = None if usd is None or self.usd is None else self.usd + usd
            self.worst_usd += worst_usd

    def describe(self, dry_run: bool = False) -> str:
        about = "about " if dry_run else ""
        parts = [count(self.requests, "request") + (f" to {', '.join(self.models)}" if self.models else "")]
        if self.cached:
            parts.append(f"{self.cached:,} from the cache")
        parts.append(f"{about}{self.input_tokens:,} input and {self.output_tokens:,} output tokens")
        if self.cache_read_tokens:
            parts.append(f"{self.cache_read_tokens:,} of the input at the provider's cached rate")
        parts.append("price unknown" if self.usd is None else about + dollars(self.usd))
        return ", ".join(parts) + (f" (at most {dollars(self.worst_usd)} before retries)" if dry_run else "")

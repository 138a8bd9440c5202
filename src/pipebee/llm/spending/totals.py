"""What one run has used."""

import threading

from pipebee.core.text import count, dollars
from pipebee.llm.models import Model
from pipebee.llm.spending import tokens
from pipebee.llm.spending.prices import ModelInfo
from pipebee.llm.types import Reply, Request, Usage


class Totals:
    """Counts that workers add to. `usd` is None once a model of unknown price has been used."""

    def __init__(self) -> None:
        self.requests = self.cached = self.admitted = self.finished = self.input_tokens = self.output_tokens = 0
        self.cache_read_tokens = 0
        self.usd: float | None = 0.0
        self.models: dict[str, None] = {}
        self._worst_usd = 0.0
        self._lock = threading.Lock()

    def add(self, model: Model, reply: Reply) -> None:
        self.models[model.spec] = None
        self._add(reply.usage or Usage(), reply.usd)

    def add_estimate(self, facts: ModelInfo, request: Request, likely_tokens: int) -> None:
        """Count a request that was not sent."""
        if errand := request.errand:
            estimate = errand.estimate or Reply("")
            self._add(estimate.usage or Usage(), estimate.usd, errand.worst_usd)
            return
        usage = Usage(tokens.estimate_input(request), min(likely_tokens, request.max_tokens))
        input_usd, token_usd = facts.worst_case(tokens.most_input(request, facts.context_tokens))
        self._add(usage, facts.usd(usage) if facts.price_known else None, input_usd + request.max_tokens * token_usd)

    def _add(self, usage: Usage, usd: float | None, worst_usd: float = 0.0) -> None:
        with self._lock:
            self.requests += 1
            self.input_tokens += usage.input_tokens
            self.cache_read_tokens += usage.cache_read_tokens
            self.output_tokens += usage.output_tokens
            self.usd = None if usd is None or self.usd is None else self.usd + usd
            self._worst_usd += worst_usd

    def describe(self, dry_run: bool = False) -> str:
        about = "about " if dry_run else ""
        parts = [count(self.requests, "request") + (f" to {', '.join(self.models)}" if self.models else "")]
        if self.cached:
            parts.append(f"{self.cached:,} from the cache")
        parts.append(f"{about}{self.input_tokens:,} input and {self.output_tokens:,} output tokens")
        if self.cache_read_tokens:
            parts.append(f"{self.cache_read_tokens:,} of the input at the provider's cached rate")
        parts.append("price unknown" if self.usd is None else about + dollars(self.usd))
        return ", ".join(parts) + (f" (at most {dollars(self._worst_usd)} before retries)" if dry_run else "")

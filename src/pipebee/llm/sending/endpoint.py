"""How one run reaches one model, and what it has learnt about it."""

import dataclasses
import threading
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from pipebee.core import limits
from pipebee.core.config import Config
from pipebee.core.errors import RecordError
from pipebee.llm import models
from pipebee.llm.models import Model
from pipebee.llm.sending import features, vendor_options
from pipebee.llm.sending.throttle import Throttle
from pipebee.llm.spending import tokens
from pipebee.llm.spending.prices import ModelInfo
from pipebee.llm.types import Reply, Request, Usage

if TYPE_CHECKING:
    from pipebee.llm.cluster.pool import Pool
    from pipebee.llm.sending.transport import Transport


class Endpoint:
    """With a `pool`, requests leave from its workers."""

    def __init__(self, model: Model, config: Config, facts: ModelInfo, jobs: int, pool: "Pool | None" = None) -> None:
        self.facts = facts
        self.jobs = jobs
        self.throttle = Throttle(jobs)
        self.refused_hints: dict[str, Any] = {}
        self.window_tokens = 0  # one that a request needed; the next keep it, so that the model is not loaded again
        self._model, self._config, self._pool = model, config, pool
        self._transport: Transport | None = None
        self._sees_images = False
        self._lock = threading.Lock()

    def transport(self) -> "Transport":
        """From this process. An embedded model is started."""
        with self._lock:
            if self._transport is None:
                from pipebee.llm.sending.transport import Transport

                if self._model.embedded:
                    from pipebee.llm.embedded import local

                    address, key = local.serve(self._model, self.facts.context_tokens or 0, self.jobs)
                else:
                    address, key = self._model.base_url, models.api_key(self._config, self._model)
                self._transport = Transport(self._model, address, key)
            return self._transport

    def sender(self, request: Request) -> "Transport | Pool":
        """What will carry `request`. Raises UsageError if nothing can."""
        if self._pool:
            return self._pool
        transport = self.transport()
        if self._model.wire == "ollama" and request.attachments and not self._sees_images:
            features.check_ollama_sees(self._model, transport.call)
            self._sees_images = True
        return transport

    def fitted(self, request: Request, timeout_seconds: float | None, options: Mapping[str, Any]) -> Request:
        """The request with the run's settings, and an output limit that fits the window."""
        model, window = self._model, self.facts.context_tokens
        if seconds := request.timeout_seconds or timeout_seconds:
            request = dataclasses.replace(request, timeout_seconds=min(seconds, limits.MAX_TIMEOUT_SECONDS))
        if options and (request.max_tokens or request.errand):
            options = vendor_options.placed(None if request.errand else model.wire, options)
            request = dataclasses.replace(request, options=options)
        if model.wire == "ollama":
            chosen = (request.options or {}).get("options", {}).get("num_ctx")
            chosen = chosen if type(chosen) is int else self._config.get("ai", model.provider, "context")
            request, window = dataclasses.replace(request, window_tokens=chosen or 0), chosen or window
        request = features.prepared(model, request)
        if window is None or not request.max_tokens:
            return request
        needed = tokens.estimate_input(request)
        room = window - needed
        if room < request.min_tokens:
            raise RecordError(
                f"about {needed:,} tokens is too long for {model.spec}, which takes {window:,}; "
                "cut the input up or choose another model"
            )
        return request if room >= request.max_tokens else dataclasses.replace(request, max_tokens=room)

    def worst_case(self, request: Request) -> tuple[float, float]:
        """The most USD that its input can cost, and the USD of each token of output."""
        input_usd, token_usd = self.facts.worst_case(tokens.most_input(request, self.facts.context_tokens))
        return request.errand.worst_usd if request.errand else input_usd, token_usd

    def price(self, request: Request, reply: Reply) -> float | None:
        """Put the cost on the reply, and return what to count against budgets: None for the worst case."""
        facts = self.facts
        if request.errand:
            return facts.usd(reply.usage) if reply.usd is None and reply.usage and not facts.price_known else reply.usd
        if reply.usage is None or not reply.usage.input_tokens:
            reply.usage = Usage(tokens.estimate_input(request), tokens.estimate(reply.text), estimated=True)
        usd = facts.usd(reply.usage)
        reply.usd = usd if facts.price_known else None
        return None if reply.usage.estimated else usd

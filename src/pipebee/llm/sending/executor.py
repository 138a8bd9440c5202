"""The one path that every request takes: it is throttled, reserved, sent, retried, settled and logged."""

import time
from collections.abc import Generator
from dataclasses import dataclass

from pipebee.core.errors import RecordError, UsageError
from pipebee.llm.sending.calls import Call, R
from pipebee.llm.sending.stop import StopSignal
from pipebee.llm.sending.throttle import Throttle
from pipebee.llm.spending.budget import Hold, RunBudgets, over_budget
from pipebee.llm.spending.history import RequestLog
from pipebee.llm.types import NotSent, Rejected, Reply, Transient

ATTEMPTS = 10


@dataclass(frozen=True)
class Executor:
    """Executes the calls of one run, from any number of threads."""

    budgets: RunBudgets
    log: RequestLog
    stop: StopSignal
    dry_run: bool

    def execute(self, call: Call[R], attempts: int = ATTEMPTS) -> Generator[str, None, R]:
        """Yield the text that `call` streams, if any, and return its checked reply.

        Raises RecordError if this call cannot be answered, and UsageError or BudgetError if no other could be.
        A dry run counts the call and raises NotSent.
        """
        if self.dry_run:
            self.log.totals.add_estimate(*call.estimate(), call.worst_case().usd)
            raise NotSent
        try:
            return (yield from self._retry(call, attempts))
        except UsageError as fatal:
            raise self.stop.set(fatal) from None

    def _retry(self, call: Call[R], attempts: int) -> Generator[str, None, R]:
        attempt = 0
        while True:
            attempt += 1
            sent_at = time.monotonic()
            try:
                return (yield from self._attempt(call))
            except Transient as error:
                pause_seconds = call.endpoint.throttle.failed(error, sent_at, attempt, attempts)
                if pause_seconds is None or call.has_streamed:
                    raise
                self.stop.sleep(pause_seconds)
            except RecordError as error:
                if not call.correct(error):
                    raise

    def _attempt(self, call: Call[R]) -> Generator[str, None, R]:
        self.stop.check()
        call.prepare()
        throttle, worst = call.endpoint.throttle, call.worst_case()
        throttle.enter(self.stop.check)
        try:
            self._wait_for(throttle)
            hold = self.budgets.reserve(worst, call.timeout_seconds, self.stop.check)
            reply = yield from self._send(call, hold)
        finally:
            throttle.leave()
        if reply.stop == "length" and hold and hold.max_tokens < worst.max_tokens:
            raise over_budget(hold.tightest, f"the answer was cut off at the {hold.max_tokens} tokens left")
        call.check(reply)
        return reply

    def _send(self, call: Call[R], hold: Hold | None) -> Generator[str, None, R]:
        """Send once. However that ends, the reservation is settled and whatever was sent is logged."""
        reply: R | None = None
        status, started = "", time.monotonic()
        counted_usd: float | None = 0.0
        try:
            self._wait_for(call.endpoint.throttle)  # a wait may have been asked for while we reserved
            status, counted_usd = "failed", None  # from here on the provider may charge
            reply = yield from call.send(hold.max_tokens if hold else None)
            counted_usd, status = call.price(reply), call.status(reply)
            call.endpoint.throttle.succeeded()
            return reply
        except (Transient, Rejected, UsageError) as error:
            if not (isinstance(error, Transient) and error.billed):
                counted_usd = 0.0
            raise
        finally:
            if hold:
                self.budgets.ledger.settle(hold, counted_usd)
            if status:
                self.log.add(call.endpoint.model, status, reply or Reply(""), time.monotonic() - started, call.texts)

    def _wait_for(self, throttle: Throttle) -> None:
        self.stop.check()
        while seconds := throttle.hold_seconds():
            self.stop.sleep(seconds)

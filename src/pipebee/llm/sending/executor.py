"""The one path that every request takes: it is throttled, reserved, sent, retried, settled and logged."""

import time
from collections.abc import Generator
from dataclasses import dataclass

from pipebee.core.errors import RecordError, UsageError
from pipebee.llm.sending.calls import Call, R
from pipebee.llm.sending.notices import Notices
from pipebee.llm.sending.stop import StopSignal
from pipebee.llm.sending.watchdog import alarm
from pipebee.llm.spending.budget import Hold, RunBudgets, over_budget
from pipebee.llm.spending.history import RequestLog
from pipebee.llm.types import NotSent, Rejected, Reply, TimedOut, Transient

ATTEMPTS = 10
SLOW_REPLY_SECONDS = 15.0
LONG_WAIT_SECONDS = 3.0
_PACE_POLL_SECONDS = 0.25


@dataclass(frozen=True)
class Executor:
    """Executes the calls of one run, from any number of threads."""

    budgets: RunBudgets
    log: RequestLog
    stop: StopSignal
    notices: Notices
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
                if attempt < min(attempts, 3) and self._timed_out_in_queue(call, error):
                    continue
                pause_seconds = call.endpoint.throttle.failed(error, sent_at, attempt, attempts)
                if pause_seconds is None or call.has_streamed:
                    raise
                self.stop.sleep(pause_seconds)
            except RecordError as error:
                if not call.correct(error):
                    raise

    def _timed_out_in_queue(self, call: Call[R], error: Transient) -> bool:
        """Only a free request is sent again, since a provider may charge for one that timed out."""
        endpoint = call.endpoint
        may_resend = isinstance(error, TimedOut) and endpoint.info.free and not call.has_streamed
        return may_resend and endpoint.throttle.shorten_queue(call.timeout_seconds)

    def _attempt(self, call: Call[R]) -> Generator[str, None, R]:
        self.stop.check()
        call.prepare()
        throttle, worst = call.endpoint.throttle, call.worst_case()
        throttle.enter(self.stop.check)
        try:
            self._wait_for_provider(call)
            self._wait_for_rate_limit(call)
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
            self._wait_for_provider(call)  # a wait may have been asked for while we reserved
            status, counted_usd = "failed", None  # from here on the provider may charge
            sent_at = time.monotonic()
            with alarm(SLOW_REPLY_SECONDS, lambda: self._report_slow(call)):
                reply = yield from call.send(hold.max_tokens if hold else None)
            counted_usd, status = call.price(reply), call.status(reply)
            endpoint, seconds = call.endpoint, time.monotonic() - sent_at
            endpoint.throttle.succeeded(seconds, was_queued=endpoint.was_queued(reply, seconds, call.timeout_seconds))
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

    def _report_slow(self, call: Call[R]) -> None:
        model = call.endpoint.model
        if not (call.has_streamed or model.embedded):
            waiting = f"still waiting for a reply from {model.spec} after {SLOW_REPLY_SECONDS:g} s"
            self.notices.say_in_background("slow", f"{waiting}; --timeout ends it at {call.timeout_seconds:g} s")

    def _wait_for_provider(self, call: Call[R]) -> None:
        self.stop.check()
        while seconds := call.endpoint.throttle.hold_seconds():
            if seconds >= LONG_WAIT_SECONDS:
                self.notices.say("wait", f"waiting {seconds:.0f} s, as {call.endpoint.model.provider} asked")
            self.stop.sleep(seconds)

    def _wait_for_rate_limit(self, call: Call[R]) -> None:
        pacer = call.endpoint.pacer
        if not pacer.is_active:
            return
        input_tokens, max_tokens = call.estimate()[0].input_tokens, call.worst_case().max_tokens
        while seconds := pacer.take(input_tokens, max_tokens):
            if seconds >= LONG_WAIT_SECONDS:
                provider = call.endpoint.model.provider
                self.notices.say("wait", f"waiting {seconds:.0f} s to stay under {provider}'s rate limit")
            self.stop.sleep(min(seconds, _PACE_POLL_SECONDS))  # another reply may show that there is room

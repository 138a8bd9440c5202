"""Requests that may spend money. Each has a thread, a client and so a budget of its own, and ends with its request."""

import asyncio
import contextlib
import dataclasses
import secrets
import threading
import time
from collections.abc import Callable
from typing import Any

from starlette.types import Receive, Scope, Send

from pipebee.core import jsonio, limits
from pipebee.core.errors import PipebeeError
from pipebee.core.limits import STOP_SECONDS
from pipebee.llm.client import Client, Settings
from pipebee.llm.spending import budget, history
from pipebee.ss.errors import Stopped
from pipebee.ss.events import Event
from pipebee.ss.vm.host import used_by
from pipebee.ss.web.failures import RequestError, described

Payload = dict[str, Any]  # the JSON of a response, or of one line of a streamed one
_EVENTS_HELD = 256
_POLL_SECONDS = 0.1
_DAYS_OF_A_RUN = 2  # it may pass midnight
_STOPPED = "the run was stopped"


@dataclasses.dataclass
class _Started(Event):
    """The first event of a stream. `run` is the name by which the job can be stopped."""

    event = "started"
    run: str


@dataclasses.dataclass
class _Note(Event):
    """A message that a command would print on standard error."""

    event = "note"
    text: str


class WebJobs:
    """The jobs that are under way. `log` gets a line for each that ends."""

    def __init__(self, settings: Settings, log: Callable[[str], object]) -> None:
        if settings.max_cost is None and (outer := budget.inherited()[1]):  # so that the ledger counts each job apart
            settings = dataclasses.replace(settings, max_cost=min(each.usd for each in outer))
        self.settings, self.log = settings, log
        self.running: dict[str, WebJob] = {}
        self._ended: dict[str, Payload] = {}

    def stop(self, name: str) -> Payload:
        """Stop a job if it is under way, and give its usage."""
        if job := self.running.get(name):
            job.stop()
            return job.usage()
        if usage := self._ended.get(name):
            return usage
        raise RequestError(404, "there is no such run; it may have ended")

    def end(self, name: str) -> None:
        """A browser stops a job by hanging up, and then asks for its usage, so that of the latest is kept."""
        try:
            self._ended[name] = self.running[name].usage()
        finally:
            del self.running[name]
        if len(self._ended) > limits.SS_WEB_JOBS:
            del self._ended[next(iter(self._ended))]


class WebJob:
    """An ASGI response: the result of `work`, or if `stream` its events as JSON Lines and then the result."""

    def __init__(
        self,
        jobs: WebJobs,
        operation: str,
        label: str,
        work: Callable[["WebJob"], Payload],
        *,
        stream: bool,
        refresh: bool = False,
    ) -> None:
        if len(jobs.running) >= limits.SS_WEB_JOBS:
            raise RequestError(429, f"{limits.SS_WEB_JOBS} runs are under way; wait for one to end")
        settings = dataclasses.replace(
            jobs.settings,
            refresh=refresh or jobs.settings.refresh,
            guard=self.check,
            report=lambda line: self.emit(_Note(line).record()),
            progress=lambda: None,
        )
        self.client = Client(operation, settings)
        self.has_tools = False  # any whose requests are not counted
        self.tool_variables = {history.RUN_VARIABLE: secrets.token_hex(8)}  # the log then has their requests as one run
        self.registers: Payload = {}  # those of a run that failed
        self._jobs, self._label, self._work, self._stream = jobs, label, work, stream
        self._started, self._stopped = time.monotonic(), threading.Event()
        self._on_stop: Callable[[], object] = lambda: None
        self._room = threading.Semaphore(_EVENTS_HELD)  # a slow reader slows the run, and fills no memory
        self._loop = asyncio.get_running_loop()
        self._queue: asyncio.Queue[tuple[int, bytes]] = asyncio.Queue()  # only the last has a status

    def stop(self) -> None:
        """From any thread. The request ends soon even if the work cannot, as when a server is slow to start."""
        self._halt()
        self._loop.call_soon_threadsafe(
            self._loop.call_later, STOP_SECONDS, self._finish, *described(Stopped(_STOPPED))
        )

    def _halt(self) -> None:
        self._stopped.set()
        self._on_stop()

    def on_stop(self, action: Callable[[], object]) -> None:
        self._on_stop = action
        self.check()

    def check(self) -> None:
        if self._stopped.is_set():
            raise Stopped(_STOPPED)

    def used(self) -> Payload:
        """What the job's own requests have used."""
        return {**used_by(self.client), "has_tools": self.has_tools}

    def usage(self) -> Payload:
        """Only the ledger knows of requests that are still under way, and of those that tools have made."""
        usage, own = self.used(), self.client.own_budgets
        with contextlib.suppress(PipebeeError):  # without a ledger nothing was spent
            usage["most_usd"] = self.client.ledger.spent(own[-1])
            for run in history.totals(self.client.ledger.store, _DAYS_OF_A_RUN, "run"):
                if run["run"] == self.tool_variables[history.RUN_VARIABLE]:
                    for name in ("requests", "input_tokens", "output_tokens", "usd"):
                        usage[name] = None if None in (usage[name], run[name]) else usage[name] + run[name]
        return usage

    def emit(self, event: Payload) -> None:
        """From any thread."""
        while self._stream and not self._stopped.is_set():
            if self._room.acquire(timeout=_POLL_SECONDS):
                self._put(0, event)
                return

    def _put(self, status: int, event: Payload) -> None:
        line = jsonio.dumps(event) + b"\n"
        with contextlib.suppress(RuntimeError):  # the server has ended
            self._loop.call_soon_threadsafe(self._queue.put_nowait, (status, line))

    def _finish(self, status: int, body: Payload) -> None:
        kind = {"event": "done" if status == 200 else "error"} if self._stream else {}
        seconds = round(time.monotonic() - self._started, 3)
        self._put(status, {**kind, **body, "usage": self.usage(), "seconds": seconds})

    def _perform(self) -> None:
        try:
            with self.client:
                body = self._work(self)
            self._finish(200, body)
        except BaseException as error:  # a user's tool may raise anything, and the request must still end
            status, body = described(error)
            self._finish(status, {**body, "registers": self.registers} if self.registers else body)
        self._jobs.log(f"{self._label}: {body.get('error', 'done')}; {self.client.totals.describe()}")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def watch() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            self.stop()

        name = secrets.token_hex(8)
        self._jobs.running[name] = self
        watcher = asyncio.create_task(watch())
        try:
            self.emit(_Started(name).record())
            threading.Thread(target=self._perform, daemon=True).start()
            await self._answer(send)
        finally:
            watcher.cancel()
            self._halt()
            self._jobs.end(name)

    async def _answer(self, send: Send) -> None:
        status, is_first = 0, True
        while not status:
            lines: list[bytes] = []
            while not (status or (lines and self._queue.empty())):
                status, line = await self._queue.get()
                lines.append(line)
            if is_first:
                headers = [(b"content-type", b"application/x-ndjson" if self._stream else b"application/json")]
                await send(
                    {"type": "http.response.start", "status": 200 if self._stream else status, "headers": headers}
                )
            await send({"type": "http.response.body", "body": b"".join(lines), "more_body": not status})
            self._room.release(len(lines))
            is_first = False

"""Ceilings on spending, and the ledger that holds every process to them.

A request's worst case is added to the ledger before it is sent, and the unused part is given back when
it ends. A process that dies therefore leaves its requests counted as spent.
"""

import contextlib
import contextvars
import fcntl
import functools
import math
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from pipebee.core import jsonio
from pipebee.core.config import Config
from pipebee.core.errors import BudgetError, UsageError
from pipebee.core.state import shared, state_path
from pipebee.core.text import dollars
from pipebee.llm.spending.in_flight import InFlight
from pipebee.llm.spending.store import STATE_FILE, open_store
from pipebee.llm.types import WorstCase

ENVIRONMENT = "PIPEBEE_BUDGET"
NANO = 10**9
_POLL_SECONDS = 0.05
_KEEP_SECONDS = 366 * 24 * 3600


@dataclass(frozen=True)
class Budget:
    """A ceiling. `name` is how the user set it; the two defaults are named for their settings."""

    id: str
    usd: float
    name: str

    @property
    def is_default(self) -> bool:
        return self.name.startswith("ai.")

    @property
    def only_counts(self) -> bool:
        return self.usd == math.inf

    @staticmethod
    def counter(name: str) -> "Budget":
        """A budget that adds up what is spent under it. It neither sets a ceiling nor lifts one."""
        return Budget(os.urandom(12).hex(), math.inf, name)

    @staticmethod
    def new(usd: float, name: str) -> "Budget":
        if not (math.isfinite(usd) and usd >= 0):
            raise UsageError(f"{name} must be an amount in USD, 0 or more")
        return Budget(os.urandom(12).hex(), usd, name)


@dataclass(frozen=True)
class Hold:
    """A reservation, the output that it pays for, and the budget with the least left."""

    id: int
    budget_ids: tuple[str, ...]
    nano_usd: int
    max_tokens: int
    tightest: Budget


SCOPED: contextvars.ContextVar[tuple[Budget, ...]] = contextvars.ContextVar("budgets", default=())
"""The budgets that hold any run begun in this context."""


def today(config: Config) -> Budget:
    return Budget(time.strftime("day %Y-%m-%d"), config.get("ai", "max_cost_day"), "ai.max_cost_day")


def inherited() -> tuple[str, tuple[Budget, ...]]:
    """The ledger file to use, and the budgets of the `pipebee budget` commands that we run under."""
    if not (text := os.environ.get(ENVIRONMENT)):
        return state_path(STATE_FILE), ()
    try:
        path, *budgets = jsonio.loads(text.encode())
        return os.fspath(path), tuple(
            Budget(str(id), math.inf if usd is None else float(usd), str(name)) for id, usd, name in budgets
        )
    except (ValueError, TypeError):
        raise UsageError(f"{ENVIRONMENT} is damaged; leave it to `pipebee budget` to set") from None


class Ledger:
    """What has been spent against each budget. Get one with `Ledger.open`."""

    def __init__(self, path: str) -> None:
        self.store = shared(open_store, path)
        self._owner = int.from_bytes(os.urandom(6))
        self._owners_fd: int | None = None
        self._turn = threading.Lock()
        self._settled = threading.Event()
        self._unsettled: list[tuple[Hold, float | None]] = []
        self.in_flight = InFlight()

    @staticmethod
    def open() -> "Ledger":
        return shared(Ledger, inherited()[0])

    def environment(self, budgets: Sequence[Budget]) -> dict[str, str]:
        """The variable that holds a child process to `budgets`, wherever its own state folder is."""
        listed = [[each.id, None if each.only_counts else each.usd, each.name] for each in budgets]
        return {ENVIRONMENT: jsonio.as_text([self.store.path, *listed])}

    def spent(self, budget: Budget) -> float:
        """USD counted against `budget`, requests in flight included."""
        rows = self.store.run("SELECT nano_usd FROM spend WHERE budget = ?", [budget.id])
        return rows[0][0] / NANO if rows else 0.0

    def mark_stopped(self, budget_id: str) -> None:
        self.store.run(
            "INSERT INTO spend VALUES (?, 0, 1, ?) ON CONFLICT (budget) DO UPDATE SET stopped = 1",
            (budget_id, time.time()),
        )

    def has_stopped(self, budget: Budget) -> bool:
        """Whether `budget` has ended some command early."""
        return bool(self.store.run("SELECT 1 FROM spend WHERE budget = ? AND stopped", [budget.id]))

    def tightest(self, budgets: Sequence[Budget]) -> tuple[Budget, float]:
        """The budget with the least left, and how many USD that is."""
        ids = [budget.id for budget in budgets]
        sql = f"SELECT budget, nano_usd FROM spend WHERE budget IN ({','.join('?' * len(ids))})"
        spent = dict(self.store.run(sql, ids))
        tightest = min(budgets, key=lambda budget: budget.usd * NANO - spent.get(budget.id, 0))
        return tightest, (tightest.usd * NANO - spent.get(tightest.id, 0) - 1) / NANO

    def reserve(
        self,
        budgets: Sequence[Budget],
        input_usd: float,
        token_usd: float,
        tokens: tuple[int, int],
        seconds: float,
        check: Callable[[], None],
    ) -> Hold:
        """Reserve `input_usd` and the most of `tokens` (least, most) of output, for at most `seconds`.

        If that does not fit, wait for requests in flight; then settle for less output; then raise
        BudgetError. `check` is called while waiting, and may raise.
        """
        ids = tuple(budget.id for budget in budgets)
        least, most = tokens
        with self._turn:  # first come, first served, so that a run stops at one place in its input
            self._register()
            while True:
                check()
                self.in_flight.check()
                self._settled.clear()
                self._settle_late()
                with self.store.transaction():
                    tightest, room = self.tightest(budgets)
                    room -= input_usd
                    affordable = most if room >= most * token_usd else int(room / token_usd) if token_usd else 0
                    affordable = affordable if room >= 0 else -1  # an embedding has input alone
                    if affordable == most or not self._may_get_back(tightest):
                        if affordable < least:
                            left = dollars(max(0, room + input_usd))
                            needed = dollars(input_usd + least * token_usd)
                            raise over_budget(tightest, f"{left} is left and a request may cost {needed}")
                        nano_usd = math.ceil((input_usd + affordable * token_usd) * NANO)
                        return Hold(self._hold(ids, nano_usd, seconds), ids, nano_usd, affordable, tightest)
                self._settled.wait(_POLL_SECONDS)

    def settle(self, hold: Hold, usd: float | None) -> None:
        """End a reservation at its true cost. With None the cost is unknown, and all of it stays spent.

        A ledger that cannot be written must not cost the caller its reply, so that is left to the next reservation.
        """
        try:
            self._settle(hold, usd)
        except UsageError as error:
            self._unsettled.append((hold, usd))
            self.store.warn(f"{error.cause}; requests that were in flight stay counted at their worst")
        finally:
            self.in_flight.remove(hold.id)
        self._settled.set()

    def _settle(self, hold: Hold, usd: float | None) -> None:
        with self.store.transaction():
            self.store.run("DELETE FROM holds WHERE id = ?", [hold.id])
            self.correct(hold.budget_ids, hold.nano_usd, usd)

    def _settle_late(self) -> None:
        while self._unsettled:
            self._settle(*self._unsettled[0])
            del self._unsettled[0]

    def correct(self, budget_ids: Sequence[str], held_nano_usd: int, usd: float | None) -> None:
        """Count the true cost, if it is known, in place of what was held."""
        if usd is not None:
            self._add(budget_ids, round(usd * NANO) - held_nano_usd)

    def _hold(self, ids: tuple[str, ...], nano_usd: int, seconds: float) -> int:
        self._add(ids, nano_usd)
        self.store.run("INSERT INTO holds VALUES (NULL, ?, ?, ?)", (self._owner, "\n".join(ids), time.time() + seconds))
        return int(self.store.run("SELECT last_insert_rowid()")[0][0])

    def _add(self, ids: Sequence[str], nano_usd: int) -> None:
        self.store.run(
            f"INSERT INTO spend (budget, nano_usd, touched) VALUES {','.join(['(?, ?, ?)'] * len(ids))}"
            " ON CONFLICT (budget) DO UPDATE SET nano_usd = nano_usd + excluded.nano_usd, touched = excluded.touched",
            [value for budget_id in ids for value in (budget_id, nano_usd, time.time())],
        )

    def _register(self) -> None:
        """Lock this process's byte of the owners file. The kernel unlocks it when we die, however we die."""
        if self._owners_fd is None:
            self._owners_fd = os.open(self.store.path + "-owners", os.O_CREAT | os.O_RDWR, 0o600)
            fcntl.lockf(self._owners_fd, fcntl.LOCK_EX, 1, self._owner)
            with self.store.transaction():
                self.store.run("DELETE FROM holds WHERE expires < ?", [time.time()])
                self.store.run("DELETE FROM spend WHERE touched < ?", [time.time() - _KEEP_SECONDS])

    def _may_get_back(self, budget: Budget) -> bool:
        """Whether a living process may yet give something back to `budget`."""
        sql = "SELECT DISTINCT owner FROM holds WHERE instr(budgets, ?) AND expires > ?"
        return any(self._is_alive(owner) for (owner,) in self.store.run(sql, (budget.id, time.time())))

    def _is_alive(self, owner: int) -> bool:
        if owner == self._owner or self._owners_fd is None:
            return True
        try:
            fcntl.lockf(self._owners_fd, fcntl.LOCK_SH | fcntl.LOCK_NB, 1, owner)
        except OSError:
            return True
        fcntl.lockf(self._owners_fd, fcntl.LOCK_UN, 1, owner)
        return False


class RunBudgets:
    """The budgets that hold one run: its `own`, those of the commands that it runs under, and the day's.

    An explicit ceiling replaces the run's default, which it either tightens or is meant to lift. It replaces the
    day's only if it is higher, since many small runs add up.
    """

    def __init__(self, config: Config, max_cost: float | None) -> None:
        outer, own = inherited()[1], SCOPED.get()
        if max_cost is not None:
            own += (Budget.new(max_cost, "--max-cost"),)
        if not (own or outer):
            own = (Budget.new(config.get("ai", "max_cost_run"), "ai.max_cost_run"),)
        self.own = own
        self._config, self._budgets = config, tuple(dict.fromkeys((*outer, *own)))

    @functools.cached_property
    def ledger(self) -> Ledger:
        return Ledger.open()

    def ceilings(self) -> list[Budget]:
        """Every budget that a request counts against."""
        day = today(self._config)
        is_lifted = any(each.usd > day.usd and not each.only_counts for each in self._budgets)
        if is_lifted and not any(each.is_default for each in self._budgets):
            day = replace(day, usd=math.inf)  # its total goes on
        return [*self._budgets, day]

    def reserve(self, worst: WorstCase, seconds: float, check: Callable[[], None]) -> Hold | None:
        """See `Ledger.reserve`. A call that is free needs no reservation."""
        if not (worst.input_usd or worst.token_usd):
            return None
        output = worst.min_tokens, worst.max_tokens
        hold = self.ledger.reserve(self.ceilings(), worst.input_usd, worst.token_usd, output, seconds, check)
        self.ledger.in_flight.add(hold.id)
        return hold


@contextlib.contextmanager
def scope(budgets: tuple[Budget, ...], *, whole_process: bool = False) -> Iterator[dict[str, str]]:
    """Hold the runs and the child processes begun in the block to `budgets`. Yields what tells a child so.

    The scope follows the context, which a new thread lacks unless it is copied. A command, being one run, can
    hold its `whole_process` instead.
    """
    from pipebee.core.process import CHILD_VARIABLES

    environment = Ledger.open().environment(list(dict.fromkeys((*inherited()[1], *budgets))))
    if whole_process:
        os.environ.update(environment)
    scoped, handed_down = SCOPED.set(budgets), CHILD_VARIABLES.set(environment)
    try:
        yield environment
    finally:
        SCOPED.reset(scoped)
        CHILD_VARIABLES.reset(handed_down)


def over_budget(budget: Budget, cause: str) -> BudgetError:
    ceiling = f"{budget.name} {dollars(budget.usd)}"
    return BudgetError(f"stopped by the budget ({ceiling}): {cause}; raise it and run again", budget.id)

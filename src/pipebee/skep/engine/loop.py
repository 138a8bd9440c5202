"""The loop of one bee: it enters a cell, then looks, decides and acts until it resolves."""

import asyncio
import contextvars
import copy
import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

from pipebee.core import jsonio, limits
from pipebee.core.errors import BudgetError, PipebeeError, RecordError, suggest
from pipebee.core.parallel import ordered_map
from pipebee.core.text import excerpt
from pipebee.skep.engine import events
from pipebee.skep.engine.bees import FAILED, Bee, Mind, Result, Spawn, Turn
from pipebee.skep.engine.cells import ACTING, RESOLVE, Action, Cell
from pipebee.skep.engine.keys import Keys, listing
from pipebee.skep.engine.tree import Tree, TreeStopped
from pipebee.skep.engine.views import BeeMemory, cut
from pipebee.tools.functions import function_tool, result_of

_ARGUMENT_CHARACTERS = 200
_DECISION = '{"action": NAME, "args": {...}}'


def resolve(outcome: Literal["succeeded", "failed"], summary: str) -> None:
    """Finish. The summary is all that whoever set your goal will see, so put the whole answer in it."""


_RESOLVE = Action(function_tool(resolve))


class _CellError(Exception):
    """A cell's own `enter` or `show` failed, which no decision could fix."""


class Context:
    """The `ctx` of an action: the bee that is acting."""

    def __init__(self, loop: "BeeLoop") -> None:
        self._loop = loop

    @property
    def state(self) -> Any:
        """What `enter` returned, with the updates since."""
        return self._loop.state

    @property
    def context(self) -> Mapping[str, Any]:
        """The run's context, which no bee can change and no mind is shown."""
        return self._loop.tree.context

    @property
    def bee(self) -> str:
        return self._loop.bee.id

    @property
    def goal(self) -> str:
        return self._loop.bee.goal

    @property
    def keys(self) -> frozenset[str]:
        return self._loop.bee.keys

    def update(self, **changes: Any) -> None:
        """Replace the state, a dict or an object, by a copy with these fields changed."""
        state = self._loop.state
        if state is None or isinstance(state, Mapping):
            state = {**(state or {}), **changes}
        elif dataclasses.is_dataclass(state) and not isinstance(state, type):
            state = dataclasses.replace(state, **changes)
        else:
            state = copy.copy(state)
            for name, value in changes.items():
                setattr(state, name, value)
        self._loop.state = state

    def observe(self, text: object) -> None:
        """Tell this bee something. What an action returns is observed too."""
        self._loop.observe(result_of(text).text)

    def spawn(
        self,
        cell: Cell,
        goal: str,
        input: Mapping[str, Any] | None = None,
        *,
        keys: Keys | None = None,
        mind: Mind | None = None,
    ) -> Result:
        """Send a bee into `cell` and wait for its result, which this bee is also shown."""
        return self._loop.spawn_all([Spawn(cell, goal, input or {}, keys, mind)])[0]

    def spawn_all(self, orders: Iterable[Spawn]) -> list[Result]:
        """Send many bees at once, and wait for their results, in order."""
        return self._loop.spawn_all(list(orders))


class BeeLoop:
    """Runs one bee, and holds its state and its memory."""

    def __init__(self, tree: Tree, bee: Bee, cell: Cell, mind: Mind) -> None:
        self.tree, self.bee = tree, bee
        self.state: Any = None
        self._cell, self._mind = cell, mind
        self._memory = BeeMemory()
        self._doing = ""
        self._has_observed = False

    def run(self, given: Mapping[str, Any]) -> Result:
        """The bee's result. An error that ends the whole run is left on the tree."""
        tree, bee = self.tree, self.bee
        enter_event = events.EnterEvent if bee.parent else events.QueenEnterEvent
        tree.emit(bee, enter_event(bee.cell, bee.goal, sorted(bee.keys)))
        acting = ACTING.set(Context(self))
        try:
            tree.check()
            self.state = self._call_cell("enter", lambda: self._cell.make_state(**given))
            result = self._work()
        except _CellError as fault:
            result = self._give_up(str(fault))
        except (TreeStopped, Exception) as error:
            if not isinstance(error, TreeStopped) and tree.stop(error):
                tree.emit(bee, events.ErrorEvent(_error_text(error)))
            result = Result(FAILED, _error_text(tree.error or error))
        except BaseException as interrupt:
            tree.stop(interrupt, silently=True)
            raise
        finally:
            ACTING.reset(acting)
        tree.resolve(bee, result)
        return result

    def observe(self, text: str) -> None:
        self._has_observed = True
        self._memory.observe(self._doing, text)
        self.tree.emit(self.bee, events.ObserveEvent(text))

    def spawn_all(self, spawns: list[Spawn]) -> list[Result]:
        tree, context = self.tree, contextvars.copy_context()
        tree.check()
        children = tree.admit(self.bee, spawns) if spawns else []

        def run(pair: tuple[Bee, Spawn]) -> Result:
            child, spawn = pair
            return context.copy().run(BeeLoop(tree, child, spawn.cell, spawn.mind or self._mind).run, spawn.input)

        batches = ordered_map(run, zip(children, spawns, strict=True), tree.jobs)
        results = [result for batch in batches for result in batch]
        tree.check()
        self._memory.report(children)
        return results

    def _work(self) -> Result:
        tree, bee = self.tree, self.bee
        actions = {**self._cell.actions, RESOLVE: _RESOLVE}
        specs = tuple(action.spec for action in actions.values() if action.locks <= bee.keys)
        decide: Any = getattr(self._mind, "decide", self._mind)
        charge = functools.partial(tree.charge, bee)
        faults = 0
        while bee.steps < tree.limits.turns:
            tree.check()
            if not (steps_left := tree.take_step()):
                return self._give_up(f"the tree has used all of its {tree.limits.steps:,} steps; raise --max-steps")
            turns_left = min(steps_left, tree.limits.turns - bee.steps)
            sight = self._call_cell("show", self._sight, turns_left)
            view = tree.renderer(sight)
            bee.steps += 1
            tree.emit(bee, events.ViewEvent(bee.steps, view, [spec["name"] for spec in specs]))
            self._doing = ""
            try:
                tree.slots.get()
                try:
                    tree.check()
                    decision = decide(Turn(bee.id, bee.cell, bee.goal, bee.steps, view, specs, charge))
                finally:
                    tree.slots.put(None)
                if result := self._act(decision, actions):
                    return result
                faults = 0
            except RecordError as fault:
                self._memory.observe(self._doing, str(fault), is_error=True)
                tree.emit(bee, events.ErrorEvent(str(fault)))
                if (faults := faults + 1) == limits.BEE_FAULTS:
                    return Result(FAILED, f"gave up after {faults} errors in a row; the last: {fault}")
        return self._give_up(f"no result after {tree.limits.turns:,} turns; raise --max-turns")

    def _sight(self, turns_left: int) -> Any:
        return self._memory.sight(self.bee, self._cell.show_state(self.state), turns_left)

    def _act(self, decision: object, actions: Mapping[str, Action]) -> Result | None:
        """Carry out a decision, or raise RecordError. Keys are checked here, whatever the mind was shown."""
        bee = self.bee
        if not (isinstance(decision, Mapping) and isinstance(name := decision.get("action"), str)):
            raise RecordError(f"a decision is {_DECISION}, not {excerpt(jsonio.as_text(decision))}")
        if not isinstance(args := {} if decision.get("args") is None else decision["args"], dict):
            raise RecordError(f"args must be an object, as in {_DECISION}")
        if (action := actions.get(name)) is None:
            offered = [each for each in actions if actions[each].locks <= bee.keys]
            raise RecordError(f"there is no action {excerpt(name)}; {suggest(name[:100], offered)}")
        if lacking := action.locks - bee.keys:
            raise RecordError(f"{name} is locked, and this bee lacks the key {listing(lacking)}")
        self._doing = f"{name} {cut(jsonio.as_text(args), _ARGUMENT_CHARACTERS)}".replace('"', "'") if args else name
        self._has_observed = False
        self.tree.emit(bee, events.ActionEvent(bee.steps, name, args))
        if action is not _RESOLVE:  # a result that has been paid for is kept, even as the run stops
            self.tree.check()
        done = action.tool.call(args)
        if done.is_error:
            raise RecordError(f"{name} failed: {done.text}")
        if action is _RESOLVE:
            return Result(args["outcome"], args["summary"])
        if done.text:
            self.observe(done.text)
        if done.attachments:
            self.observe(f"[not shown: {listing(each['type'] for each in done.attachments)}]")
        if not self._has_observed:  # a mind has no other record of what it has done
            self._memory.observe(self._doing, "done")
        return None

    def _call_cell(self, part: str, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            value = function(*arguments)
            return asyncio.run(value) if inspect.iscoroutine(value) else value
        except BudgetError:
            raise
        except (Exception, SystemExit) as error:
            raise _CellError(f"{part} of the cell {self.bee.cell} failed: {_error_text(error)}") from error

    def _give_up(self, reason: str) -> Result:
        self.tree.emit(self.bee, events.ErrorEvent(reason))
        return Result(FAILED, reason)


def _error_text(error: BaseException) -> str:
    return str(error) if isinstance(error, PipebeeError) else f"{type(error).__name__}: {error}"

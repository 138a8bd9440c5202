"""A bee's bounded memory, and the rendering of the view that its mind is shown."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from pipebee.core import limits
from pipebee.skep.engine.bees import Bee
from pipebee.skep.engine.markup import Markup, escape, tag

_WARNING_TURNS = 3
_GOAL_CHARACTERS = 120


@dataclass
class Observation:
    """What a bee saw. `after` is the action that led to it, with the start of its arguments."""

    after: str
    text: str
    is_error: bool = False
    markup: Markup = field(init=False)

    def __post_init__(self) -> None:
        self.markup = tag("error" if self.is_error else "observation", self.text, after=self.after or None)


@dataclass
class ChildResult:
    """A child's result, as its parent sees it."""

    bee: str
    goal: str
    outcome: str
    summary: str
    markup: Markup = field(init=False)

    def __post_init__(self) -> None:
        self.markup = tag("result", self.summary, bee=self.bee, goal=self.goal, outcome=self.outcome)


@dataclass(slots=True)
class Sight:
    """What a renderer makes a view of. `shown` is the cell's markup; the `earlier_` fields count what is forgotten."""

    goal: str
    cell: str
    shown: Markup
    observations: Sequence[Observation]
    earlier_observations: int
    results: Sequence[ChildResult]
    earlier_results: int
    turns_left: int


Renderer = Callable[[Sight], str]


def render(sight: Sight) -> str:
    """The built-in renderer."""
    parts: list[str] = [tag("goal", sight.goal), tag("cell", sight.shown, name=sight.cell)]
    if sight.results:
        parts += _section("results", sight.results, sight.earlier_results)
    if sight.observations:
        parts += _section("observations", sight.observations, sight.earlier_observations)
    if sight.turns_left <= _WARNING_TURNS:
        parts.append(tag("notice", f"Decisions left, counting this one: {sight.turns_left}. The last must resolve."))
    return "\n".join(parts)


def _section(name: str, items: Sequence[Observation | ChildResult], earlier: int) -> list[str]:
    opening = f'<{name} earlier_forgotten="{earlier}">' if earlier else f"<{name}>"
    return [opening, *[item.markup for item in items], f"</{name}>"]


def cut(text: str, length: int) -> str:
    """The start of `text`, and a word on how much is missing."""
    return text if len(text) <= length else f"{text[:length]} [{len(text) - length:,} more characters]"


class BeeMemory:
    """A bee's latest observations and its children's results, each within a size limit of its own."""

    def __init__(self) -> None:
        self._observations: deque[Observation] = deque()
        self._characters = self._forgotten = self._reported = 0
        self._reports: deque[ChildResult] = deque(maxlen=limits.CHILD_RESULTS)
        self._results: Sequence[ChildResult] = ()

    def observe(self, after: str, text: str, is_error: bool = False) -> None:
        kept = self._observations
        kept.append(Observation(after, cut(text, limits.OBSERVATION_CHARACTERS), is_error))
        self._characters += len(kept[-1].text)
        while len(kept) > limits.OBSERVATIONS or (self._characters > limits.OBSERVATION_CHARACTERS and len(kept) > 1):
            self._characters -= len(kept.popleft().text)
            self._forgotten += 1

    def report(self, children: Sequence[Bee]) -> None:
        self._reported += len(children)
        self._reports += [
            ChildResult(bee.id, cut(bee.goal, _GOAL_CHARACTERS), bee.result.outcome, bee.result.summary)
            for bee in children
            if bee.result
        ]
        share = _fair_share([len(each.summary) for each in self._reports], limits.CHILD_RESULT_CHARACTERS)
        self._results = [
            each
            if len(each.summary) <= share
            else ChildResult(each.bee, each.goal, each.outcome, cut(each.summary, share))
            for each in self._reports
        ]

    def sight(self, bee: Bee, shown: object, turns_left: int) -> Sight:
        markup = escape(shown)
        if len(markup) > limits.CELL_CHARACTERS:
            markup = Markup(cut(markup, limits.CELL_CHARACTERS))
        observations, earlier = tuple(self._observations), self._reported - len(self._results)
        return Sight(bee.goal, bee.cell, markup, observations, self._forgotten, self._results, earlier, turns_left)


def _fair_share(lengths: list[int], room: int) -> int:
    """The greatest length to cut texts at so that together they fit `room`."""
    for done, length in enumerate(sorted(lengths)):
        if length > (share := room // (len(lengths) - done)):
            return share
        room -= length
    return max(lengths, default=0)

"""The Python interface. `import pipebee` loads it on first use."""

import contextlib
import contextvars
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypedDict, TypeVar, Unpack

from pipebee.core import jsonio
from pipebee.core.errors import BudgetError, PipebeeError, RecordError, UsageError
from pipebee.core.records import Entry, Failure, Record, batched
from pipebee.llm import ask as asking
from pipebee.llm.ask import Answer, Question, prompt_messages
from pipebee.llm.budget import Budget, Ledger, inherited
from pipebee.llm.client import Client, Settings, drain
from pipebee.llm.mock import Mock, Pattern, rule
from pipebee.llm.schema import Schema
from pipebee.ops.filter import keep
from pipebee.ops.map import targets, transform
from pipebee.ops.requests import parse_messages

__all__ = [
    "Answer",
    "BudgetError",
    "PipebeeError",
    "RecordError",
    "UsageError",
    "ai",
    "ai_filter",
    "ai_map",
    "ai_stream",
    "ask",
    "budget",
    "mock",
]

Item = TypeVar("Item", bound=str | Mapping[str, Any])
Prompt = str | Sequence[dict[str, str]]
OnError = Callable[[Any, RecordError], object]

_budgets: contextvars.ContextVar[tuple[Budget, ...]] = contextvars.ContextVar("budgets", default=())
_mock: contextvars.ContextVar[Mock | None] = contextvars.ContextVar("mock", default=None)


class RunOptions(TypedDict, total=False):
    """Options that every call takes. They mean what the commands' flags mean."""

    model: str | None
    config: str | None
    max_cost: float | None
    cache: bool
    refresh: bool
    jobs: int | None
    timeout: float | None


class AskOptions(RunOptions, total=False):
    system: str
    schema: Any
    max_tokens: int | None
    temperature: float | None


def _client(operation: str, options: Mapping[str, Any]) -> Client:
    if unknown := options.keys() - RunOptions.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    _check_positive(jobs=options.get("jobs"), timeout=options.get("timeout"))
    return Client(operation, Settings(**options, budgets=_budgets.get(), mock=_mock.get()))


def _check_positive(**numbers: float | None) -> None:
    for name, number in numbers.items():
        if number is not None and not number > 0:
            raise UsageError(f"{name} must be above 0")


def _ask(prompt: Prompt, context: Any, options: Mapping[str, Any], stream: bool) -> Generator[str, None, Answer]:
    rest = dict(options)
    system, schema = rest.pop("system", ""), rest.pop("schema", None)
    about = "" if context is None else jsonio.as_text(context)
    if isinstance(prompt, str):
        messages = prompt_messages(prompt, about)
    else:
        own_system, messages = parse_messages([*prompt, *([{"role": "user", "content": about}] if about else [])])
        system = "\n\n".join(filter(None, [system, own_system]))
    schema = None if schema is None else Schema.parse(schema)
    question = Question(messages, system, schema, rest.pop("max_tokens", None), rest.pop("temperature", None))
    _check_positive(max_tokens=question.max_tokens)
    client = _client("ai", rest)

    def answering() -> Generator[str, None, Answer]:
        with client:
            return (yield from asking.ask(client, question, stream=stream))

    return answering()


def ask(prompt: Prompt, context: Any = None, **options: Unpack[AskOptions]) -> Answer:
    """The answer to a prompt, or to a list of {"role", "content"} messages, with its model and cost."""
    return drain(_ask(prompt, context, options, stream=False))


def ai(prompt: Prompt, context: Any = None, **options: Unpack[AskOptions]) -> Any:
    """The answer's text; with a `schema`, its checked value (an instance, for a pydantic model)."""
    answer, schema = ask(prompt, context, **options), options.get("schema")
    if schema is None:
        return answer.text
    return schema.model_validate(answer.data) if hasattr(schema, "model_validate") else answer.data


def ai_stream(prompt: Prompt, context: Any = None, **options: Unpack[AskOptions]) -> Generator[str, None, Answer]:
    """The answer's text, piece by piece as it is written."""
    return _ask(prompt, context, options, stream=True)


class _Given(dict[str, Any]):
    """The record of an item that is not itself a dict."""

    item: Any


def _records(items: Iterable[Any]) -> Iterator[Entry]:
    for number, item in enumerate(items, 1):
        if isinstance(item, dict):
            yield Record(item, "item", number)
        else:
            data = _Given(item if isinstance(item, Mapping) else {"text": item})
            data.item = item
            yield Record(data, "item" if isinstance(item, Mapping) else _BARE, number)


_BARE = "text"


def _item(record: Record) -> Any:
    return record.data.item if isinstance(record.data, _Given) else record.data


def _batches(items: Iterable[Any]) -> Iterator[list[Entry]]:
    if isinstance(items, str | bytes | Mapping):
        raise TypeError("items must be an iterable of strings or dicts, not one of them")
    return batched(_records(items))


def _results(
    client: Client,
    batches: Generator[list[Entry], None, None],
    result: Callable[[Record], Any],
    on_error: OnError | None,
) -> Generator[Any, None, None]:
    with client, contextlib.closing(batches):
        for batch in batches:
            for entry in batch:
                if not isinstance(entry, Failure):
                    yield result(entry)
                    continue
                error = RecordError(f"item {entry.record.line}: {entry.reason}")
                if on_error is None:
                    raise error
                on_error(_item(entry.record), error)


def _names(fields: str | Sequence[str]) -> Sequence[str]:
    return [fields] if isinstance(fields, str) else fields


def ai_filter(
    items: Iterable[Item],
    criterion: str,
    *,
    fields: str | Sequence[str] = (),
    invert: bool = False,
    pack: int | None = None,
    threshold: float | None = None,
    on_error: OnError | None = None,
    **options: Unpack[RunOptions],
) -> Generator[Item, None, None]:
    """The items that meet `criterion`, lazily and in order.

    An item that cannot be answered raises RecordError in its place, unless `on_error` takes it.
    """
    client = _client("filter", options)
    kept = keep(
        _batches(items), criterion, client, fields=_names(fields), invert=invert, pack=pack, threshold=threshold
    )
    return _results(client, kept, _item, on_error)


def ai_map(
    items: Iterable[str | Mapping[str, Any]],
    instruction: str,
    *,
    fields: str | Sequence[str] = (),
    schema: Any = None,
    as_: str | None = None,
    pack: int | None = None,
    max_tokens: int | None = None,
    on_error: OnError | None = None,
    **options: Unpack[RunOptions],
) -> Generator[Any, None, None]:
    """The result for each item, lazily and in order. Failures are as in `ai_filter`.

    A dict gives a new dict, as `ai-map` writes it. So does a string, given a `schema` or `as_`; otherwise
    it gives a string.
    """
    _check_positive(max_tokens=max_tokens)
    client = _client("map", options)
    shape = None if schema is None else Schema.parse(schema)
    plain = targets(shape, as_) == ["text"] and not shape
    mapped = transform(
        _batches(items),
        instruction,
        client,
        fields=_names(fields),
        schema=shape,
        into=as_,
        pack=pack,
        max_tokens=max_tokens,
    )
    return _results(client, mapped, lambda r: r.data["text"] if plain and r.source == _BARE else r.data, on_error)


class BudgetScope:
    """What `budget` yields."""

    def __init__(self, budgets: tuple[Budget, ...]) -> None:
        self._budgets = budgets
        self._ledger = Ledger.open()

    @property
    def spent(self) -> float:
        """USD counted so far, requests in flight included."""
        return self._ledger.spent(self._budgets[-1])

    @property
    def env(self) -> dict[str, str]:
        """An environment that holds a child process to this budget too."""
        return {**os.environ, **self._ledger.environment([*inherited()[1], *self._budgets])}


@contextlib.contextmanager
def budget(usd: float) -> Iterator[BudgetScope]:
    """Hold all calls begun in the block to one ceiling. Blocks nest."""
    budgets = (*_budgets.get(), Budget.new(usd, "pipebee.budget"))
    token = _budgets.set(budgets)
    try:
        yield BudgetScope(budgets)
    finally:
        _budgets.reset(token)


@contextlib.contextmanager
def mock(rules: Mapping[Any, Any] | Iterable[tuple[Pattern, Any]], *, only: bool = True) -> Iterator[None]:
    """Answer calls begun in the block from `rules`, then from those of enclosing blocks.

    A pattern is a regular expression or a predicate; a reply is a value or a function of the text. What
    no rule matches fails, unless `only` is false.
    """
    scoped, outer = Mock(only=only), _mock.get()
    pairs = rules.items() if isinstance(rules, Mapping) else rules
    scoped.rules = [rule(pattern, reply) for pattern, reply in pairs] + (outer or scoped).rules
    scoped.only = scoped.only or bool(outer and outer.only)
    token = _mock.set(scoped)
    try:
        yield
    finally:
        _mock.reset(token)

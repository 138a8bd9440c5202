"""The calls that reach outside a program: to a model, a tool or a file."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from pipebee.core import jsonio
from pipebee.core.errors import RecordError
from pipebee.ss.language.nodes import Call, Infer, Invocation, Recommend
from pipebee.ss.language.signatures import BUILT_IN, READS, WRITES
from pipebee.ss.vm.builtin import FUNCTIONS
from pipebee.ss.vm.host import Host
from pipebee.ss.vm.scheduler import CallScheduler
from pipebee.ss.vm.values import ModelText, as_path

if TYPE_CHECKING:
    from pipebee.llm.schema import Schema

Details = dict[str, Any]


class Plan(NamedTuple):
    """How to make a call. `run` takes the settled values, and may add to the details of its event.

    A `quick` call needs no thread.
    """

    kind: Literal["model", "read", "effect"]
    run: Callable[[list[Any], Details], Any]
    quick: bool = False
    is_journaled: bool = True


def plan_call(call: Invocation, host: Host, scheduler: CallScheduler, run_name: str, number: int) -> Plan:
    """The plan for a run's call. Its `run` takes the values of the positional arguments and then of the named ones."""
    match call:
        case Call() if call.name in BUILT_IN and call.name not in host.import_kinds:
            return _built_in(host, call.name, run_name, number)
        case Infer():
            return _ask(host, host.schema(call), lambda values: ("", jsonio.as_text(values[0])), call.model or None)
        case Recommend(_, selections):
            from pipebee.ss.vm.recommend import recommend

            return Plan("model", lambda values, _: recommend(selections, values, host.client()))
        case Call() if call.name in host.skills:
            return _skill(host, call)
        case Call():
            return _tool(host, scheduler, call)
    raise TypeError(call)


def _split(call: Call, values: list[Any]) -> tuple[list[Any], dict[str, Any]]:
    return values[: len(call.args)], dict(zip(call.named, values[len(call.args) :], strict=True))


def _ask(
    host: Host, schema: "Schema | None", words: Callable[[list[Any]], tuple[str, str]], model: str | None = None
) -> Plan:
    """The plan for asking a model. `words` gives the system prompt and the prompt."""
    from pipebee.llm.ask import ask
    from pipebee.llm.questions import Question
    from pipebee.llm.replies import drain
    from pipebee.llm.types import Message

    def run(values: list[Any], details: Details) -> Any:
        system, prompt = words(values)
        if not prompt.strip():
            raise RecordError("the prompt is empty")
        question = Question((Message("user", prompt),), system, schema, max_tokens=host.max_tokens, model=model)
        answer = drain(ask(host.client(), question))
        details.update((name, value) for name, value in answer.fields(with_data=False).items() if name != "text")
        return answer.data if schema else ModelText(answer.text.strip())

    return Plan("model", run)


def _skill(host: Host, call: Call) -> Plan:
    def words(values: list[Any]) -> tuple[str, str]:
        positional, named = _split(call, values)
        lines = [*map(jsonio.as_text, positional), *(f"{key}: {jsonio.as_text(value)}" for key, value in named.items())]
        instructions = host.imports.instructions(call.name)
        return (instructions, "\n".join(lines)) if values else ("", instructions)

    return _ask(host, None, words)


def _tool(host: Host, scheduler: CallScheduler, call: Call) -> Plan:
    if not host.imports.is_open(call.name) and scheduler.last_effect:
        scheduler.wait(scheduler.last_effect)  # a server may read, as it starts, what the script has written
    tool = host.imports.tool(call.name)

    def run(values: list[Any], details: Details) -> Any:
        if host.journal and not tool.read_only:
            host.journal.files.before_change(None)
        try:
            return tool.call(*_split(call, values))
        except RecordError as error:
            _check_budget(host, error)
            raise

    return Plan("read" if tool.read_only else "effect", run)


def _check_budget(host: Host, failure: RecordError) -> None:
    """A tool in another process reports a budget stop as a failure, which a `try` must not catch."""
    from pipebee.llm.spending import budget

    client = host.client()
    for each in (*client.own_budgets, *budget.inherited()[1]):
        if client.ledger.has_stopped(each):
            raise budget.over_budget(each, f"a tool failed: {failure}")


def _built_in(host: Host, name: str, run_name: str, number: int) -> Plan:
    journal = host.journal

    def run(values: list[Any], details: Details) -> Any:
        if journal and name in READS:
            return journal.files.read(name, *values)
        if journal and name in WRITES:
            journal.files.before_change(as_path(values[0]))
        if journal and name == "append_to_file":
            return FUNCTIONS[name](*values, functools.partial(journal.unwritten, run_name, number))
        if journal and name == "write":
            return FUNCTIONS[name](*values, journal.note_scratch)
        if name != "print":
            return FUNCTIONS[name](*values)
        host.on_print(text := " ".join(map(jsonio.as_text, values)))
        return text

    return Plan("read" if name in READS else "effect", run, quick=True)

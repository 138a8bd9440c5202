"""The calls that reach outside a program: to a model, a tool or a file."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from pipebee.core import jsonio
from pipebee.core.errors import RecordError
from pipebee.ss.language.ir import Instruction
from pipebee.ss.language.signatures import READS
from pipebee.ss.vm.builtin import FUNCTIONS

if TYPE_CHECKING:
    from pipebee.ss.vm.host import Host
    from pipebee.ss.vm.machine import Machine

Details = dict[str, Any]


class Plan(NamedTuple):
    """`run` takes the settled values, and may add to the details of its event. A `quick` one needs no thread."""

    kind: Literal["model", "read", "effect"]
    run: Callable[[list[Any], Details], Any]
    quick: bool = False


def starter(instruction: Instruction, import_kind: str) -> Callable[["Machine", list[Any]], Any]:
    """A function that starts the instruction's call, given the values of its `args` and then of its `named`."""
    name = instruction.get("name", "")
    owner, _, member = name.partition(".")
    has_instructions = import_kind in ("prompt", "skill")
    if instruction["op"] != "CALL":
        planner = _infer if instruction["op"] == "INFER" else _recommend
    elif has_instructions and member == "instructions":
        return lambda machine, values: machine.host.imports.instructions(owner)
    else:
        planner = _skill if has_instructions and not member else _tool if import_kind else _built_in
    label = f"%{name}" if name else instruction["op"].lower()
    return lambda machine, values: machine.call(label, values, functools.partial(planner, machine, instruction))


def _split(instruction: Instruction, values: list[Any]) -> tuple[list[Any], dict[str, Any]]:
    count = len(instruction["args"])
    return values[:count], dict(zip(instruction.get("named", ()), values[count:], strict=True))


def _asking(host: "Host", instruction: Instruction, words: Callable[[list[Any]], tuple[str, str]]) -> Plan:
    """`words` gives the system prompt and the prompt."""
    from pipebee.llm.ask import Question, ask
    from pipebee.llm.client import drain
    from pipebee.llm.types import Message

    schema = host.schema(instruction)

    def run(values: list[Any], details: Details) -> Any:
        system, prompt = words(values)
        if not prompt.strip():
            raise RecordError("the prompt is empty")
        answer = drain(ask(host.client(), Question((Message("user", prompt),), system, schema)))
        details.update((name, value) for name, value in answer.fields(with_data=False).items() if name != "text")
        return answer.data if schema else answer.text.strip()

    return Plan("model", run)


def _infer(machine: "Machine", instruction: Instruction) -> Plan:
    return _asking(machine.host, instruction, lambda values: ("", jsonio.as_text(values[0])))


def _skill(machine: "Machine", instruction: Instruction) -> Plan:
    def words(values: list[Any]) -> tuple[str, str]:
        positional, named = _split(instruction, values)
        lines = [*map(jsonio.as_text, positional), *(f"{key}: {jsonio.as_text(value)}" for key, value in named.items())]
        instructions = machine.host.imports.instructions(instruction["name"])
        return (instructions, "\n".join(lines)) if values else ("", instructions)

    return _asking(machine.host, instruction, words)


def _recommend(machine: "Machine", instruction: Instruction) -> Plan:
    from pipebee.ss.vm.recommend import recommend

    return Plan("model", lambda values, _: recommend(instruction["selections"], values, machine.host.client()))


def _tool(machine: "Machine", instruction: Instruction) -> Plan:
    imports = machine.host.imports
    if not imports.is_open(instruction["name"]) and machine.work.last_effect:
        machine.work.wait(machine.work.last_effect)  # a server may read, as it starts, what the script has written
    tool = imports.tool(instruction["name"])
    return Plan("read" if tool.read_only else "effect", lambda values, _: tool.call(*_split(instruction, values)))


def _built_in(machine: "Machine", instruction: Instruction) -> Plan:
    name, journal, call = instruction["name"], machine.host.journal, machine.calls

    def run(values: list[Any], details: Details) -> Any:
        if journal and name == "append_to_file":
            return FUNCTIONS[name](*values, functools.partial(journal.unwritten, machine.name, call))
        if journal and name == "write":
            return FUNCTIONS[name](*values, journal.note_scratch)
        if name != "print":
            return FUNCTIONS[name](*values)
        machine.host.on_print(text := " ".join(map(jsonio.as_text, values)))
        return text

    return Plan("read" if name in READS else "effect", run, quick=True)

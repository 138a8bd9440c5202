"""The program and the inputs for a call to an imported script, or to one of its functions."""

from typing import Any

from pipebee.core.errors import RecordError, UsageError, suggest
from pipebee.ss.language.ir import Program, partners
from pipebee.ss.language.nodes import Call, Def, Halt, Import, Instruction, Register, Return
from pipebee.ss.language.signatures import call_error
from pipebee.ss.vm.inputs import bind, by_name


def program_for(call: Call, script: Program) -> Program:
    """The script itself, or for `%script.name` a program that only calls that function. Raises UsageError."""
    if not (name := call.name.partition(".")[2]):
        given = by_name(script, call.args, call.named)
        for each in script.inputs:
            if each.name not in given and not each.default:
                raise UsageError(f"%{call.name} needs its input {each.name}")
        return script
    if not (function := script.functions.get(name)):
        raise UsageError(f"{script.source} has no function {name}; {suggest(name, script.functions)}")
    if fault := call_error(Call(call.args, name, call.named), {name: function.params}, {}):
        raise UsageError(fault)
    code, partner, line = script.instructions, partners(script.instructions), function.line
    kept: list[Instruction] = [each for each in code if isinstance(each, Import)]
    for index, instruction in enumerate(code):
        kept += code[index : partner[index] + 1] if isinstance(instruction, Def) else []
    kept.append(Call([Register(param) for param in function.params], name, to="1", line=line))
    return script._replace(
        inputs=[], outputs=[], instructions=[*kept, Return(Register("1"), line=line), Halt(line=line)]
    )


def inputs_for(call: Call, program: Program, values: list[Any]) -> dict[str, Any]:
    """The registers that `program_for(call, ...)` starts with. Raises RecordError."""
    positional, named = values[: len(call.args)], dict(zip(call.named, values[len(call.args) :], strict=True))
    if name := call.name.partition(".")[2]:
        return {**dict(zip(program.functions[name].params, positional, strict=False)), **named}
    try:
        return bind(program, by_name(program, positional, named))
    except UsageError as error:
        raise RecordError(str(error)) from None

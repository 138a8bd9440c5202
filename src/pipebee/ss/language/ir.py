"""The intermediate representation (IR): a Program, and its form as JSON Lines. docs/ss-vm.md describes the format."""

from collections import Counter
from typing import Any, NamedTuple

from pipebee.core import jsonio
from pipebee.core.errors import UsageError
from pipebee.ss.language.codec import InvalidIR, read_fields, read_instruction, to_json
from pipebee.ss.language.nodes import (
    OPENS_BLOCK,
    Assign,
    Break,
    Call,
    Continue,
    Def,
    Else,
    End,
    Expression,
    Halt,
    If,
    Import,
    Infer,
    Instruction,
    Invocation,
    Loop,
    Recommend,
    Register,
    Try,
    literal,
)
from pipebee.ss.language.signatures import INPUT_TYPES, OUTPUT_TYPES, call_error, import_kind, is_reserved

FORMAT = "pipebee-ss"
VERSION = 1


class Declared(NamedTuple):
    """An input or an output. `path` is the expression that names the file of an `output ... as file`."""

    name: str
    type: str
    line: int
    path: Expression | None = None
    default: Expression | None = None

    def describe(self) -> dict[str, Any]:
        """Its name and type, and its default value if it has one."""
        return {"name": self.name, "type": self.type, **({"default": literal(self.default)} if self.default else {})}


class Program(NamedTuple):
    """A compiled script. `source` names the script in messages, and its imports are found from `folder`."""

    source: str
    folder: str
    inputs: list[Declared]
    outputs: list[Declared]
    instructions: list[Instruction]

    def records(self) -> list[dict[str, Any]]:
        """The IR: the header, then the instructions."""
        header: dict[str, Any] = {"format": FORMAT, "version": VERSION, "source": self.source, "folder": self.folder}
        for key, declared in (("inputs", self.inputs), ("outputs", self.outputs)):
            header[key] = [
                {name: to_json(value) for name, value in each._asdict().items() if value} for each in declared
            ]
        return [header, *map(to_json, self.instructions)]

    @property
    def functions(self) -> dict[str, Def]:
        return {each.name: each for each in self.instructions if isinstance(each, Def)}

    @property
    def imports(self) -> dict[str, Import]:
        return {each.name: each for each in self.instructions if isinstance(each, Import)}

    @property
    def lists(self) -> set[str]:
        """The registers that `%append` adds to. Until it has, each is an empty list."""
        appends = (each for each in self.instructions if isinstance(each, Call) and each.name == "append")
        return {each.args[0].name for each in appends if isinstance(each.args[0], Register)}

    def set_once(self) -> dict[str, Expression | None]:
        """The registers that are set in only one place, each with the expression assigned, or None for an input."""
        found: dict[str, Expression | None] = dict.fromkeys(["prompt", *(each.name for each in self.inputs)])
        changes = Counter(found.keys())
        for each in self.instructions:
            match each:
                case Assign(to, value):
                    changes[to] += 1
                    found[to] = value
                case Call([Register(name), *_], "append"):
                    changes.update([name, each.to])
                case Loop(to=to) | Try(to=to) | Invocation(to=to):
                    changes[to] += 1
                case Def(params=params):
                    changes.update(params)
        return {name: value for name, value in found.items() if changes[name] == 1}


def partners(instructions: list[Instruction]) -> dict[int, int]:
    """The index of the Else or End that closes each block, and of the instruction that each End closes."""
    found: dict[int, int] = {}
    blocks: list[int] = []
    for index, each in enumerate(instructions):
        if isinstance(each, (Else, End)):
            if not blocks or (isinstance(each, Else) and not isinstance(instructions[blocks[-1]], If | Try)):
                raise InvalidIR(f"this {each.op} closes nothing", index)
            if isinstance(each, End) and isinstance(instructions[blocks[-1]], Try):
                raise InvalidIR("this END closes a TRY that has no ELSE", index)
            found[index], found[blocks[-1]] = blocks[-1], index
            blocks.pop()
        if blocks and isinstance(each, (Def, Import, Halt)):
            raise InvalidIR(f"{each.op} comes before the END of a block", index)
        if isinstance(each, (Break, Continue)) and not any(isinstance(instructions[at], Loop) for at in blocks):
            raise InvalidIR(f"this {each.op} is in no LOOP", index)
        if isinstance(each, OPENS_BLOCK):
            blocks.append(index)
    return found


def is_ir(text: str) -> bool:
    """Whether a text is IR. No script starts with a brace."""
    return text.lstrip().startswith("{")


def read(text: str, name: str) -> Program:
    """The program in some IR, after checking all of it. Raises UsageError."""
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if not lines:
        raise UsageError(f"{name}: there is no program; pipe in what ss-decode writes, or use -p FILE")
    if not is_ir(text):
        raise UsageError(f"{name}:{lines[0][0]}: this is not IR; pass a script through ss-decode, or use -p FILE")
    try:
        header, *records = (_object(line, index) for index, (_, line) in enumerate(lines, -1))
        program = _program(header, records)
        _check(program)
    except InvalidIR as invalid:
        raise UsageError(f"{name}:{lines[invalid.index + 1][0]}: invalid IR: {invalid}") from None
    return program


def _object(line: str, index: int) -> dict[str, Any]:
    try:
        if isinstance(value := jsonio.loads(line.encode(errors="replace")), dict):
            return value
    except ValueError:
        pass
    raise InvalidIR("this line is not a whole JSON object; decode the script again", index)


def _program(header: dict[str, Any], records: list[dict[str, Any]]) -> Program:
    if header.get("format") != FORMAT:
        raise InvalidIR("the header is missing; records are read with -p FILE --each")
    if header.get("version") != VERSION:
        raise InvalidIR(f"it is not of version {VERSION}; decode the script again")
    read_fields(header, ("format", "version", "source", "folder", "inputs", "outputs"))
    inputs = [_declared(each, INPUT_TYPES, has_path=False) for each in header["inputs"]]
    outputs = [_declared(each, OUTPUT_TYPES, has_path=each.get("type") == "file") for each in header["outputs"]]
    instructions = []
    for index, record in enumerate(records):
        instructions.append(read_instruction(record, index))
        if isinstance(instructions[-1], Halt) and index != len(records) - 1:
            raise InvalidIR("more follows the HALT", index + 1)
    if not instructions or not isinstance(instructions[-1], Halt):
        raise InvalidIR("it ends without HALT, so it was cut off; decode the script again", len(records) - 1)
    return Program(header["source"], header["folder"], inputs, outputs, instructions)


def _declared(record: dict[str, Any], types: tuple[str, ...], *, has_path: bool) -> Declared:
    others = ["path"] if has_path else ["default"] if types is INPUT_TYPES else []
    declared = Declared(**read_fields(record, ["name", "type", "line", *others], ["default"]))
    if declared.type not in types:
        raise InvalidIR(f"{declared.name} is not of a known type")
    return declared


def _check(program: Program) -> None:
    """Check what no single instruction shows: blocks, names and the arguments of calls."""
    partners(program.instructions)
    functions = {name: each.params for name, each in program.functions.items()}
    imports = {name: each.kind for name, each in program.imports.items()}
    names: set[str] = set()
    for index, each in enumerate(program.instructions):
        match each:
            case Call() if fault := call_error(each, functions, imports):
                raise InvalidIR(fault, index)
            case Infer(args) if len(args) != 1:
                raise InvalidIR("INFER has the wrong number of args", index)
            case Recommend(args, selections) if len(args) != sum(map(len, selections)):
                raise InvalidIR("RECOMMEND has the wrong number of args", index)
            case Import(_, kind, source) if import_kind(source, kind == "skill") != kind:
                raise InvalidIR("its source is not of its kind", index)
            case Def(name) | Import(name):
                if name in names or "." in name or is_reserved(name, isinstance(each, Def)):
                    raise InvalidIR(f"the name {name} cannot be used", index)
                names.add(name)

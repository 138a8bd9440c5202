"""Checked statements to the IR. Each call becomes an instruction of its own, so expressions are left pure."""

from typing import Any

from pipebee.ss.language.checker import needs_prompt
from pipebee.ss.language.ir import Declared, Instruction, Program
from pipebee.ss.language.tree import Call, Expression, Statement


def compile_program(statements: list[Statement], source: str, folder: str) -> Program:
    compiler = _Compiler()
    for statement in statements:
        compiler.add(statement)
    inputs, outputs = (
        [Declared(s.name, s.fields["type"], s.token.line, s.value) for s in statements if s.kind == kind]
        for kind in ("input", "output")
    )
    if needs_prompt(statements):
        inputs = [Declared("prompt", "string", 1)]
    halt = {"op": "HALT", "line": statements[-1].token.line if statements else 1}
    return Program(source, folder, inputs, outputs, [*compiler.instructions, halt])


class _Compiler:
    def __init__(self) -> None:
        self.instructions: list[Instruction] = []
        self._ends: list[int] = []  # how many ENDs each open block owes: an elif opens an IF within an ELSE
        self._origin: dict[str, Any] = {}
        self._temporaries = 0

    def add(self, statement: Statement) -> None:
        kind, name, value = statement.kind, statement.name, statement.value or []
        self._origin = {"line": statement.token.line, **({"vibe": statement.vibe} if statement.vibe else {})}
        self._temporaries = 0
        if kind in ("else", "elif"):
            self._emit("ELSE")
        if kind == "assign" and value[0] == "call":
            self._call(value[1], name)
        elif kind == "assign":
            self._emit("ASSIGN", to=name or self._temporary(), value=self._pure(value))
        elif kind in ("if", "elif", "return"):
            self._emit("RETURN" if kind == "return" else "IF", value=self._pure(value))
        elif kind == "for":
            self._emit("LOOP", to=name, value=self._pure(value))
        elif kind in ("def", "import"):
            self._emit(kind.upper(), name=name, **statement.fields)
        elif kind == "end":
            for _ in range(self._ends.pop()):
                self._emit("END")
        if kind == "elif":
            self._ends[-1] += 1
        elif kind in ("if", "for", "def"):
            self._ends.append(1)

    def _emit(self, op: str, **fields: Any) -> None:
        self.instructions.append({"op": op, **self._origin, **fields})

    def _temporary(self) -> str:
        """A register that no script can name."""
        self._temporaries += 1
        return str(self._temporaries)

    def _call(self, call: Call, to: str) -> None:
        fields = {**({"to": to} if to else {}), **call.fields, "args": [self._pure(each) for each in call.arguments]}
        if call.named:
            fields["named"] = {name: self._pure(value) for name, value in call.named.items()}
        self._emit(call.op, **fields)

    def _pure(self, value: Expression) -> Expression:
        op = value[0]
        if op in ("const", "reg", "field", "text"):
            return value
        if op == "call":
            self._call(value[1], to := self._temporary())
            return ["reg", to]
        if op in ("and", "or") and any(map(_has_call, value[2:])):  # a call on the right is made only if it is needed
            result = ["reg", to := self._temporary()]
            for index, part in enumerate(value[1:]):
                if index:
                    self._emit("IF", value=result if op == "and" else ["not", result])
                self._emit("ASSIGN", to=to, value=[op, self._pure(part)])
                if index:
                    self._emit("END")
            return result
        return [op, *map(self._pure, value[1:])]


def _has_call(value: Any) -> bool:
    return isinstance(value, list) and value[0] != "const" and (value[0] == "call" or any(map(_has_call, value[1:])))

"""The compiler from checked statements to the IR. Each call becomes an instruction, which leaves expressions pure."""

from dataclasses import replace

from pipebee.ss.language.checker import needs_prompt
from pipebee.ss.language.ir import Declared, Program
from pipebee.ss.language.nodes import (
    Assign,
    Call,
    Def,
    Else,
    End,
    Expression,
    Fail,
    Halt,
    If,
    Instruction,
    Invocation,
    Loop,
    Operation,
    Register,
    Return,
    Try,
)
from pipebee.ss.language.tree import CallSite, Declaration, Elif, InputStatement, Statement


def compile_program(statements: list[Statement], source: str, folder: str) -> Program:
    program = Program(source, folder, [Declared("prompt", "string", 1)] if needs_prompt(statements) else [], [], [])
    compiler = _Compiler(program)
    for statement in statements:
        compiler.add(statement)
    program.instructions.append(Halt(line=statements[-1].token.line if statements else 1))
    return program


class _Compiler:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._ends: list[int] = []  # how many Ends each open block needs: an elif opens an If within an Else
        self._statement: Statement
        self._temporaries = 0

    def add(self, statement: Statement) -> None:
        self._statement, self._temporaries = statement, 0
        match node := statement.node:
            case Declaration(name, kind, path, default):
                declared = self._program.inputs if isinstance(node, InputStatement) else self._program.outputs
                declared.append(Declared(name, kind, statement.token.line, path, default))
            case Assign(to, CallSite(call)):
                self._call(call, to)
            case Assign(to, value):
                self._emit(Assign(to or self._temporary(), self._pure(value)))
            case If(value) | Loop(_, value) | Return(value) | Fail(value):
                self._emit(replace(node, value=self._pure(value)))
            case Elif(value):
                self._emit(Else())
                self._emit(If(self._pure(value)))
                self._ends[-1] += 1
            case End():
                for _ in range(self._ends.pop()):
                    self._emit(End())
            case Instruction():
                self._emit(node)
        if isinstance(node, If | Try | Loop | Def):
            self._ends.append(1)

    def _emit(self, instruction: Instruction) -> None:
        instruction.line, instruction.vibe = self._statement.token.line, self._statement.vibe
        self._program.instructions.append(instruction)

    def _temporary(self) -> str:
        """A register that no script can name."""
        self._temporaries += 1
        return str(self._temporaries)

    def _call(self, call: Invocation, to: str) -> None:
        call = replace(call, to=to, args=list(map(self._pure, call.args)))
        if isinstance(call, Call):
            call.named = {name: self._pure(value) for name, value in call.named.items()}
        self._emit(call)

    def _pure(self, value: Expression) -> Expression:
        """Emit the calls in an expression, and return one that reads their results."""
        match value:
            case CallSite(call):
                self._call(call, to := self._temporary())
                return Register(to)
            case Operation("and" | "or" as operator, [first, *rest]) if any(map(_has_call, rest)):
                result = Register(self._temporary())
                self._emit(Assign(result.name, Operation(operator, [self._pure(first)])))
                for operand in rest:  # a call on the right is made only if it is needed
                    self._emit(If(result if operator == "and" else Operation("not", [result])))
                    self._emit(Assign(result.name, Operation(operator, [self._pure(operand)])))
                    self._emit(End())
                return result
            case Operation(operator, operands):
                return Operation(operator, list(map(self._pure, operands)))
        return value


def _has_call(value: Expression) -> bool:
    return any(map(_has_call, value.operands)) if isinstance(value, Operation) else isinstance(value, CallSite)

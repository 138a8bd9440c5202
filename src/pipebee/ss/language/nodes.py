"""The expressions and instructions that the syntax tree and the IR are made of.

A new operator is a row of OPERATORS. A new instruction is a class here, listed in INSTRUCTIONS: its name in
capitals is its op, and its fields are those of its JSON form.
"""

import sys
from dataclasses import dataclass, field
from typing import Any, NamedTuple, dataclass_transform

Shape = str | list["Shape"] | dict[str, "Shape"]  # the type after `infer "..." as`

COMPARISONS = ("==", "!=", "<", ">", "<=", ">=")
TEXT_TESTS = ("in", "starts with", "ends with")
ARITHMETIC = ("+", "-", "*", "/")
# How many operands each operator may have. Those of an object are its keys and values, alternating.
OPERATORS = {
    "list": range(sys.maxsize),
    "object": range(0, sys.maxsize, 2),
    **dict.fromkeys(("text", "and", "or"), range(1, sys.maxsize)),
    **dict.fromkeys(("not", "escape"), range(1, 2)),
    **dict.fromkeys((*COMPARISONS, *TEXT_TESTS, *ARITHMETIC, "item", "item?"), range(2, 3)),
}


@dataclass_transform(field_specifiers=(field,))
class SyntaxNode:
    """A base that makes each subclass a dataclass. They share two methods, since generating those slows start-up."""

    def __init_subclass__(cls) -> None:
        dataclass(eq=False, repr=False)(cls)

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and vars(self) == vars(other)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({vars(self)})"


class Expression(SyntaxNode):
    """Something that has a value. In the IR, no expression makes a call."""


class Const(Expression):
    """A literal."""

    value: str | int | float | bool | None


class Register(Expression):
    """`$name`."""

    name: str


class Field(Expression):
    """`$base.a.b`."""

    base: Expression
    names: list[str]


class Operation(Expression):
    """One of OPERATORS, applied to its operands."""

    operator: str
    operands: list[Expression]


NULL = Const(None)


def literal(expression: Expression) -> Any:
    """The value of a constant, or of a list or an object of them. Raises ValueError for any other expression."""
    match expression:
        case Const(value):
            return value
        case Operation("list", items):
            return list(map(literal, items))
        case Operation("object", parts):
            return {str(literal(key)): literal(value) for key, value in zip(parts[::2], parts[1::2], strict=True)}
    raise ValueError


class Instruction(SyntaxNode):
    """One step of a program. `vibe` is the line of prose that a model wrote it for, if any."""

    line: int = field(default=0, kw_only=True)
    vibe: str = field(default="", kw_only=True)

    @property
    def op(self) -> str:
        return type(self).__name__.upper()


class Assign(Instruction):
    """Sets the register `to`."""

    to: str
    value: Expression


class Invocation(Instruction):
    """A call of any kind. Its result goes to the register `to`, if there is one."""

    args: list[Expression]
    to: str = field(default="", kw_only=True)


class Call(Invocation):
    """Calls `%name`, which is a function, a built-in or an import."""

    name: str
    named: dict[str, Expression] = field(default_factory=dict)


class Infer(Invocation):
    """Asks a model. Its one argument is the prompt. With no `model`, that of the run is asked."""

    shape: Shape | None = None
    model: str = ""


class Clause(NamedTuple):
    """A tag of a `recommend` block. Only a rank has a weight other than 1."""

    tag: str
    weight: float


class Recommend(Invocation):
    """Selects items. It has one argument for each clause of each selection."""

    selections: list[list[Clause]]


class If(Instruction):
    """Opens a block that runs if `value` is true."""

    value: Expression


class Try(Instruction):
    """Opens a block. If a statement in it fails, the message goes to the register `to` and the Else block runs."""

    to: str


class Else(Instruction):
    """Closes an If or a Try, and opens the block that runs otherwise."""


class Fail(Instruction):
    """Fails, with `value` as the message."""

    value: Expression


class Break(Instruction):
    """Leaves the innermost loop."""


class Continue(Instruction):
    """Goes on to the next item of the innermost loop."""


class Loop(Instruction):
    """Opens a block that runs with each item of `value` in the register `to`."""

    to: str
    value: Expression


class Def(Instruction):
    """Opens the body of a function."""

    name: str
    params: list[str]


class Return(Instruction):
    """Leaves a function, or ends the program."""

    value: Expression


class End(Instruction):
    """Closes a block."""


class Import(Instruction):
    """Gives a name to a server, a file of tools, a prompt, a skill or a script."""

    name: str
    kind: str
    source: str


class Halt(Instruction):
    """Ends the program, and shows that the IR was not cut off."""


INSTRUCTIONS = (
    Assign,
    Call,
    Infer,
    Recommend,
    If,
    Try,
    Else,
    Fail,
    Loop,
    Break,
    Continue,
    Def,
    Return,
    End,
    Import,
    Halt,
)
OPENS_BLOCK = (If, Try, Else, Loop, Def)

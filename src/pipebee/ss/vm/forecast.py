"""Estimates of what a program's model calls will cost, made without running it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from pipebee.core.text import count, dollars
from pipebee.ss.language.ir import Program
from pipebee.ss.language.nodes import (
    Call,
    Const,
    Def,
    End,
    Expression,
    If,
    Infer,
    Instruction,
    Invocation,
    Loop,
    Operation,
    Recommend,
    Register,
    Try,
)

if TYPE_CHECKING:
    from pipebee.llm.client import Client


class Site(NamedTuple):
    """A statement that asks a model, itself or through functions. `calls` is None if only a run can tell.

    `prompt_tokens` is for all of those calls, and leaves out what registers will add. A statement has a site for each
    `model` that it asks; "" is that of the run.
    """

    line: int
    in_loop: bool
    calls: int | None
    prompt_tokens: int
    model: str = ""


def sites(program: Program) -> dict[str, list[Site]]:
    """The sites of each function, and under "" those of the top level. Every branch counts as taken."""
    skills = {name for name, each in program.imports.items() if each.kind in ("prompt", "skill")}
    scripts = {name for name, each in program.imports.items() if each.kind == "script"}
    found: dict[str, list[Site]] = {}
    by_function: dict[str, list[tuple[Invocation, list[int | None]]]] = {name: [] for name in ("", *program.functions)}
    for function, instruction, loops in _calls(program):
        by_function[function].append((instruction, loops))

    def sites_of(function: str, is_recursive: bool) -> Iterator[Site]:
        for instruction, loops in by_function[function]:
            match instruction:
                case Call(name=name) if name.partition(".")[0] in scripts:
                    asked = [Site(0, False, None, 0)]
                case Call(name=name) if name not in skills:
                    asked = found.get(name, [])
                case Recommend(_, selections):
                    asks = any(tag in ("match", "reject", "rank") for each in selections for tag, _ in each)
                    asked = [Site(0, False, None, 0)] * asks
                case _:
                    named = instruction.model if isinstance(instruction, Infer) else ""
                    asked = [Site(0, False, 1, sum(map(_tokens, instruction.args)), named)]
            for model, inner in _by_model(asked).items():
                times = 1
                for length in loops:
                    times = min(times * (length or 0), 10**15)
                is_known = None not in loops and all(each.calls is not None for each in inner) and not is_recursive
                total = min(times * sum(each.calls or 0 for each in inner), 10**15) if is_known else None
                tokens = min(times * sum(each.prompt_tokens for each in inner), 10**18)
                yield Site(instruction.line, bool(loops), total, tokens, model)

    begun: set[str] = set()
    todo = [(name, False) for name in by_function]
    while todo:  # callees first; one that is not found by its caller's turn is recursive
        name, is_ready = todo.pop()
        callees = [each.name for each, _ in by_function[name] if isinstance(each, Call) and each.name in by_function]
        if is_ready:
            found[name] = list(sites_of(name, any(callee not in found for callee in callees)))
        elif name not in begun:
            begun.add(name)
            todo += [(name, True), *((callee, False) for callee in callees if callee not in begun)]
    return found


def _by_model(found: list[Site]) -> dict[str, list[Site]]:
    return {model: [site for site in found if site.model == model] for model in sorted({site.model for site in found})}


def _calls(program: Program) -> Iterator[tuple[str, Invocation, list[int | None]]]:
    """Each call, with its function and the lengths of the loops around it."""
    set_once = program.set_once()
    blocks: list[Instruction] = []
    loops: list[int | None] = []
    for each in program.instructions:
        match each:
            case If() | Try() | Def():
                blocks.append(each)
            case Loop(_, value):
                blocks.append(each)
                items = set_once.get(value.name) if isinstance(value, Register) else value
                loops.append(len(items.operands) if isinstance(items, Operation) and items.operator == "list" else None)
            case End():
                if isinstance(blocks.pop(), Loop):
                    loops.pop()
            case Invocation():
                yield blocks[0].name if blocks and isinstance(blocks[0], Def) else "", each, loops.copy()


def _tokens(value: Expression) -> int:
    from pipebee.llm.spending import tokens

    parts = value.operands if isinstance(value, Operation) and value.operator == "text" else [value]
    return sum(tokens.estimate(str(part.value)) for part in parts if isinstance(part, Const))


def cost(calls: int, prompt_tokens: int, client: "Client", spec: str) -> str:
    from pipebee.llm import models
    from pipebee.llm.questions import LIKELY_TOKENS
    from pipebee.llm.types import Usage

    model = models.choose(client.config, "ss-vm", spec or client.settings.model)  # also under ss-decode --check
    facts = client.model_info(model)
    usd = facts.usd(Usage(prompt_tokens // max(calls, 1), LIKELY_TOKENS)) * calls
    price = f"about {dollars(usd)}" if facts.price_known else "price unknown"
    used = f"about {prompt_tokens:,} input and {calls * LIKELY_TOKENS:,} output tokens"
    return f"{count(calls, 'request')} to {model.spec}, {used}, {price}, plus what registers add to the prompts"


def loop_warnings(program: Program, client: "Client") -> Iterator[str]:
    """A line for each model call in a loop."""
    for site in sorted(
        (site for each in sites(program).values() for site in each if site.in_loop), key=lambda s: s.line
    ):
        unknown = "how many is known only when it runs; bound it with --max-cost"
        size = unknown if site.calls is None else cost(site.calls, site.prompt_tokens, client, site.model)
        yield f"{program.source}:{site.line}: warning: a model call in a loop: {size}"


def estimate(program: Program, client: "Client", runs: int) -> str:
    """The cost of some runs, in a line."""
    top = sites(program)[""]
    known = [site for site in top if site.calls is not None]
    line = "; ".join(
        cost(runs * sum(site.calls or 0 for site in own), runs * sum(site.prompt_tokens for site in own), client, model)
        for model, own in (_by_model(known) or {"": []}).items()
    )
    unknown = ", ".join(str(site.line) for site in top if site.calls is None)
    return line + (f"; only a run can count those of line {unknown}" if unknown else "")

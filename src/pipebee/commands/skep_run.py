"""skep-run: send a tree of bees after a goal."""

import contextlib
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import click

from pipebee.commands import flags
from pipebee.commands.base import command
from pipebee.commands.run import Run
from pipebee.core import limits
from pipebee.core.errors import EXIT_NO, UsageError
from pipebee.service.base import Flag, listed, whole
from pipebee.service.options import MaxTokens, ModelOptions, ToolOptions

if TYPE_CHECKING:
    from pipebee.skep import Cell, Entry, Mind

Words = tuple[str, ...]


def _limit(name: str, help: str, default: int, least: int = 1, most: int = 10**9) -> Flag:
    return Flag(f"{name} N", f"{help} (default {default:,}).", within=whole(least, most))


class SkepOptions(ToolOptions, ModelOptions):
    """The options of `skep-run`."""

    cells: Annotated[Words, Flag("--cells FILE.py", "Offer the cells of this file. Repeatable.", is_path=True)] = ()
    folders: Annotated[
        Words, Flag("--dir PATH", "Offer this folder to browse, grep and read. Repeatable.", is_path=True)
    ] = ()
    records: Annotated[
        Words, Flag("--records FILE", "Offer these records; - is standard input. Repeatable.", is_path=True)
    ] = ()
    keys: Annotated[Words, Flag("--keys KEY,...", "Keys for the queen besides read, such as write.")] = ()
    mind: Annotated[str | None, Flag("--mind MIND", "exec:COMMAND or script:FILE, in place of a model.")] = None
    context: Annotated[Words, Flag("--context KEY=VALUE", "A value that every action can read. Repeatable.")] = ()
    raw: Annotated[bool, Flag("-r --raw", "Print just the queen's summary.")] = False
    max_depth: Annotated[
        int, _limit("--max-depth", "The most levels below the queen", limits.SKEP_DEPTH, 0, limits.MAX_SKEP_DEPTH)
    ] = limits.SKEP_DEPTH
    max_bees: Annotated[
        int, _limit("--max-bees", "The most bees in the whole tree", limits.SKEP_BEES, 1, limits.MAX_SKEP_BEES)
    ] = limits.SKEP_BEES
    max_steps: Annotated[int, _limit("--max-steps", "The most decisions in the whole tree", limits.SKEP_STEPS)] = (
        limits.SKEP_STEPS
    )
    max_turns: Annotated[int, _limit("--max-turns", "The most times that one bee decides", limits.BEE_TURNS)] = (
        limits.BEE_TURNS
    )
    max_tokens: MaxTokens = None


@command(
    examples=[
        'skep-run --dir docs -r "how long are responses cached?"',
        'skep-run --records tickets.jsonl "what do people complain of?" | skep-view',
        'skep-run --cells bees/browser.py --mind "exec:python3 bees/mind.py" "where is quote defined?"',
    ]
)
@click.argument("goal")
@flags.named(SkepOptions, "cells folders mcp skills records keys mind context raw")
@flags.named(SkepOptions, "max_depth max_bees max_steps max_turns max_tokens servers working_dir")
@flags.named(SkepOptions, "only except_ read_only yes approve")
@flags.reading
@flags.asking(SkepOptions)
def main(run: Run, options: SkepOptions, goal: str) -> int:
    """Give GOAL to a queen, who sends bees into cells, and write what they do as events. Streams.

    The last event is the queen's resolve, with her summary as text. Exits 1 if she failed.
    """
    from pipebee.core import jsonio
    from pipebee.llm.types import NotSent
    from pipebee.skep import Cell, Limits, Skep
    from pipebee.skep.builtin.loader import load_cells
    from pipebee.skep.builtin.policy import restrict
    from pipebee.skep.spending import TreeSpending
    from pipebee.tools import arguments

    output = run.output
    if not (options.cells or options.folders or options.mcp or options.skills or options.records):
        raise click.UsageError("give the bees somewhere to go: --cells, --dir, --mcp, --skills or --records")
    context = arguments.from_words(options.context, arguments.all_text(options.context))
    bounds = Limits(options.max_depth, options.max_bees, options.max_steps, options.max_turns, options.jobs)
    on_event = None if run.raw or run.dry_run else lambda event: output.write(jsonio.dumps(event) + b"\n")
    output.redirect_stdout()
    bill = TreeSpending(run.client)
    with run.client.share_budget(whole_process=True), _mind(run, options) as mind, _servers(run, options) as served:
        loaded = [load_cells(path) for path in options.cells]
        cells = [*(cell for found, _ in loaded for cell in found), *_ready_made(run, options), *served]
        roles = {name: keys for _, found in loaded for name, keys in found.items()}
        restrict([each if isinstance(each, Cell) else each.cell for each in cells], options.policy())
        skep = Skep(
            cells, mind, keys=["read", *(() if options.read_only else options.keys)], roles=roles, limits=bounds
        )
        try:
            result = skep.run(goal, context=context, on_event=on_event, bill=bill).result
        except NotSent:
            return 0
    if run.raw:
        output.write_text(result.summary.removesuffix("\n") + "\n")
    return 0 if result.succeeded else EXIT_NO


def _mind(run: Run, options: SkepOptions) -> "contextlib.AbstractContextManager[Mind]":
    from pipebee import skep

    if options.mind is None:
        return contextlib.nullcontext(skep.ModelMind(max_tokens=options.max_tokens))
    kind, _, rest = options.mind.partition(":")
    if kind not in ("exec", "script") or not rest:
        raise click.UsageError("--mind takes exec:COMMAND or script:FILE; a model is named with -m")
    if run.dry_run:
        raise click.UsageError("--dry-run estimates a model's first request, so it cannot go with --mind")
    if kind == "script":
        return contextlib.nullcontext(skep.ScriptedMind.from_file(rest))
    return skep.ExecMind(rest, timeout=options.timeout, on_log=run.say)


@contextlib.contextmanager
def _servers(run: Run, options: SkepOptions) -> "Iterator[list[Cell]]":
    if not options.mcp:
        yield []
        return
    from pipebee.skep import tools_cell
    from pipebee.tools.toolbox import toolbox

    with toolbox(run.client, (), listed(options.mcp), options.servers, attach=False) as box:
        if not (tools := box.tools):
            raise UsageError(f"{', '.join(listed(options.mcp))}: offers no tools")
        yield [
            tools_cell(
                name,
                [tool for tool in tools.values() if tool.origin == name],
                f"The tools of {name}. {box.instructions.get(name, '')}".strip(),
            )
            for name in dict.fromkeys(tool.origin for tool in tools.values())
        ]


def _ready_made(run: Run, options: SkepOptions) -> "Iterator[Cell | Entry]":
    from pipebee import skep

    for path in options.folders:
        yield skep.folder_cell(path)
    if options.skills:
        from pipebee.registry.tools import for_agent

        briefing, tools = for_agent(listed(options.skills), options.working_dir, run.say)
        yield skep.tools_cell("skills", tools, briefing)
    for path in options.records:
        cell = skep.records_cell(_read(run, path))
        cell.description = f"{'Standard input' if path == '-' else os.path.basename(path)}: {cell.description}"
        yield cell


def _read(run: Run, path: str) -> Iterator[dict[str, Any]]:
    """An answer drawn from some of the records would pass for one drawn from all, so a bad one stops the run."""
    from pipebee.core.reader import Reader
    from pipebee.core.records import Failure

    for batch in Reader([path], run.split, run.encoding):
        for entry in batch:
            if isinstance(entry, Failure):
                raise UsageError(str(entry))
            yield entry.data

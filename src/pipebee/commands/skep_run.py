"""skep-run: send a tree of bees after a goal."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from pipebee.commands import options
from pipebee.commands.base import Decorator, command, say
from pipebee.core import limits
from pipebee.core.errors import EXIT_NO, UsageError

if TYPE_CHECKING:
    from pipebee.commands.run import Run
    from pipebee.skep import Cell, Entry, Mind


def _paths(*names: str, metavar: str, help: str) -> Decorator:
    return click.option(*names, multiple=True, type=click.Path(readable=False), metavar=metavar, help=help)


def _limit(flag: str, default: int, help: str, **bounds: int) -> Decorator:
    return options.whole_number(flag, default=default, help=f"{help} (default {default:,}).", **bounds)


@command(
    examples=[
        'skep-run --dir docs -r "how long are responses cached?"',
        'skep-run --records tickets.jsonl "what do people complain of?" | skep-view',
        'skep-run --cells bees/browser.py --mind "exec:python3 bees/mind.py" "where is quote defined?"',
    ]
)
@click.argument("goal")
@_paths("--cells", metavar="FILE.py", help="Offer the cells of this file. Repeatable.")
@_paths("--dir", "folders", metavar="PATH", help="Offer this folder to browse, grep and read. Repeatable.")
@options.mcp
@options.skills
@_paths("--records", metavar="FILE", help="Offer these records; - is standard input. Repeatable.")
@click.option("--keys", multiple=True, metavar="KEY,...", help="Keys for the queen besides read, such as write.")
@click.option("--mind", metavar="MIND", help="exec:COMMAND or script:FILE, in place of a model.")
@click.option("--context", multiple=True, metavar="KEY=VALUE", help="A value that every action can read. Repeatable.")
@options.flag("-r", "--raw", help="Print just the queen's summary.")
@_limit("--max-depth", limits.SKEP_DEPTH, "The most levels below the queen", least=0, most=limits.MAX_SKEP_DEPTH)
@_limit("--max-bees", limits.SKEP_BEES, "The most bees in the whole tree", most=limits.MAX_SKEP_BEES)
@_limit("--max-steps", limits.SKEP_STEPS, "The most decisions in the whole tree")
@_limit("--max-turns", limits.BEE_TURNS, "The most times that one bee decides")
@options.max_tokens
@options.servers
@options.working_dir
@options.reading
@options.model
def main(**flags: Any) -> int:
    """Give GOAL to a queen, who sends bees into cells, and write what they do as events. Streams.

    The last event is the queen's resolve, with her summary as text. Exits 1 if she failed.
    """
    from pipebee.commands.run import Run

    with Run.of("skep-run", flags) as run:
        return _Flight(run, **flags).main()


@dataclass
class _Flight:
    run: "Run"
    goal: str
    cells: tuple[str, ...]
    folders: tuple[str, ...]
    mcp: tuple[str, ...]
    skills: tuple[str, ...]
    records: tuple[str, ...]
    keys: tuple[str, ...]
    mind: str | None
    context: tuple[str, ...]
    max_depth: int
    max_bees: int
    max_steps: int
    max_turns: int
    max_tokens: int | None
    servers: str | None
    working_dir: str | None

    def main(self) -> int:
        from pipebee.core import jsonio
        from pipebee.llm.client import NotSent
        from pipebee.skep import Limits, Skep
        from pipebee.skep.bill import Bill
        from pipebee.skep.ready.module import load_cells
        from pipebee.tools import arguments

        run, output = self.run, self.run.output
        if not (self.cells or self.folders or self.mcp or self.skills or self.records):
            raise click.UsageError("give the bees somewhere to go: --cells, --dir, --mcp, --skills or --records")
        context = arguments.from_words(self.context, arguments.all_text(self.context))
        bounds = Limits(self.max_depth, self.max_bees, self.max_steps, self.max_turns, run.jobs)
        on_event = None if run.raw or run.dry_run else lambda event: output.write(jsonio.dumps(event) + b"\n")
        output.keep_to_ourselves()
        bill = Bill(run.client)
        with run.client.share_budget(whole_process=True), self._mind() as mind, self._servers() as served:
            loaded = [load_cells(path) for path in self.cells]
            cells = [*(cell for found, _ in loaded for cell in found), *self._ready_made(), *served]
            roles = {name: keys for _, found in loaded for name, keys in found.items()}
            skep = Skep(cells, mind, keys=["read", *self.keys], roles=roles, limits=bounds)
            try:
                result = skep.run(self.goal, context=context, on_event=on_event, bill=bill).result
            except NotSent:
                return 0
        if run.raw:
            output.write_text(result.summary.removesuffix("\n") + "\n")
        return 0 if result.succeeded else EXIT_NO

    def _mind(self) -> "contextlib.AbstractContextManager[Mind]":
        from pipebee import skep

        if self.mind is None:
            return contextlib.nullcontext(skep.ModelMind(max_tokens=self.max_tokens))
        kind, _, rest = self.mind.partition(":")
        if kind not in ("exec", "script") or not rest:
            raise click.UsageError("--mind takes exec:COMMAND or script:FILE; a model is named with -m")
        if self.run.dry_run:
            raise click.UsageError("--dry-run estimates a model's first request, so it cannot go with --mind")
        if kind == "script":
            return contextlib.nullcontext(skep.ScriptedMind.from_file(rest))
        return skep.ExecMind(rest, timeout=self.run.timeout, on_log=_warn)

    @contextlib.contextmanager
    def _servers(self) -> "Iterator[list[Cell]]":
        if not self.mcp:
            yield []
            return
        from pipebee.skep import tools_cell
        from pipebee.tools.toolbox import toolbox

        with toolbox(self.run.client, (), self.mcp, self.servers, attach=False) as tools:
            if not tools:
                raise UsageError(f"{', '.join(self.mcp)}: offers no tools")
            yield [
                tools_cell(name, [tool for tool in tools.values() if tool.origin == name], f"The tools of {name}.")
                for name in dict.fromkeys(tool.origin for tool in tools.values())
            ]

    def _ready_made(self) -> "Iterator[Cell | Entry]":
        from pipebee import skep

        for path in self.folders:
            yield skep.folder_cell(path)
        if self.skills:
            from pipebee.registry.offers import for_agent

            briefing, tools = for_agent(self.skills, self.working_dir, _warn)
            yield skep.tools_cell("skills", tools, briefing)
        for path in self.records:
            cell = skep.records_cell(self._read(path))
            cell.description = f"{'Standard input' if path == '-' else os.path.basename(path)}: {cell.description}"
            yield cell

    def _read(self, path: str) -> Iterator[dict[str, Any]]:
        """An answer drawn from some of the records would pass for one drawn from all, so a bad one stops the run."""
        from pipebee.core.reader import Reader
        from pipebee.core.records import Failure

        for batch in Reader([path], self.run.split, self.run.encoding):
            for entry in batch:
                if isinstance(entry, Failure):
                    raise UsageError(str(entry))
                yield entry.data


def _warn(line: str) -> None:
    say("skep-run", line)

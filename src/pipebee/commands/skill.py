"""skill: use Agent Skills folders from the shell."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click

from pipebee.commands import options
from pipebee.commands.base import Command, group, say

if TYPE_CHECKING:
    from pipebee.registry import SkillRegistry

_root = options.stack(click.argument("root", type=click.Path(readable=False)), options.working_dir)


def _registry(root: str, working_dir: str | None, **more: Any) -> "SkillRegistry":
    from pipebee.registry import SkillRegistry

    working_dir = working_dir or click.get_current_context().find_root().params["working_dir"]
    return SkillRegistry(root, working_dir, warn=lambda line: say("skill", line), **more)


def _write(records: Iterable[dict[str, Any]], flags: dict[str, Any]) -> int:
    from pipebee.commands.run import Run

    return Run("skill", **flags).show(records)


@group(examples=["skill list skills", "skill run skills memory store key=colour value=blue"])
@options.working_dir
def main(working_dir: str | None) -> None:
    """List, read, check, run and serve the skills in a folder, with no model.

    Linux has another skill, which sends signals. Where PATH may find that one first, run `pipebee skill`.
    """


@main.command("list", examples=["skill list skills"])
@_root
@options.writing
def list_skills(root: str, working_dir: str | None, **flags: Any) -> int:
    """Write each skill's name and description."""
    return _write(_registry(root, working_dir).list_skills(), flags)


@main.command(examples=['skill search skills "count words"'])
@_root
@click.argument("query")
@options.writing
def search(root: str, working_dir: str | None, query: str, **flags: Any) -> int:
    """Write the skills that have QUERY's words, best first."""
    return _write(_registry(root, working_dir).catalog.search(query), flags)


@main.command(examples=["skill show -r skills word-count"])
@_root
@click.argument("name")
@options.writing
def show(root: str, working_dir: str | None, name: str, **flags: Any) -> int:
    """Write a skill's instructions, functions and files."""
    return _write([_registry(root, working_dir).load_skill(name)], flags)


@main.command(examples=["skill read -r skills word-count count"])
@_root
@click.argument("name")
@click.argument("resource")
@options.writing
def read(root: str, working_dir: str | None, name: str, resource: str, **flags: Any) -> int:
    """Write one of a skill's files, or a function's signature and docstring."""
    return _write([_registry(root, working_dir).read_skill_resource(name, resource)], flags)


class _WithArgv(Command):
    """What follows -- is kept apart, since it is a script's own."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        cut = args.index("--") if "--" in args else len(args)
        ctx.meta["argv"] = args[cut + 1 :] if cut < len(args) else None
        return super().parse_args(ctx, args[:cut])


@main.command(
    cls=_WithArgv,
    examples=[
        'skill run skills word-count count text="to be or not"',
        "skill run skills word-count count --each tickets.jsonl",
        "skill run skills word-count lines.sh --cwd . -- notes.md",
    ],
)
@_root
@click.argument("name")
@click.argument("target")
@click.argument("words", nargs=-1, metavar="[KEY=VALUE... | -- ARGV...]")
@click.option("--args", "json_args", metavar="JSON", help="The arguments, as an object or a list.")
@options.each
@options.jobs("Calls", 1)
@click.option(
    "--cwd", type=click.Path(exists=True, file_okay=False), metavar="DIR", help="Run there, not in the working folder."
)
@options.timeout
@options.into
@options.reading
@options.writing
@options.failing
@options.verbose
def run(root: str, working_dir: str | None, name: str, target: str, words: tuple[str, ...], **flags: Any) -> int:
    """Run a function or a script of a skill, in a child process, and write its result and text.

    TARGET is a public function in scripts/*.py, or a script under scripts/. A script gets KEY=VALUE as
    --KEY=VALUE. With --each, records come from the files named last, else from standard input.
    """
    from pipebee.commands.run import Run
    from pipebee.core.errors import RecordError
    from pipebee.skills.running import Runner, result_fields
    from pipebee.tools import calls

    if flags["into"] and not flags["each"]:
        raise click.UsageError("--as goes with --each")
    skill = _registry(root, working_dir).catalog.find(name, or_shipped=True)
    this = Run.of("skill", flags)
    if flags["each"]:
        words = tuple(this.files_among(words))
    with this, Runner(skill, target, seconds=this.timeout, cwd=flags["cwd"], on_log=_pass_on) as runner:
        given = _given(words, flags["json_args"], click.get_current_context().meta["argv"], runner)
        if flags["each"]:
            if not isinstance(given, dict):
                raise click.UsageError("--each takes named arguments")
            how: dict[str, Any] = {
                "added": ["result"],
                "fields_of": result_fields,
                "before_call": this.output.check_open,
            }
            return this.write(
                calls.call_each(this.read(), {}, runner.tool, given, jobs=this.jobs, into=flags["into"], **how)
            )
        if (result := runner.run(given)).is_error:
            raise RecordError(f"{target}: {result.text}")
        return this.show([result_fields(result)])


def _pass_on(log: str) -> None:
    from pipebee.core.text import escape_controls

    click.echo(escape_controls(log), err=True)


def _given(words: tuple[str, ...], json_args: str | None, argv: list[str] | None, runner: Any) -> Any:
    from pipebee.core import jsonio
    from pipebee.tools import arguments

    if bool(words) + (json_args is not None) + (argv is not None) > 1:
        raise click.UsageError("give the arguments one way: KEY=VALUE, --args or -- ARGV")
    if json_args is not None:
        try:
            return jsonio.loads(json_args.encode(errors="replace"))
        except ValueError as error:
            raise click.UsageError(f"--args is not JSON: {error}") from None
    parameters = runner.tool.parameters if runner.target.function else arguments.all_text(words)
    return arguments.from_words(words, parameters) if argv is None else argv


@main.command(examples=["skill check skills --fix"])
@_root
@options.flag("--fix", help="Mend what has only one mending: quoting, a byte-order mark, the name.")
@options.writing
def check(root: str, working_dir: str | None, fix: bool, **flags: Any) -> int:
    """Check skills against the specification, their imports, and SCHEDULER.toml.

    Writes a record for each finding, with its fix, and exits 1 if any is left.
    """
    from pipebee.core.errors import EXIT_NO
    from pipebee.registry.check import check

    findings = list(check(_registry(root, working_dir).catalog, fix))
    _write(findings, flags)
    return 0 if all(finding.get("fixed") for finding in findings) else EXIT_NO


@main.command(examples=['skill new skills greeter -d "Greet people by name."'])
@click.argument("root", type=click.Path(readable=False))
@click.argument("name")
@click.option(
    "-d",
    "--description",
    default="Say here what this skill does, and when to use it.",
    metavar="TEXT",
    help="What it is for.",
)
def new(root: str, name: str, description: str) -> int:
    """Make a skill with one function, ready to run."""
    from pipebee.skills.check import create

    return _write([{"name": name, "path": create(root, name, description)}], {})


@main.command(examples=['mcp-call "stdio:pipebee skill serve skills" list_skills'])
@_root
@options.http
@options.timeout
def serve(root: str, working_dir: str | None, http: str | None, timeout: float | None) -> None:
    """Offer the skills and their schedule over MCP, as mcp-serve does."""
    from pipebee.commands.mcp_serve import check_client
    from pipebee.registry.offers import serve

    check_client(http)
    registry = _registry(root, working_dir, timeout=timeout, with_shipped=False)
    serve(registry, http, lambda url: say("skill", f"listening at {url}"))

"""skill: use Agent Skills folders from the shell."""

import os
from typing import TYPE_CHECKING, Any

import click

from pipebee.commands import flags
from pipebee.commands.base import Command, group, say
from pipebee.commands.mcp_call import env_option, variables_of
from pipebee.commands.run import Run
from pipebee.core import limits

if TYPE_CHECKING:
    from pipebee.registry import SkillRegistry

_root = flags.stack(click.argument("root", type=click.Path(readable=False)), flags.working_dir)


def _registry(root: str, working_dir: str | None, **more: Any) -> "SkillRegistry":
    from pipebee.registry import SkillRegistry

    working_dir = working_dir or click.get_current_context().find_root().params["working_dir"]
    return SkillRegistry(root, working_dir, warn=lambda line: say("skill", line), **more)


@group(examples=["skill list skills", "skill run skills memory store key=colour value=blue"])
@flags.working_dir
def main(working_dir: str | None) -> None:
    """List, read, check, run and serve the skills in a folder, with no model.

    Linux has another skill, which sends signals. Where PATH may find that one first, run `pipebee skill`.
    """


@main.command("list", examples=["skill list skills"])
@_root
@flags.writing
def list_skills(run: Run, root: str, working_dir: str | None) -> int:
    """Write each skill's name and description."""
    if not (skills := _registry(root, working_dir).list_skills()):
        run.say(f"{root} holds no skills; each is a folder with a SKILL.md, at most {limits.SKILL_DEPTH} levels down")
    return run.show(skills)


@main.command(examples=['skill search skills "count words"'])
@_root
@click.argument("query")
@flags.writing
def search(run: Run, root: str, working_dir: str | None, query: str) -> int:
    """Write the skills that have QUERY's words, best first."""
    return run.show(_registry(root, working_dir).catalog.search(query))


@main.command(examples=["skill show -r skills word-count"])
@_root
@click.argument("name")
@flags.writing
def show(run: Run, root: str, working_dir: str | None, name: str) -> int:
    """Write a skill's instructions, functions and files."""
    return run.show([_registry(root, working_dir).load_skill(name)])


@main.command(examples=["skill read -r skills word-count count"])
@_root
@click.argument("name")
@click.argument("resource")
@flags.writing
def read(run: Run, root: str, working_dir: str | None, name: str, resource: str) -> int:
    """Write one of a skill's files, or a function's signature and docstring."""
    return run.show([_registry(root, working_dir).read_skill_resource(name, resource)])


class _WithArgv(Command):
    """What follows -- is kept apart, since it is a script's own."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        cut = args.index("--") if "--" in args else len(args)
        ctx.meta["argv"] = args[cut + 1 :] if cut < len(args) else None
        return super().parse_args(ctx, args[:cut])


@main.command(
    "run",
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
@flags.each
@flags.jobs("Calls", 1)
@click.option(
    "--cwd", type=click.Path(exists=True, file_okay=False), metavar="DIR", help="Run there, not in the working folder."
)
@click.option("--python", metavar="PATH", help="Run Python code with this interpreter, or in this environment.")
@env_option
@flags.timeout
@flags.as_
@flags.streaming
@flags.verbose
def run_target(
    run: Run,
    root: str,
    working_dir: str | None,
    name: str,
    target: str,
    words: tuple[str, ...],
    json_args: str | None,
    each: bool,
    cwd: str | None,
    python: str | None,
    env: tuple[str, ...],
    as_: str | None,
) -> int:
    """Run a function or a script of a skill, in a child process, and write its result and text.

    TARGET is a public function in scripts/*.py, or a script under scripts/. A script gets KEY=VALUE as
    --KEY=VALUE. With --each, records come from the files named last, else from standard input. Without it,
    piped input is the code's own, or the value of a function's one missing argument.
    """
    from pipebee.core.errors import RecordError
    from pipebee.skills.runner import Runner, result_fields
    from pipebee.tools import calls

    if as_ and not each:
        raise click.UsageError("--as goes with --each")
    skill = _registry(root, working_dir).catalog.find(name, or_shipped=True)
    if each:
        words = tuple(run.files_among(words))
    piped = None if each or os.isatty(0) else os.dup(0)
    with Runner(
        skill,
        target,
        seconds=run.options.timeout,
        cwd=cwd,
        env=variables_of(env),
        python=python,
        input_fd=piped,
        on_log=_pass_on,
    ) as runner:
        given = _given(words, json_args, click.get_current_context().meta["argv"], runner)
        if each:
            if not isinstance(given, dict):
                raise click.UsageError("--each takes named arguments")
            how: dict[str, Any] = {
                "added": ["result"],
                "fields_of": result_fields,
                "before_call": run.output.check_open,
            }
            return run.write(
                calls.call_each(run.read(), {}, runner.tool, given, jobs=run.options.jobs, into=as_, **how)
            )
        if piped is not None and isinstance(given, dict):
            given |= _from_input(given, runner.tool.parameters, run.encoding)
        if (result := runner.run(given)).is_error:
            raise RecordError(f"{target}: {result.text}")
        return run.show([result_fields(result)])


def _from_input(given: dict[str, Any], parameters: dict[str, Any], encoding: str | None) -> dict[str, Any]:
    """Standard input as the one required argument that is missing, if there is just one."""
    from pipebee.core.source import Source
    from pipebee.tools import arguments

    if len(absent := arguments.missing(given, parameters)) != 1:
        return {}
    text = Source(0, "stdin", encoding).text()
    return {absent[0]: text.removesuffix("\n")} if text else {}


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
@flags.flag("--fix", help="Mend what has only one mending: quoting, a byte-order mark, the name.")
@flags.writing
def check(run: Run, root: str, working_dir: str | None, fix: bool) -> int:
    """Check skills against the specification, their imports, and SCHEDULER.toml.

    Writes a record for each finding, with its fix, and exits 1 if any is left.
    """
    from pipebee.core.errors import EXIT_NO
    from pipebee.registry.check import check

    findings = list(check(_registry(root, working_dir).catalog, fix))
    run.show(findings)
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
def new(run: Run, root: str, name: str, description: str) -> int:
    """Make a skill with one function, ready to run."""
    from pipebee.skills.check import create

    return run.show([{"name": name, "path": create(root, name, description)}])


@main.command(examples=['mcp-call "stdio:pipebee skill serve skills" list_skills'])
@_root
@flags.http
@flags.timeout
def serve(root: str, working_dir: str | None, http: str | None, timeout: float | None) -> None:
    """Offer the skills and their schedule over MCP, as mcp-serve does."""
    from pipebee.commands.mcp_serve import check_client
    from pipebee.registry.tools import serve

    check_client(http)
    registry = _registry(root, working_dir, timeout=timeout, with_shipped=False)
    serve(registry, http, lambda url: say("skill", f"listening at {url}"))

"""pipebee: housekeeping, and a way to run any command of the suite."""

import os
import textwrap

import click

from pipebee.commands import NAMES, files, flags
from pipebee.commands.base import group
from pipebee.commands.launch import load
from pipebee.commands.run import Run
from pipebee.service.base import Range
from pipebee.service.options import ModelOptions


@group(examples=["pipebee doctor", "pipebee budget 2.50 -- make -j4 report", 'pipebee ai -n "say hello"'])
def main() -> None:
    """Look after budgets, costs, the cache, models and configuration.

    It also runs any command of the suite, whatever PATH holds: pipebee ai-filter ...
    """


if os.environ.get("_PIPEBEE_COMPLETE"):  # otherwise `launch` runs these without loading this module
    for _name in NAMES[:-1]:
        main.add_command(load(_name), _name)
main.add_command(files.main)
main.epilog = "\b\n" + textwrap.fill(f"The suite: {', '.join(NAMES)}.", 76, break_on_hyphens=False)


@main.command(
    examples=["pipebee budget 2.50 -- make -j4 report", "pipebee budget"],
    context_settings={"allow_interspersed_args": False},
)
@click.argument("usd", type=flags.Number(Range(0)), required=False)
@click.argument("argv", nargs=-1, type=click.UNPROCESSED, metavar="[-- COMMAND...]")
@flags.config
def budget(run: Run, usd: float | None, argv: tuple[str, ...], config: str | None) -> int:
    """Hold every process under COMMAND to one ceiling of USD.

    Budgets nest. The exit status is 4 if this budget stopped anything, else that of COMMAND. With no
    arguments, show the budgets that this runs under, else the day's.
    """
    from pipebee.core.config import Config
    from pipebee.core.errors import BudgetError
    from pipebee.core.process import run_in_foreground
    from pipebee.llm.spending.budget import Budget, Ledger, inherited, today

    ledger, outer = Ledger.open(), inherited()[1]
    if usd is None:
        shown = outer or [today(Config(config))]
        run.show({"budget": each.name, "usd": each.usd, "spent": ledger.spent(each)} for each in shown)
        return 0
    argv = argv[1:] if argv[:1] == ("--",) else argv
    if not argv:
        raise click.UsageError("give a command to run, as in: pipebee budget 2.50 -- make")
    own = Budget.new(usd, "pipebee budget")
    status = run_in_foreground(argv, {**os.environ, **ledger.environment([*outer, own])})
    return BudgetError.exit_status if status < 128 and ledger.has_stopped(own) else status


_by = click.option("--by", type=click.Choice(["run", "task"]), help="Total each run, or each scheduled task.")


@main.command(examples=["pipebee cost --days 7 --csv", "pipebee cost --by task"])
@_by
@flags.whole_number("--days", most=36500, default=30, help="How far back (default 30).")
@flags.writing
def cost(run: Run, days: int, by: str | None) -> None:
    """Show requests, tokens and cost for each day and model."""
    from pipebee.llm.spending.budget import Ledger
    from pipebee.llm.spending.history import totals

    run.show(totals(Ledger.open().store, days, by))


@main.command(examples=["pipebee history --last 5", "pipebee history clear"])
@click.argument("action", type=click.Choice(["show", "clear"]), default="show")
@_by
@flags.whole_number("--last", default=100, help="How many (default 100).")
@flags.writing
def history(run: Run, action: str, last: int, by: str | None) -> None:
    """Show or clear the log of requests.

    It holds no prompt or reply unless ai.history_text is true.
    """
    from pipebee.llm.spending import history
    from pipebee.llm.spending.budget import Ledger

    if action == "clear":
        history.clear(Ledger.open().store)
    run.show(history.latest(Ledger.open().store, last, by))


@main.command(examples=["pipebee sessions"])
@flags.writing
def sessions(run: Run) -> None:
    """List the conversations of `ai --session`, the latest last."""
    from pipebee.llm.conversations import listed

    run.show(listed(), ["session"])


@main.command(examples=["pipebee cache", "pipebee cache clear"])
@click.argument("action", type=click.Choice(["show", "clear"]), default="show")
@flags.config
def cache(run: Run, action: str, config: str | None) -> None:
    """Show the size of the caches of answers and embeddings, or clear them."""
    from pipebee.commands.dry_pipe import sweep
    from pipebee.core.config import Config
    from pipebee.llm.cache import caches

    if action == "clear":
        sweep(0)
    for each in caches(Config(config)):
        if action == "clear":
            each.clear()
        run.show([each.describe()])


@main.command(examples=["pipebee models", "pipebee models anthropic"])
@click.argument("providers", nargs=-1, metavar="[PROVIDER]...")
@flags.writing
@flags.config
def models(run: Run, providers: tuple[str, ...], config: str | None) -> int:
    """List the models that each PROVIDER has now, with prices in USD a million tokens.

    With no PROVIDER, ask all that are set up. An unknown price or context window is null.
    """
    from pipebee.core.config import Config
    from pipebee.core.errors import PipebeeError, RecordError, UsageError
    from pipebee.llm import survey
    from pipebee.llm.client import Client, Settings

    if not (names := providers or survey.configured_providers(Config(config))):
        raise UsageError("no provider is set up; set a key, or name one, as in: pipebee models ollama")
    failures, found = 0, []
    for name in names:
        try:
            with Client("models", Settings(config=config)) as client:
                found += survey.catalogue(client, name)
        except PipebeeError as error:
            failures += 1
            run.say(str(error))
    run.show(found, ["model"])
    return failures and (UsageError if failures == len(names) else RecordError).exit_status


@main.command(examples=["pipebee pull tiny", "pipebee pull local:unsloth/Qwen3-4B-Instruct-2507-GGUF:Q8_0"])
@click.argument("model", default="local")
@flags.config
def pull(run: Run, model: str, config: str | None) -> None:
    """Download an embedded MODEL (default: local), so that it runs offline."""
    from pipebee.core.config import Config
    from pipebee.llm import models
    from pipebee.llm.embedded import local

    chosen = models.choose(Config(config), "ai", model)
    run.show({"model": chosen.spec, "path": path} for path in local.pull(chosen))


@main.command("config", examples=["pipebee config", "pipebee config set ai.model anthropic"])
@click.argument("action", type=click.Choice(["show", "path", "get", "set", "unset"]), default="show")
@click.argument("arguments", nargs=-1, metavar="[KEY [VALUE]]")
@flags.config
def configure(action: str, arguments: tuple[str, ...], config: str | None) -> int:
    """Show the settings in force, or get, set or unset one."""
    from pipebee.core.config import Config, split_key
    from pipebee.core.errors import EXIT_NO, UsageError, suggest
    from pipebee.core.jsonio import as_text
    from pipebee.core.writer import Output

    wanted = {"get": ["KEY"], "unset": ["KEY"], "set": ["KEY", "VALUE"]}.get(action, [])
    if len(arguments) != len(wanted):
        raise click.UsageError(f"{action} takes {' and '.join(wanted) or 'no arguments'}")
    settings = Config(config, must_exist=action in ("show", "get"))
    if action == "set" and (arguments[0] == "ai.model" or arguments[0].startswith("ai.routing.")):
        from pipebee.llm.catalog import PROVIDERS

        known = [*PROVIDERS, *settings.own_providers]
        if (provider := arguments[1].strip("\"'").partition(":")[0]) not in known:
            raise UsageError(f"{arguments[0]}: {provider} is no provider; {suggest(provider, known)}")
    if action in ("set", "unset"):
        settings.set(split_key(arguments[0]), arguments[1] if action == "set" else None)
        return 0
    value = settings.path if action == "path" else settings.shown(split_key(arguments[0]) if arguments else [])
    if value is None:
        return EXIT_NO
    Output().write_text(as_text(value) + "\n")
    return 0


@main.command(examples=["pipebee doctor", "pipebee doctor --ping", "pipebee doctor --check -m openai"])
@flags.flag("--ping", help="Send each model in use one short request, to check its key and time it.")
@flags.flag("--check", help="Try streaming, a schema, a tool call, a pack and an embedding, for a few cents at most.")
@flags.named(ModelOptions, "model")
@flags.writing
@flags.config
def doctor(run: Run, ping: bool, check: bool, model: str | None, config: str | None) -> int:
    """Check the installation, configuration, models and state. Only --ping and --check send anything.

    Prints a record for each check, and exits 1 if any has a problem.
    """
    from pipebee.commands.doctor import examine
    from pipebee.core.errors import EXIT_NO

    findings = list(examine(config, model, ping=ping))
    if check:
        from pipebee.commands.model_checks import try_model

        findings += try_model(config, model)
    run.show(findings)
    return EXIT_NO if any(finding["status"] == "problem" for finding in findings) else 0

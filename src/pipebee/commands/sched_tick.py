"""sched-tick: run what is due in a folder's SCHEDULER.toml."""

import click

from pipebee.commands import flags
from pipebee.commands.base import command
from pipebee.commands.run import Run
from pipebee.core import limits

_LOGGED_RUNS = 200
_CRON_CHARACTERS = 1000


@command(examples=["sched-tick skills", "sched-tick skills --list --csv", "sched-tick skills --crontab"])
@click.argument("root", type=click.Path(readable=False))
@flags.working_dir
@click.option("--now", metavar="ISO", help="Take this for the time, as in 2027-01-04T09:00.")
@flags.flag("--dry-run", help="Show what is due, and run nothing.")
@flags.flag("--list", "listing", help="Show each task's last and next run.")
@flags.flag("--log", help="Show the recent runs, with their output or error and their cost.")
@click.option("--force", multiple=True, metavar="TASK", help="Run just this task, due or not. Repeatable.")
@flags.flag("--crontab", help="Print the line that makes cron tick ROOT.")
@flags.jobs("Tasks", limits.JOBS)
@flags.writing
def main(
    run: Run,
    root: str,
    working_dir: str | None,
    now: str | None,
    listing: bool,
    log: bool,
    force: tuple[str, ...],
    crontab: bool,
) -> int:
    """Run the tasks in ROOT/SCHEDULER.toml that are due, and write a record for each. Silent if none is.

    A task is a table [NAME] with interval = "5m" or schedule = "monday 9am", and task = a step or a list of
    steps: {skill_name = "...", function = "...", args = {...}} or {run = "a pipeline"}.
    """
    from pipebee.core.errors import BudgetError, RecordError, UsageError
    from pipebee.core.records import Record
    from pipebee.sched.tick import Scheduler
    from pipebee.skills.catalog import Catalog

    catalog = Catalog(root, working_dir, run.say)
    scheduler = Scheduler(catalog, now)
    if log:
        if listing or force or crontab:
            raise click.UsageError("--log cannot go with --list, --force or --crontab")
        return run.show(scheduler.log.recent(_LOGGED_RUNS))
    if crontab:
        from pipebee.sched.crontab import cron_warnings, crontab_line

        line = crontab_line(catalog, scheduler.plan) + (" -r\n" if run.raw else "\n")
        run.output.write_text(line)
        if len(line) > _CRON_CHARACTERS:
            run.say(f"some crons cut a line at {_CRON_CHARACTERS:,} characters; run this again with a shorter PATH")
        for warning in [*(report["text"] for report in scheduler.invalid()), *cron_warnings()]:
            run.say(warning)
        return 0
    statuses = {"invalid": UsageError.exit_status}
    if not listing:
        statuses |= dict.fromkeys(("failed", "interrupted"), RecordError.exit_status) | {
            "over-budget": BudgetError.exit_status
        }
    status, unwritten = 0, None
    with run.writer() as writer:
        for report in (
            scheduler.listing() if listing else scheduler.tick(force=force, dry_run=run.dry_run, jobs=run.options.jobs)
        ):
            if report["status"] in statuses:
                status = max(status, statuses[report["status"]])
                task = "" if report["status"] == "invalid" else f"task {report['task']}: "
                run.say(task + report["text"])
                if report.get("on_failure", "ok") != "ok":
                    run.say(f"{task}on_failure {report['on_failure']}")
            try:
                writer.write([writer.encode(Record(report))])
            except (OSError, RecordError) as error:  # tasks that have started are seen to their end all the same
                unwritten = error
    if unwritten:
        raise unwritten
    return status

"""skep-view: watch a tree of bees."""

import contextlib
import math
import os
import stat
from typing import TYPE_CHECKING

import click

from pipebee.commands import flags
from pipebee.commands.base import command
from pipebee.commands.run import Run
from pipebee.core.errors import RecordError, UsageError
from pipebee.service.base import Range
from pipebee.service.options import StreamOptions

if TYPE_CHECKING:
    from pipebee.skep.viewer.tree import BeeTree

_LONGEST_PAUSE_SECONDS = 1.0


@command(
    examples=[
        'skep-run --dir docs "how long are responses cached?" | tee run.jsonl | skep-view',
        "skep-view --brief flight.jsonl",
        "skep-view --bee 1.2 flight.jsonl",
    ]
)
@flags.files
@flags.flag("--brief", help="Draw nothing live; print only the tree and the answer.")
@click.option("--bee", metavar="ID", help="Draw nothing live; print every view and action of this bee, in full.")
@click.option(
    "--speed",
    type=flags.Number(Range(0)),
    default=1.0,
    metavar="FACTOR",
    help="Replay a saved run this many times as fast; 0 is at once.",
)
@flags.flag("--stay", help="On a terminal, wait for q when the events end.")
@flags.named(StreamOptions, "encoding rejects max_failures")
def main(run: Run, brief: bool, bee: str | None, speed: float, stay: bool) -> int:
    """Draw the tree of bees from skep-run's events, live or from saved FILES.

    Off a terminal, it prints the tree and then each bee's actions, cost and last view, when the events end.
    """
    from pipebee.skep.viewer.lines import report
    from pipebee.skep.viewer.tree import BeeTree

    run.split = "json"
    story = BeeTree(bee)
    if not run.files and os.isatty(0):
        raise click.UsageError("pipe skep-run into it, or name a file of saved events")
    draws = run.output.is_terminal and not brief and bee is None
    if draws:
        from pipebee.skep.viewer.screen import can_draw

        draws = can_draw()
    is_saved = stat.S_ISREG(os.fstat(0).st_mode) if not run.files else all(map(os.path.isfile, run.files))
    _follow(run, story, draws, speed if is_saved else 0, stay)
    if story.roots:
        if not (text := "".join(f"{line}\n" for line in report(story, brief=brief or draws, bee=bee))):
            raise UsageError(f"there is no bee {bee} in these events; --brief lists them")
        run.output.write_text(text)
    return run.status


def _follow(run: Run, story: "BeeTree", draws: bool, speed: float, stay: bool) -> None:
    from pipebee.core.records import Failure
    from pipebee.core.source import Source
    from pipebee.skep.viewer.screen import Quit, Screen

    screen: Screen | None = None
    failures: list[Failure] = []
    fail = failures.append if draws else run.fail  # what is printed on the screen goes with it
    try:
        with contextlib.suppress(Quit):
            piped = not run.files or list(run.files) == ["-"]
            for batch in run.read(Source(os.dup(0), "stdin", run.encoding) if piped else None):
                for entry in batch:
                    if isinstance(entry, Failure):
                        fail(entry)
                        continue
                    if screen and speed and (gap := story.seconds_until(entry.data)) > 0:
                        screen.attend(min(gap / speed, _LONGEST_PAUSE_SECONDS))
                    try:
                        story.add(entry.data)
                    except RecordError as error:
                        fail(Failure(entry, str(error)))
                    # Not before the first event, so that skep-run's own complaint stays in sight.
                    screen = screen or (Screen(story) if draws and story.roots else None)
                if screen:
                    screen.attend()
            if screen and (stay or screen.is_held):
                screen.attend(math.inf)
    finally:
        if screen:
            screen.close()
        for failure in failures:
            run.fail(failure)

"""Where every command starts and ends: the one error boundary."""

import atexit
import gc
import importlib
import os
import signal
import sys
import time
from typing import TYPE_CHECKING, NoReturn

from pipebee.core import shutdown
from pipebee.core.errors import EXIT_INTERRUPTED, EXIT_PIPE_CLOSED, PipebeeError, path_error, suggest

if TYPE_CHECKING:
    import click

_REPEATED_SIGNAL_SECONDS = 0.1


def load(name: str) -> "click.Command":
    command: click.Command = importlib.import_module(f"pipebee.commands.{name.replace('-', '_')}").main
    return command


def main() -> NoReturn:
    """Run the command that we were called as."""
    from pipebee.commands import NAMES

    # Imports and records make many objects and few cycles; the default threshold collects far too often.
    gc.set_threshold(10_000, 2, 10)
    # numpy's idle threads would spin for a tenth of a second after its import and after each product.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    name, *arguments = os.path.basename(sys.argv[0]), *sys.argv[1:]
    name = name if name in NAMES else "pipebee"
    if name == "pipebee" and arguments and arguments[0] in NAMES:
        name, *arguments = arguments
    if None in (sys.stdin, sys.stdout, sys.stderr):
        # A file or socket that we open would take the closed stream's number, and be read or written in its place.
        while os.open(os.devnull, os.O_RDONLY if sys.stdout is None else os.O_RDWR) <= 2:
            pass
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, _interrupt)
    atexit.register(_stop_orphans)  # before any of a user's handlers, so that it runs after them
    status = run(name, arguments)
    if shutdown.steps:
        _run_shutdown_steps()
    if shutdown.needs_normal_exit:
        # The interpreter waits for a user's threads and exit handlers, so limit that in case one is stuck.
        def leave(*_: object) -> NoReturn:
            _stop_orphans()
            os._exit(status)

        signal.signal(signal.SIGALRM, leave)
        signal.alarm(2)
        sys.exit(status)
    try:
        if sys.stdout:
            sys.stdout.flush()
    except BrokenPipeError:
        status = EXIT_PIPE_CLOSED
    # Everything is written and committed. Any worker that is still waiting on a provider is not worth waiting for.
    os._exit(status)


def _run_shutdown_steps() -> None:
    """A signal cannot break these off, but it hurries them."""
    began = time.monotonic()

    def hurry(*_: object) -> None:
        # One signal can arrive twice: `timeout` sends it to its child, and then to the whole group.
        shutdown.is_hurried = time.monotonic() - began > _REPEATED_SIGNAL_SECONDS

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, hurry)
    for step in shutdown.steps:
        step()


def _stop_orphans() -> None:
    from pipebee.core import orphans

    orphans.stop()


def _interrupt(number: int, frame: object) -> NoReturn:
    """Unwind as for Ctrl-C, so that children are stopped."""
    raise KeyboardInterrupt(128 + number)


def run(name: str, arguments: list[str]) -> int:
    """Run a command and return its exit status. An error becomes one line on standard error."""
    try:
        return _invoke(name, arguments)
    except KeyboardInterrupt as interrupt:
        return int(interrupt.args[0]) if interrupt.args else EXIT_INTERRUPTED
    except BrokenPipeError:
        return EXIT_PIPE_CLOSED
    except Exception as error:
        from pipebee.commands.base import say

        if os.environ.get("PIPEBEE_DEBUG") == "1":
            sys.excepthook(type(error), error, error.__traceback__)
        if isinstance(error, PipebeeError):
            say(name, str(error))
            return error.exit_status
        if isinstance(error, OSError):
            say(name, str(path_error(str(error.filename or ""), error)))
        elif isinstance(error, MemoryError):
            say(name, "out of memory; cut the input up, or allow more (see ulimit -v)")
        else:
            say(name, f"internal error ({type(error).__name__}); set PIPEBEE_DEBUG=1 for a traceback to report")
        return PipebeeError.exit_status


def _invoke(name: str, arguments: list[str]) -> int:
    # click's own main() would print on Ctrl-C and exit 1 on a closed pipe.
    import click

    command = load(name)
    variable = f"_{name.replace('-', '_').upper()}_COMPLETE"
    if instruction := os.environ.get(variable):
        from click.shell_completion import shell_complete

        return shell_complete(command, {}, name, variable, instruction)
    if name == "pipebee" and isinstance(command, click.Group) and arguments and not arguments[0].startswith("-"):
        from pipebee.commands import NAMES

        if arguments[0] not in command.commands:
            raise PipebeeError(
                f"there is no command {arguments[0]}; {suggest(arguments[0], [*command.commands, *NAMES])}"
            )
    try:
        with command.make_context(name, arguments) as context:
            return int(command.invoke(context) or 0)
    except click.exceptions.Exit as leaving:
        return leaving.exit_code
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.UsageError as error:
        path = error.ctx.command_path if error.ctx else name
        message = error.format_message()
        if not message.endswith("?"):  # a suggestion is remedy enough
            message = f"{message if message.endswith('...') else message.removesuffix('.')}; see {path} --help"
        raise PipebeeError(message) from None

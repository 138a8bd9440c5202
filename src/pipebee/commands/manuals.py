"""Man pages and shell completions, made from the click definitions. `make generate` writes them."""

import inspect
import os
import sys
from collections.abc import Iterator

import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

from pipebee.commands import NAMES
from pipebee.commands.launch import load
from pipebee.core import __version__

_COMPLETIONS = {"bash/{}": BashComplete, "zsh/_{}": ZshComplete, "fish/{}.fish": FishComplete}
_EXIT_STATUS = {
    "0": "Done, even if nothing matched.",
    "1": "The answer is no.",
    "2": "A wrong call or configuration, unreadable input, a rejected key, or a server that is down.",
    "3": "Some records or calls failed; the rest were written.",
    "4": "The budget stopped the run; what was finished was written.",
    "130, 141": "Interrupted, or the reader closed the pipe.",
}
_ENVIRONMENT = {
    "AI_MODEL": "The model, when -m is not given.",
    "AI_CONFIG": "The configuration file, when --config is not given.",
    "ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY": "Keys. The first that is set picks the default model.",
    "AI_BASE_URL, AI_API_KEY": "The address and key of the compat provider.",
    "AI_MOCK, AI_MODE": "A file of scripted answers; mock-only forbids any other.",
    "PIPEBEE_HOME": "The folder for the cache, the budget ledger and the history.",
    "PIPEBEE_DEBUG": "1 prints tracebacks.",
}


def generated() -> dict[str, str]:
    """Each file's path in the project, and its text."""
    files = {}
    for name in NAMES:
        command = load(name)
        files[f"man/{name}.1"] = "\n".join(_page(name, command)) + "\n"
        for path, shell in _COMPLETIONS.items():
            completer = shell(command, {}, name, f"_{name.replace('-', '_').upper()}_COMPLETE")
            script = completer.source_template % completer.source_vars()
            # click's test holds only on the first completion after zsh has loaded the file.
            script = script.replace("$zsh_eval_context[-1] == loadautofunc", f"$funcstack[1] == _{name}")
            files[f"completions/{path.format(name)}"] = script
    return files


def _roff(text: str) -> str:
    return "\\&" + " ".join(text.split()).replace("\\", "\\e").replace("-", "\\-").replace("'", "\\(aq")


def _terms(pairs: list[tuple[str, str]]) -> Iterator[str]:
    for term, meaning in pairs:
        yield from (".TP", f"\\fB{_roff(term)}\\fR", _roff(meaning))


def _body(context: click.Context, heading: str) -> Iterator[str]:
    command = context.command
    yield heading.format("SYNOPSIS")
    yield _roff(" ".join([context.command_path, *command.collect_usage_pieces(context)]))
    yield from (heading.format("EXAMPLES"), ".nf", *map(_roff, getattr(command, "examples", ())), ".fi")
    yield heading.format("DESCRIPTION")
    yield "\n.PP\n".join(map(_roff, inspect.cleandoc(command.help or "").split("\n\n")))
    yield heading.format("OPTIONS")
    records = [param.get_help_record(context) for param in command.params if isinstance(param, click.Option)]
    yield from _terms([record for record in records if record])


def _page(name: str, command: click.Command) -> Iterator[str]:
    context = click.Context(command, info_name=name)
    yield f'.TH {name.upper()} 1 "" "pipebee {__version__}"'
    yield from (".SH NAME", f"{name} \\- {_roff(command.get_short_help_str(100))}")
    yield from _body(context, ".SH {}")
    for child_name, child in getattr(command, "commands", {}).items():
        yield f'.SH "{name.upper()} {child_name.upper()}"'
        yield from _body(click.Context(child, context, child_name), ".PP")
    yield from ('.SH "EXIT STATUS"', *_terms(list(_EXIT_STATUS.items())))
    yield from (".SH ENVIRONMENT", *_terms(list(_ENVIRONMENT.items())))
    yield from ('.SH "SEE ALSO"', _roff(", ".join(f"{other}(1)" for other in NAMES if other != name)))


if __name__ == "__main__":
    for relative, content in generated().items():
        with open(os.path.join(sys.argv[1], relative), "w", encoding="utf-8") as file:
            file.write(content)

"""The options that `ai` has only as a command."""

from typing import Annotated

from pipebee.service.asking import AskOptions
from pipebee.service.base import Flag


class AiOptions(AskOptions):
    """The options of the command `ai`. `words` are its arguments."""

    words: tuple[str, ...] = ()
    no_stdin: Annotated[bool, Flag("-n --no-stdin", "Do not read standard input. Use it in loops.")] = False
    as_json: Annotated[bool, Flag("--json", "Print a record with the text, model, tokens and cost.")] = False
    count_tokens: Annotated[bool, Flag("--count-tokens", "Send nothing; print an estimate of the input's tokens.")] = (
        False
    )
    events: Annotated[
        bool, Flag("--events", "Print each turn, call and result as a record; the last is the answer.")
    ] = False
    continue_last: Annotated[bool, Flag("--continue", "Continue the conversation that was used last.")] = False
    export: Annotated[bool, Flag("--export", "Print the conversation as JSON Lines.")] = False
    import_from: Annotated[
        str | None, Flag("--import FILE", "Start the conversation from an export.", is_path=True)
    ] = None
    reset: Annotated[bool, Flag("--reset", "Forget the conversation.")] = False

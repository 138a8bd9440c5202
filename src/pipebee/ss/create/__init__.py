"""Script creation: `context` gathers material, `generator` asks a model, and `script_file` saves the result."""

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pipebee.llm.client import Client


def create(
    client: "Client",
    description: str,
    *,
    context: Sequence[str] = (),
    edit: str | None = None,
    output: str | None = None,
    max_tokens: int | None = None,
    on_event: Callable[[dict[str, Any]], object] | None = None,
) -> tuple[str, str]:
    """The script in the file `edit`, if any, and the new one, which decodes.

    That goes to the new file `output`; with None, back to `edit`; with "-", nowhere.
    """
    from pipebee.ss.create import script_file
    from pipebee.ss.create.context import gather
    from pipebee.ss.create.generator import ScriptRequest, write

    old = script_file.read(edit) if edit is not None else script_file.SavedScript("", None)
    path, version = (edit, old.version) if output is None else (None if output == "-" else output, None)
    if path is not None and edit is not None and os.path.realpath(path) == os.path.realpath(edit):
        version = old.version
    if path is not None:
        script_file.check(path, version)  # before anything is paid for
    wanted = ScriptRequest(description, old.text, gather(context, client.settings.report))
    text = write(client, wanted, max_tokens=max_tokens, on_event=on_event).text
    if path is not None:
        script_file.save(path, text, version)
    return old.text, text

"""Having a model write a .ss script."""

import os
from collections.abc import Callable, Sequence
from typing import Any, Unpack

from pipebee.api.scopes import RunOptions, check_positive, new_client

Path = str | os.PathLike[str]


def ss_create(
    description: str,
    *,
    context: Path | Sequence[Path] = (),
    edit: Path | None = None,
    output: Path | None = None,
    max_tokens: int | None = None,
    on_event: Callable[[dict[str, Any]], object] | None = None,
    **options: Unpack[RunOptions],
) -> str:
    """The text of a script that decodes. It is not run.

    `context` names URLs, files and folders. The text is also saved to the new file `output`, or else over the
    script `edit`; with `output="-"`, nowhere. `on_event` gets `text`, `thought` and `retry` events as they come.
    """
    from pipebee.ss.create import create

    check_positive(max_tokens=max_tokens)
    sources = [os.fspath(each) for each in ([context] if isinstance(context, str | os.PathLike) else context)]
    old, new = (None if each is None else os.fspath(each) for each in (edit, output))
    with new_client("ss-create", options) as client:
        return create(
            client, description, context=sources, edit=old, output=new, max_tokens=max_tokens, on_event=on_event
        )[1]

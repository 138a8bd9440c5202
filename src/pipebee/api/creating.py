"""Having a model write a .ss script."""

from pipebee.api.keywords import keywords
from pipebee.service.scripts import CreateOptions


@keywords(CreateOptions)
def ss_create(options: CreateOptions) -> str:
    """The text of a script that decodes. It is not run.

    `context` names URLs, files and folders. The text is also saved to the new file `output`, or else over the
    script `edit`; with `output="-"`, nowhere. `on_event` gets `text`, `thought` and `retry` events as they come.
    """
    with options.client("ss-create") as client:
        return options.create(client)[1]

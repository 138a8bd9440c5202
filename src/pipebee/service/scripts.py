"""Having a model write a .ss script."""

from dataclasses import field
from typing import TYPE_CHECKING, Annotated

from pipebee.service.base import Flag, Names, Path, fspath, listed
from pipebee.service.options import MaxTokens, ModelOptions, OnEvent

if TYPE_CHECKING:
    from pipebee.llm.client import Client


class CreateOptions(ModelOptions):
    """The options of `ss-create`."""

    description: str = field(kw_only=False)
    context: Annotated[
        Names, Flag("-c --context URL|FILE|DIR", "Show the model this as reference material. Repeatable.", is_path=True)
    ] = ()
    edit: Annotated[Path | None, Flag("--edit FILE", "Change this script, in place unless -o.", is_path=True)] = None
    output: Annotated[
        Path | None, Flag("-o --output FILE", "Write this new file; - is standard output.", is_path=True)
    ] = None
    max_tokens: MaxTokens = None
    on_event: OnEvent | None = None

    def create(self, client: "Client") -> tuple[str, str]:
        """The script's text before and after."""
        from pipebee.ss.create import create

        return create(
            client,
            self.description,
            context=listed(self.context),
            edit=fspath(self.edit),
            output=fspath(self.output),
            max_tokens=self.max_tokens,
            on_event=self.on_event,
        )

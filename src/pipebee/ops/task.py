"""A task: the prompt that an operator puts to each item, and how the answer is read and validated."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pipebee.core import jsonio
from pipebee.llm.client import Client
from pipebee.llm.models import Model
from pipebee.ops.choices import Choices

_ASSUMED_CONTEXT_TOKENS = 4096  # the least that local servers start with
_LINE_BREAKS = {char: f"\\u{ord(char):04x}" for char in "\x85\u2028\u2029"}


@dataclass(frozen=True)
class Prompt:
    """The prompt for one item: `before`, the item as `render` writes it, then `after`."""

    system: str = ""
    before: str = ""
    after: str = ""
    render: Callable[[Any], str] = jsonio.as_text

    def about(self, item: Any) -> str:
        return f"{self.before}{self.render(item)}{self.after}"


@dataclass(frozen=True)
class Packing:
    """How to ask about many items in one request: at most `records` of them, in about `tokens` of input."""

    instructions: str
    answer_schema: dict[str, Any] | None
    records: int
    tokens: int


@dataclass(frozen=True)
class Task:
    """One question to put to many items.

    `read` takes an item and the reply to its prompt, and gives the answer. `check` validates that answer, or one from
    a pack or a mock. Both raise BadReply. `output_tokens` gives the likely and the most output for an item of so many
    tokens. The reply's `schema` is sent with retries, and with every request if `enforce`.
    A task whose items are not the user's records may opt out of `takes_mocks`.
    """

    prompt: Prompt
    check: Callable[[Any], Any]
    output_tokens: Callable[[int], tuple[int, int]]
    read: Callable[[Any, str], Any] = lambda item, text: text
    schema: Callable[[Any], dict[str, Any] | None] = lambda item: None
    enforce: bool = False
    max_tokens: int | None = None
    packing: Packing | None = None
    choices: Choices | None = None
    takes_mocks: bool = True

    @property
    def identity(self) -> list[Any]:
        """All that shapes an answer besides its item and the model."""
        prompt = self.prompt
        return [prompt.system, prompt.before, prompt.after, self.packing and self.packing.instructions, self.max_tokens]


def one_line(encoded: bytes) -> str:
    """JSON that is one line by any reader's idea of a line break."""
    text = encoded.decode()
    for char, escape in _LINE_BREAKS.items():  # str.translate is a hundred times slower
        text = text.replace(char, escape)
    return text


def room_bytes(client: Client, model: Model, most_tokens: int, share: float = 0.5) -> int:
    """How much input to put in one request: `most_tokens`, or that `share` of a smaller context window."""
    context = client.model_info(model).context_tokens or _ASSUMED_CONTEXT_TOKENS
    return 4 * min(most_tokens, int(context * share))

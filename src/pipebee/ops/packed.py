"""Asking a language model about a pack of items, and matching its answers by id."""

import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pipebee.core import limits
from pipebee.core.errors import BudgetError, RecordError, UsageError
from pipebee.core.parallel import ordered_map
from pipebee.llm.client import ATTEMPTS, Client, NotSent
from pipebee.llm.models import Model
from pipebee.llm.replies import parse_json
from pipebee.llm.schema import closed_object
from pipebee.llm.types import BadReply, CutOff, Message, Request
from pipebee.ops.engine import UNANSWERED, Slot

_TRIES = 3
_TRIES_WHEN_RETRIES_WORK = 12
_PACK_ATTEMPTS = 4  # a pack is soon split, in case one of its records is what the server fails on
_EXTRA_TOKENS = 4096
_ASSUMED_CONTEXT_TOKENS = 4096  # the least that local servers start with
_LINE_BREAKS = {char: f"\\u{ord(char):04x}" for char in "\x85\u2028\u2029"}

Save = Callable[[list[Slot], bool], None]


@dataclass(frozen=True)
class Lone:
    """How to ask about an item that has a request to itself: its prompt, its answer in the reply, its schema."""

    prompt: Callable[[Any], str]
    read: Callable[[Any, str], Any] = lambda item, text: text
    schema: Callable[[Any], dict[str, Any] | None] = lambda item: None


@dataclass(frozen=True)
class Task:
    """One question to put to many items.

    `check` turns a model's answer into the result, or raises BadReply. `output_tokens` gives the likely
    and the most output for an item of so many tokens. Without `lone`, a lone item is a pack of one.
    A schema is sent with retries, and with every request if `enforce`.
    """

    instructions: str
    check: Callable[[Any], Any]
    answer_schema: dict[str, Any] | None
    output_tokens: Callable[[int], tuple[int, int]]
    pack_records: int
    pack_tokens: int
    enforce: bool = False
    lone: Lone | None = None
    max_tokens: int | None = None


class PackedSolver:
    """Missing and invalid answers are asked for again in smaller packs, down to one record."""

    def __init__(self, client: Client, model: Model, task: Task, pack: int | None = None) -> None:
        if pack is not None and not 1 <= pack <= limits.MAX_PACK:
            raise UsageError(f"pack must be between 1 and {limits.MAX_PACK}")
        self.model = model
        self.identity: list[Any] = [task.instructions, task.max_tokens]
        self.jobs = client.jobs(model)
        self.pack_records = pack or (1 if model.provider == "tiny" else task.pack_records)
        self._client = client
        self._task = task
        self._pack_was_chosen = pack is not None
        self._extra_tokens = 0
        self._retries_work = False
        self._last_money = threading.RLock()

    @functools.cached_property
    def pack_bytes(self) -> int:
        context = self._client.facts(self.model).context_tokens
        if self._pack_was_chosen:
            return context * 2 if context else limits.RECORD_BYTES
        return room_bytes(self._client, self.model, self._task.pack_tokens)

    def solve(self, slots: list[Slot], save: Save, tries: int = 1) -> None:
        try:
            problem = self._ask(slots, save, is_retry=tries > 1)
        except NotSent:
            return
        except BudgetError:
            if len(slots) == 1:
                raise
            with self._last_money:  # smaller requests may still fit; take them in order
                for part in _parts(slots, (len(slots) + 1) // 2):
                    self.solve(part, save, tries)
            return
        missing = [slot for slot in slots if slot.answer is UNANSWERED]
        if not missing:
            return
        if len(slots) > 1:
            parts = _parts(missing, (len(slots) + 1) // 2 if tries == 1 else (len(slots) + 3) // 4)
            for _ in ordered_map(lambda part: self.solve(part, save, 2), parts, len(parts)):
                pass
        else:
            self._retry_alone(slots[0], save, problem)
        self._retries_work = self._retries_work or not any(slot.failure for slot in slots)

    def _retry_alone(self, slot: Slot, save: Save, problem: RecordError | None) -> None:
        """A model that gets an item wrong each time is soon left alone; a flaky server gets more tries."""
        tries = cut_offs = 0
        while isinstance(problem, BadReply):
            tries += 1
            cut_offs += isinstance(problem, CutOff)
            most_cut_offs = 1 if self._task.max_tokens else _TRIES if self._retries_work else 2
            if tries >= (_TRIES_WHEN_RETRIES_WORK if self._retries_work else _TRIES) or cut_offs >= most_cut_offs:
                break
            problem = self._ask([slot], save, is_retry=True)
        slot.failure = str(problem or "")

    def _ask(self, slots: list[Slot], save: Save, is_retry: bool) -> RecordError | None:
        """Ask once and keep the valid answers. Returns what went wrong, if anything did."""
        request, likely_tokens = self.request(slots, is_retry=is_retry)
        try:
            attempts = ATTEMPTS if len(slots) == 1 else _PACK_ATTEMPTS
            text = self._client.send(self.model, request, attempts=attempts, likely_tokens=likely_tokens).text
        except RecordError as error:
            return self.take(slots, error, save)
        return self.take(slots, text, save)

    def solve_all(self, slots: list[Slot], save: Save) -> None:
        from pipebee.ops.batched import solve_in_batches

        solve_in_batches(self._client, self, slots, save)

    def take(self, slots: list[Slot], reply: str | RecordError, save: Save) -> RecordError | None:
        """Keep the valid answers of a reply. Returns what went wrong, if anything did."""
        alone = len(slots) == 1
        try:
            if isinstance(reply, RecordError):
                raise reply
            lone = self._task.lone if alone else None
            answers = {"1": lone.read(slots[0].item, reply)} if lone else _by_id(reply, len(slots))
        except RecordError as error:
            if isinstance(error, CutOff) and not (self.model.embedded or self._task.max_tokens):
                self._extra_tokens = _EXTRA_TOKENS  # the model may be one that thinks first
            return error
        problem: RecordError | None = None
        for answer_id, slot in zip(_ids(len(slots)), slots, strict=True):
            try:
                slot.answer = self._task.check(answers[answer_id])
            except KeyError:
                problem = BadReply("the reply has no answer for this record")
            except BadReply as error:
                problem = error
        if answered := [slot for slot in slots if slot.answer is not UNANSWERED]:
            save(answered, alone)
        return problem

    def request(self, slots: list[Slot], *, is_retry: bool) -> tuple[Request, int]:
        """The request for a pack, and the tokens that its reply is likely to have."""
        task, traits = self._task, self.model.traits
        files = slots[0].attachments  # a slot that has any is alone
        attached = sum(each.likely_tokens for each in files)
        sizes = [task.output_tokens(len(slot.encoded) // 4 + attached) for slot in slots]
        likely, most = map(sum, zip(*sizes, strict=True))
        if task.max_tokens:
            most = task.max_tokens * len(slots)
        else:
            most = min(most + 32, traits.answer_tokens * 2) + max(traits.thinking_tokens, self._extra_tokens)
        # Without sampling, the same request would get the same bad reply.
        plain = not (is_retry and len(slots) == 1 and traits.takes_temperature)
        # A schema that lists every id costs more than short records do, so it is not sent where it is not needed.
        enforce = task.enforce or is_retry or self.model.embedded
        if len(slots) == 1 and task.lone:
            item = slots[0].item
            schema = task.lone.schema(item) if enforce else None
            message = Message("user", task.lone.prompt(item), attachments=files)
            return Request((message,), most, schema=schema, plain=plain), likely
        ids = _ids(len(slots))
        pairs = [b'"%s":%s' % (answer_id.encode(), slot.encoded) for answer_id, slot in zip(ids, slots, strict=True)]
        message = Message("user", one_line(b"{%s}" % b",".join(pairs)), attachments=files)
        schema = _pack_schema(task.answer_schema, ids) if task.answer_schema and enforce else None
        least = 16 if len(slots) == 1 else min(most, max(16, 2 * likely))
        return Request((message,), most, task.instructions, schema, plain=plain, min_tokens=least), likely


def one_line(encoded: bytes) -> str:
    """JSON that is one line by any reader's idea of a line break."""
    text = encoded.decode()
    for char, escape in _LINE_BREAKS.items():  # str.translate is a hundred times slower
        text = text.replace(char, escape)
    return text


def room_bytes(client: Client, model: Model, most_tokens: int, share: float = 0.5) -> int:
    """How much input to put in one request: `most_tokens`, or that `share` of a smaller context window."""
    context = client.facts(model).context_tokens or _ASSUMED_CONTEXT_TOKENS
    return 4 * min(most_tokens, int(context * share))


@functools.cache
def _ids(count: int) -> list[str]:
    return [str(number) for number in range(1, count + 1)]


def _parts(slots: list[Slot], size: int) -> list[list[Slot]]:
    return [slots[start : start + size] for start in range(0, len(slots), size)]


def _by_id(text: str, count: int) -> dict[str, Any]:
    answers = parse_json(text)
    # An id that was never sent shows that the model lost count, so none of its ids can be trusted.
    if not isinstance(answers, dict) or not answers.keys() <= set(_ids(count)):
        raise BadReply("the reply is not an object from the given ids to answers")
    return answers


def _pack_schema(answer: dict[str, Any], ids: list[str]) -> dict[str, Any]:
    if len(answer) == 1 and "type" in answer:
        return closed_object(dict.fromkeys(ids, answer))
    definitions = {**answer.get("$defs", {}), "_": {key: value for key, value in answer.items() if key != "$defs"}}
    return {**closed_object({answer_id: {"$ref": "#/$defs/_"} for answer_id in ids}), "$defs": definitions}

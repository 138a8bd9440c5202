"""Builds the requests for a task, about one item or a pack of them, and reads their replies."""

import contextlib
import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

from pipebee.core.errors import RecordError
from pipebee.llm.client import Client
from pipebee.llm.models import Model
from pipebee.llm.replies import parse_json
from pipebee.llm.schema import closed_object
from pipebee.llm.sending.executor import ATTEMPTS
from pipebee.llm.types import BadReply, CutOff, Message, Reply, Request
from pipebee.ops.choices import ChoiceReader
from pipebee.ops.engine import UNANSWERED, Slot
from pipebee.ops.output_limits import OutputLimits
from pipebee.ops.task import Task, one_line

_TRIES = 3
_TRIES_WHEN_RETRIES_WORK = 12
_PACK_ATTEMPTS = 4  # a pack is soon split, in case one of its records is what the server fails on
_THINKING_TOKENS = 4096


class Asker:
    """Asks one model about one task. Safe to share between threads."""

    def __init__(self, client: Client, model: Model, task: Task) -> None:
        self._client, self._model, self._task = client, model, task
        self._thinking_tokens = model.traits.thinking_tokens
        self._retries_work = False
        self._limits = OutputLimits()
        self.choices = ChoiceReader(client, model, task.choices, task.identity, self._probe) if task.choices else None

    def alone(self, slot: Slot) -> Any:
        """One item's answer. Raises RecordError.

        A model that gets an item wrong each time is soon left alone; a flaky server gets more tries.
        """
        tries = cut_offs = 0
        while True:
            tries += 1
            request, likely_tokens = self.lone_request(slot, tries)
            try:
                answer = self.read_lone(slot, self._send(request, likely_tokens))
            except BadReply as error:
                self.note_error(error)
                cut_offs += isinstance(error, CutOff)
                most_cut_offs = 1 if self._task.max_tokens else _TRIES if self._retries_work else 2
                if tries >= (_TRIES_WHEN_RETRIES_WORK if self._retries_work else _TRIES) or cut_offs >= most_cut_offs:
                    raise
            else:
                self._retries_work = self._retries_work or tries > 1
                return answer

    def pack(self, slots: Sequence[Slot], *, is_retry: bool = False) -> list[Any]:
        """Each item's answer from one request, or UNANSWERED. Raises RecordError if the reply is of no use."""
        request, likely_tokens = self.pack_request(slots, is_retry=is_retry)
        try:
            reply = self._send(request, likely_tokens, attempts=_PACK_ATTEMPTS)
        except CutOff as error:
            self.note_error(error)
            raise
        return self.read_pack(len(slots), reply)

    def _send(self, request: Request, likely_tokens: int, attempts: int = ATTEMPTS) -> Reply:
        """Send with an output limit that fits the replies so far, and again with the full one if that was too low."""
        send = functools.partial(self._client.send, self._model, likely_tokens=likely_tokens, attempts=attempts)
        limit, reply = self._limits.limit(likely_tokens, self._thinking_tokens), None
        if limit < request.max_tokens and not (self._task.max_tokens or self._model.embedded):
            with contextlib.suppress(CutOff):
                reply = send(dataclasses.replace(request, max_tokens=limit, min_tokens=min(limit, request.min_tokens)))
        if reply is None or _ended_before_the_answer(reply):
            reply = send(request)
        self._limits.note(likely_tokens, reply.usage.output_tokens if reply.usage else likely_tokens)
        return reply

    def note_error(self, error: RecordError) -> None:
        if isinstance(error, CutOff) and not self._model.embedded:
            self._thinking_tokens = _THINKING_TOKENS  # the model may be one that cannot be kept from thinking

    def lone_request(self, slot: Slot, tries: int = 1) -> tuple[Request, int]:
        """The request for the given try at an item, and the tokens that its reply is likely to have."""
        task = self._task
        files = slot.load_files()
        likely_tokens, most_tokens = self._output_tokens([slot], sum(each.likely_tokens for each in files))
        request = Request(
            (Message("user", task.prompt.about(slot.item), attachments=files),),
            most_tokens,
            task.prompt.system,
            task.schema(slot.item) if task.enforce or tries > 1 else None,
            plain=tries == 1 or not self._model.traits.takes_temperature,  # a retry samples, or it would be the same
            skip_thinking=True,
        )
        return (self.choices.first_request(request) if self.choices and tries == 1 else request), likely_tokens

    def read_lone(self, slot: Slot, reply: Reply) -> Any:
        """Raises BadReply."""
        text = (self.choices and self.choices.likeliest(reply)) or reply.text
        try:
            return self._task.check(self._task.read(slot.item, text))
        except BadReply:
            if _ended_before_the_answer(reply):
                raise CutOff("the reply was cut off before the answer began") from None
            raise

    def pack_request(self, slots: Sequence[Slot], *, is_retry: bool) -> tuple[Request, int]:
        """The request for a pack, and the tokens that its reply is likely to have."""
        packing, ids = self._task.packing, _ids(len(slots))
        assert packing
        likely_tokens, most_tokens = self._output_tokens(slots)
        pairs = [b'"%s":%s' % (item_id.encode(), slot.encoded) for item_id, slot in zip(ids, slots, strict=True)]
        # A schema that lists every id costs more than short records do, so it is not sent where it is not needed.
        enforce = self._task.enforce or is_retry or self._model.embedded
        request = Request(
            (Message("user", one_line(b"{%s}" % b",".join(pairs))),),
            most_tokens,
            packing.instructions,
            _pack_schema(packing.answer_schema, ids) if packing.answer_schema and enforce else None,
            plain=True,
            skip_thinking=True,
            min_tokens=min(most_tokens, max(16, 2 * likely_tokens)),
        )
        return request, likely_tokens

    def read_pack(self, count: int, reply: Reply) -> list[Any]:
        """The valid answers in their places, and UNANSWERED in the others. Raises BadReply."""
        answers, ids = parse_json(reply.text), _ids(count)
        # A model that skips an item and renumbers the rest lacks the last id, and one that adds an item has an
        # id too many. Either way it has lost count, so none of its ids can be trusted.
        if not isinstance(answers, dict) or ids[-1] not in answers or not answers.keys() <= set(ids):
            raise BadReply("the reply is not an object from the given ids to answers")
        return [self._valid(answers[item_id]) if item_id in answers else UNANSWERED for item_id in ids]

    def _valid(self, answer: Any) -> Any:
        try:
            return self._task.check(answer)
        except BadReply:
            return UNANSWERED

    def _output_tokens(self, slots: Sequence[Slot], attached_tokens: int = 0) -> tuple[int, int]:
        """The likely and the most output."""
        task = self._task
        sizes = [task.output_tokens(len(slot.encoded) // 4 + attached_tokens) for slot in slots]
        likely, most = map(sum, zip(*sizes, strict=True))
        if task.max_tokens:
            return likely, task.max_tokens * len(slots)
        return likely, min(most + 32, self._model.traits.answer_tokens * 2) + self._thinking_tokens

    def _probe(self, item: Any) -> Reply:
        """The first try's reply for an item that is not the user's."""
        request, _ = self.lone_request(Slot(item, b""))
        return self._client.send(self._model, dataclasses.replace(request, max_tokens=1, min_tokens=1))


def _ended_before_the_answer(reply: Reply) -> bool:
    return reply.stop == "length" and not reply.text.strip()


@functools.cache
def _ids(count: int) -> list[str]:
    return [str(number) for number in range(1, count + 1)]


def _pack_schema(answer: dict[str, Any], ids: list[str]) -> dict[str, Any]:
    if len(answer) == 1 and "type" in answer:
        return closed_object(dict.fromkeys(ids, answer))
    definitions = {**answer.get("$defs", {}), "_": {key: value for key, value in answer.items() if key != "$defs"}}
    return {**closed_object({item_id: {"$ref": "#/$defs/_"} for item_id in ids}), "$defs": definitions}

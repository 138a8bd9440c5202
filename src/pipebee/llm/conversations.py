"""Named conversations, kept between runs."""

import binascii
import dataclasses
import time
from collections.abc import Iterable, Sequence
from typing import Any

from pipebee.core import jsonio
from pipebee.core.errors import RecordError, UsageError
from pipebee.core.state import Database, shared, state_path
from pipebee.llm.attachments import attachment
from pipebee.llm.questions import Question
from pipebee.llm.types import Attachment, Message, ToolCall

_MIGRATIONS = (
    """
    CREATE TABLE conversations (name TEXT PRIMARY KEY, system BLOB NOT NULL, model TEXT, updated REAL NOT NULL);
    CREATE TABLE messages (id INTEGER PRIMARY KEY, conversation TEXT NOT NULL, message BLOB NOT NULL);
    CREATE INDEX messages_by_conversation ON messages (conversation)
    """,
)
_SHAPE = 'a message is {"role": "system", "user", "assistant" or "tool", "content": TEXT}'


def _open(path: str) -> Database:
    return Database(path, _MIGRATIONS, "PRAGMA synchronous = FULL; PRAGMA secure_delete = ON")


def _db() -> Database:
    return shared(_open, state_path("conversations.db"))


def listed() -> list[dict[str, Any]]:
    """Each conversation, the latest last."""
    rows = _db().run(
        "SELECT name, (SELECT count(*) FROM messages WHERE conversation = name), model,"
        " strftime('%Y-%m-%dT%H:%M:%SZ', updated, 'unixepoch') FROM conversations ORDER BY updated"
    )
    return [dict(zip(("session", "messages", "model", "updated"), row, strict=True)) for row in rows]


def to_record(message: Message) -> dict[str, Any]:
    """A message as it is stored and exported: in no provider's form, so that any can go on from it."""
    calls = [dataclasses.asdict(call) for call in message.calls]
    extras = {"tool_calls": calls, "tool_call_id": message.call_id, "is_error": message.is_error}
    extras["attachments"] = [{"name": each.name, "base64": each.base64} for each in message.attachments]
    return {"role": message.role, "content": message.text, **{name: value for name, value in extras.items() if value}}


def from_record(data: Any) -> Message:
    try:
        calls = tuple(ToolCall(str(c["id"]), str(c["name"]), c["arguments"]) for c in data.get("tool_calls") or ())
        role = "system" if data["role"] == "developer" else data["role"]
        if role in ("system", "user", "assistant", "tool") and isinstance(data["content"], str):
            result = str(data.get("tool_call_id", "")), bool(data.get("is_error"))
            return Message(role, data["content"], calls, *result, attachments=_attached(data.get("attachments"), role))
    except (LookupError, TypeError, AttributeError):
        pass
    raise UsageError(_SHAPE)


def _attached(records: Any, role: str) -> tuple[Attachment, ...]:
    """A message carries its attachments' content. It may be a stranger's, so it cannot name a file."""
    if records and role != "user":
        raise UsageError("only a message from the user can have attachments")
    try:
        return tuple(attachment(str(each["name"]), binascii.a2b_base64(each["base64"])) for each in records or ())
    except (LookupError, TypeError, ValueError):
        raise UsageError('an attachment in a message is {"name": NAME, "base64": CONTENT}') from None
    except RecordError as error:
        raise UsageError(str(error)) from None


def parse_messages(records: Any) -> tuple[str, tuple[Message, ...]]:
    """The system text and the turns of a list of message records."""
    if not isinstance(records, list | tuple):
        raise UsageError(f"messages must be a list, and {_SHAPE}")
    messages = [from_record(record) for record in records]
    turns = tuple(message for message in messages if message.role != "system")
    if not turns:
        raise UsageError("messages holds nothing from the user")
    _check_pairs(turns)
    return "\n\n".join(message.text for message in messages if message.role == "system"), turns


def _check_pairs(turns: Sequence[Message]) -> None:
    """Providers refuse a whole conversation in which a call lacks its result, or a result its call."""
    waiting: set[str] = set()
    for message in turns:
        if message.role == "tool" and message.call_id not in waiting:
            raise UsageError(f"the tool result {message.call_id!r} follows no call with that id; remove it")
        if message.role != "tool" and waiting:
            break
        waiting = (waiting - {message.call_id}) | {call.id for call in message.calls}
    if waiting:
        raise UsageError(f"the tool call {min(waiting)!r} is not followed by its result; add that or remove the call")


class Conversation:
    """The conversation `name`, or the one that was used last."""

    def __init__(self, name: str | None = None) -> None:
        if name is None and not listed():
            raise UsageError("there is no conversation to continue; start one with --session NAME")
        self.name = listed()[-1]["session"] if name is None else name
        if not (self.name.strip() and self.name.isprintable()):
            raise UsageError("a session needs a name of printable characters")

    def _settings(self) -> tuple[str, str | None]:
        rows = _db().run("SELECT system, model FROM conversations WHERE name = ?", [self.name])
        return (jsonio.loads(rows[0][0]), rows[0][1]) if rows else ("", None)

    def _records(self) -> list[dict[str, Any]]:
        rows = _db().run("SELECT message FROM messages WHERE conversation = ? ORDER BY id", [self.name])
        return [jsonio.loads(message) for (message,) in rows]

    def continued(self, question: Question, *, with_tools: bool) -> Question:
        """`question` after all that was said, under the remembered system prompt and model unless it has its own."""
        (system, model), earlier = self._settings(), [from_record(record) for record in self._records()]
        if not with_tools:  # providers reject calls to tools that they have not been told of
            earlier = [message for message in earlier if message.role != "tool" and not message.calls]
        messages = (*earlier, *question.messages)
        return dataclasses.replace(
            question, messages=messages, system=question.system or system, model=question.model or model
        )

    def add(self, messages: Iterable[Message], system: str, model: str | None) -> None:
        """Append a finished exchange, all or none of it."""
        with _db().transaction():
            self._add(messages, system, model)

    def _add(self, messages: Iterable[Message], system: str, model: str | None) -> None:
        row = (self.name, jsonio.dumps(system), model, time.time())
        _db().run("INSERT OR REPLACE INTO conversations VALUES (?, ?, ?, ?)", row)
        for message in messages:
            _db().run("INSERT INTO messages VALUES (NULL, ?, ?)", (self.name, jsonio.dumps(to_record(message))))

    def export(self) -> list[dict[str, Any]]:
        if not (records := self._records()):
            raise UsageError(f"there is no session {self.name}; `pipebee sessions` lists them")
        system = self._settings()[0]
        return [to_record(Message("system", system)), *records] if system else records

    def load(self, records: Sequence[Any], *, replace: bool = False) -> None:
        """Import what `export` gave."""
        system, turns = parse_messages(records)
        with _db().transaction():
            if self._records() and not replace:
                raise UsageError(f"the session {self.name} is not empty; add --reset to replace it")
            _db().run("DELETE FROM messages WHERE conversation = ?", [self.name])
            self._add(turns, system, None)

    def reset(self) -> None:
        """Forget it all."""
        with _db().transaction():
            _db().run("DELETE FROM messages WHERE conversation = ?", [self.name])
            _db().run("DELETE FROM conversations WHERE name = ?", [self.name])
        _db().compact()

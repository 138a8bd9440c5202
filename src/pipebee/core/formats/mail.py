"""Mail as records: one for each message of an .eml file or a mailbox."""

import contextlib
import email
import email.policy
import mailbox
from collections.abc import Iterator
from email.message import EmailMessage
from typing import Any

from pipebee.core.errors import RecordError
from pipebee.core.formats import html
from pipebee.core.formats.libraries import parsing
from pipebee.core.records import Entry, Record, unreadable


def message(data: bytes, name: str, line: int = 1) -> Entry:
    """The record of one message, or its failure."""
    try:
        with parsing("mail"):
            mail = email.message_from_bytes(data, policy=email.policy.default)
            if not mail.keys():
                raise ValueError("it has no headers")
            fields = _fields(mail)
    except RecordError as error:
        return unreadable(data.decode(errors="replace"), name, line, str(error))
    return Record({**fields, "source": name, "line": line}, name, line)


def messages(path: str, name: str) -> Iterator[Entry]:
    """Each message of a mailbox, with the line on which it starts."""
    with parsing("mbox"), contextlib.closing(mailbox.mbox(path, create=False)) as box, open(path, "rb") as file:
        if (first := file.readline()) and not first.startswith(b"From "):
            raise ValueError("it does not start with a From line")
        file.seek(0)
        starts = (number for number, line in enumerate(file, 1) if line.startswith(b"From "))
        for key, line in zip(box.iterkeys(), starts, strict=True):
            yield message(box.get_bytes(key), name, line)


def _fields(mail: EmailMessage) -> dict[str, Any]:
    """The sender and subject are in `text` too, since that is all that a model sees."""
    headers = {name: str(mail[name]) for name in ("from", "to", "cc", "date", "subject") if mail[name]}
    files = [name for part in mail.walk() if (name := part.get_filename())]
    lines = [f"{name.capitalize()}: {value}" for name, value in headers.items()]
    if files:
        lines.append(f"Attachments: {', '.join(files)}")
    if sent := getattr(mail["date"], "datetime", None):
        headers["date"] = sent.isoformat()
    text = "\n".join([*lines, "", _body(mail)]).strip()
    return {"text": text, **headers, **({"attachments": files} if files else {})}


def _body(mail: EmailMessage) -> str:
    for subtype in ("plain", "html"):
        if (part := mail.get_body((subtype,))) is None:
            continue
        payload = part.get_payload(decode=True)
        assert isinstance(payload, bytes)
        text = payload.decode(part.get_content_charset("utf-8"), errors="replace").replace("\r\n", "\n")
        if text.strip():
            return html.to_markdown(text) if subtype == "html" else text
    return ""

"""What a request asks of a model beyond text. What the model lacks is an error, and is never left out."""

import dataclasses
import re

from pipebee.core import jsonio
from pipebee.core.errors import UsageError
from pipebee.llm.models import Model
from pipebee.llm.types import Message, Request

# Each feature: what a model that lacks it cannot do, and what a server calls it.
_FEATURES = {
    "image": ("read images", "image|vision|multi-?modal"),
    "pdf": ("read PDFs", r"pdf|document|\bfile|content\[\]\.type"),
    "thinking": ("show its reasoning (--thinking)", "think|reasoning"),
    "citations": ("give citations (--citations)", "citation"),
    "tools": ("call tools", "tool|function"),
}
_REMEDIES = {"pdf": "attach its text, or choose another model", "citations": "choose an anthropic model"}
_LACKING = r"(does not|doesn't|cannot) (support|accept)|(input|type) is not supported|unsupported (content|parameter)"
_LACKING += r"|only supported by|not supported (for|by|with|on) this model|is not enabled for"


def _used(request: Request) -> list[str]:
    kinds = {each.kind for each in request.attachments}
    return [name for name in _FEATURES if name in kinds or getattr(request, name, None)]


def unsupported(model: Model, feature: str, evidence: str = "") -> UsageError:
    cause = f"{model.spec} cannot {_FEATURES[feature][0]}{f' ({evidence})' if evidence else ''}"
    return UsageError(cause, remedy=_REMEDIES.get(feature, "choose another model with -m"))


def prepared(model: Model, request: Request, wire_lacks: tuple[str, ...]) -> Request:
    """The request with attached texts written into their messages. Raises UsageError if it is known to ask too much."""
    if not (request.thinking or request.citations or request.attachments):
        return request
    lacks = (*model.traits.lacks, *wire_lacks, *(("image", "pdf") if model.embedded else ()))
    if "pdf" in lacks and not request.citations:
        request = without_pdfs(request)
    for feature in _used(request):
        if feature in lacks:
            raise unsupported(model, feature)
    if not request.citations:
        return dataclasses.replace(request, messages=tuple(map(_with_texts, request.messages)))
    if all(each.kind == "image" for each in request.attachments):
        raise UsageError("--citations needs something to quote; attach a text or a PDF with -a")
    return request


def without_pdfs(request: Request) -> Request:
    """The request with the text of each PDF written into its message."""
    from pipebee.llm.attachments import with_pdfs_as_text

    return dataclasses.replace(request, messages=tuple(map(_with_texts, with_pdfs_as_text(request).messages)))


def refuses_pdfs(request: Request, complaint: str) -> bool:
    """Whether a server's `complaint` says that it cannot read the PDFs in `request`, whose text would do."""
    is_about_pdfs = all(re.search(pattern, complaint, re.IGNORECASE) for pattern in (_LACKING, _FEATURES["pdf"][1]))
    return is_about_pdfs and "pdf" in _used(request) and not request.citations


def _with_texts(message: Message) -> Message:
    texts = [
        f"<file name={jsonio.dumps(each.name).decode()}>\n{each.data.decode().rstrip()}\n</file>"
        for each in message.attachments
        if each.kind == "text"
    ]
    others = tuple(each for each in message.attachments if each.kind != "text")
    return dataclasses.replace(message, text="\n\n".join([*texts, message.text]), attachments=others)


def refusal(model: Model, request: Request, complaint: str) -> UsageError | None:
    """The error for a feature, if a server's `complaint` says that the model lacks it."""
    if re.search(_LACKING, complaint, re.IGNORECASE):
        for feature in _used(request):
            if re.search(_FEATURES[feature][1], complaint, re.IGNORECASE):
                return unsupported(model, feature, complaint)
    return None

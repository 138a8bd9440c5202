"""What a provider's error means: try again, fail this record, or end the run."""

import contextlib
import re
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from pipebee.core import jsonio
from pipebee.core.errors import PipebeeError, RecordError, UsageError
from pipebee.core.text import public_address
from pipebee.llm import catalog
from pipebee.llm.models import Model
from pipebee.llm.types import NotFound, RateLimited, Rejected, Transient

# The fault of one request, though the status (403, 429 or 500) blames the key or the server.
_THIS_REQUEST = (
    "too large to process|exceeds the context length|Request too large|flagged"
    "|input is not supported|[Uu]nsupported content|logprobs"
)
_CONTENT_POLICY = (
    r"(?i)content[ _-]?(policy|filter|management|safety|violat|blocked)|moderation|guardrail|usage (polic|guideline)"
    r"|safety[ _](system|check|polic|filter)|policy[ _]violation|prohibited[ _]content|inappropriate|invalid_prompt"
)
_CREDENTIALS = r"(?i)\bkey\b|api_?key|token|credential|authenticat|suspended|disabled|expired"
# Each starts at a quote of the error's own JSON, so that a record which the error repeats cannot match.
_OUT_OF_CREDIT = (
    r'(code|type)": ?"\w*(insufficient_quota|credit_balance_exhausted|budget_exceeded|billing_not_active'
    r'|(spend|usage|credit|billing|budget|hard)_limit_(reached|exceeded))"'
    r'|"quotaId": ?"[\w-]*PerDay'
    r'|(?<!\\)"(Your credit balance is too low|You have reached your specified [\w ]*usage limits)'
)
_NO_SUCH_MODEL = r'code": ?"model_(not_found|decommissioned)"'
_CREDIT_REMEDY = "check the account's credit and limits"


class Refusal(NamedTuple):
    """An error as it was sent. `text` is its whole body, and `detail` its message, which is safe to show."""

    status: int
    headers: Mapping[str, str]
    text: str
    detail: str


def message_in(body: Any) -> str:
    """The words of an error, however deep a vendor or a gateway has put them."""
    while True:
        if isinstance(body, list) and len(body) == 1:
            body = body[0]
        elif isinstance(body, dict) and isinstance(about := body.get("metadata"), dict) and about.get("raw"):
            body = about["raw"]  # OpenRouter's own message says only that its provider failed
            with contextlib.suppress(ValueError, AttributeError):
                body = jsonio.loads(body.encode())
        elif isinstance(body, dict) and (
            names := [n for n in ("error", "message", "Message", "detail") if body.get(n)]
        ):
            is_labelled = isinstance(body[names[0]], str) and "message" in names  # {"error": "Bad Request", "message"…
            body = body["message" if is_labelled else names[0]]
        else:
            return jsonio.as_text(body)


def error_for(model: Model, refusal: Refusal, *, key_has_worked: bool) -> PipebeeError:
    """The error for a status other than success."""
    status, headers, text, detail = refusal
    message = f"{model.provider} answered {status}: {detail}"
    if status == 402 or re.search(_OUT_OF_CREDIT, text):
        return UsageError(message, remedy=_CREDIT_REMEDY)
    if status != 401 and re.search(_THIS_REQUEST, detail):
        return Rejected(message)
    if status == 403 and (re.search(_CONTENT_POLICY, text) or (key_has_worked and not re.search(_CREDENTIALS, detail))):
        return Rejected(message)
    if status in (401, 403) or "API_KEY_INVALID" in text:
        return UsageError(message, remedy="check the key (`pipebee doctor` shows where it comes from)")
    if status in (404, 405, 410) or status < 400 or re.search(_NO_SUCH_MODEL, text):
        return NotFound(message, remedy=_missing_model_remedy(model), status=status)
    should_retry = headers.get("x-should-retry")
    if should_retry == "true" or (should_retry != "false" and (status in (408, 409, 429) or status >= 500)):
        kind = RateLimited if status == 429 else Transient
        return kind(message, wait_seconds=_retry_after(headers, text))
    return Rejected(message)


def error_while_answering(model: Model, text: str, detail: str) -> PipebeeError:
    """The error for one that follows a status of 200."""
    message = f"{model.provider} failed while answering: {detail}"
    if re.search(_OUT_OF_CREDIT, text) or re.search(r'"code": ?402\b', text):
        return UsageError(message, remedy=_CREDIT_REMEDY)
    if re.search(_CONTENT_POLICY, text) or "context_length_exceeded" in text:
        return RecordError(message)
    return Transient(message, billed=True)


def _missing_model_remedy(model: Model) -> str:
    provider = model.provider
    if successor := catalog.SUCCESSORS.get(model.name):
        setting = f"pipebee config set ai.{provider}.model {successor}"
        return f"if {model.name} has been retired, use {provider}:{successor}, or run `{setting}`"
    remedy = f"check the model ({model.name}) and the address ({public_address(model.base_url)})"
    if model.name == model.vendor.default_model and model.vendor.needs_key:
        remedy += f"; if this default has been retired, set ai.{provider}.model to one of `pipebee models {provider}`"
    return remedy


def _retry_after(headers: Mapping[str, str], body: str) -> float | None:
    from email.utils import parsedate_to_datetime

    for name, scale in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with contextlib.suppress(ValueError):
            return max(0.0, float(headers.get(name, "")) * scale)
    with contextlib.suppress(ValueError):
        return max(0.0, parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time())
    delay = re.search(r'"retryDelay": ?"(\d+(\.\d+)?)s"', body)  # where Gemini says it
    return float(delay[1]) if delay else None

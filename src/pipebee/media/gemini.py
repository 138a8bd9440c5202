"""Gemini's generateContent, for pictures and sound."""

import base64
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

from pipebee.core import jsonio
from pipebee.core.text import excerpt
from pipebee.llm.models import Model
from pipebee.llm.types import Http
from pipebee.media.billing import MediaReply, MediaUsage, post

Parts = list[dict[str, Any]]


def inline(content: bytes, media_type: str) -> dict[str, Any]:
    return {"inlineData": {"mimeType": media_type, "data": base64.b64encode(content).decode()}}


def blob(parts: Parts) -> tuple[bytes, str] | None:
    """The last picture or sound among `parts`, and its media type."""
    found = [part["inlineData"] for part in parts if part.get("inlineData")]
    return (base64.b64decode(found[-1]["data"], b"-_"), found[-1].get("mimeType", "")) if found else None


def generate(
    http: Http, model: Model, parts: Parts, config: dict[str, Any], take: Callable[[Parts], Any]
) -> MediaReply:
    """Ask once. `take` finds the answer among the reply's parts, thoughts left out, or gives None."""
    request = {"contents": [{"role": "user", "parts": parts}], "generationConfig": config}
    body = jsonio.loads(post(http, f"/models/{quote(model.name, safe='')}:generateContent", request).content)
    used = _used(body.get("usageMetadata") or {}, "IMAGE" in config.get("responseModalities", ()))
    if blocked := (body.get("promptFeedback") or {}).get("blockReason"):
        return MediaReply(None, used, blocked)
    candidate = body["candidates"][0]
    if (stop := candidate.get("finishReason")) != "STOP":
        return MediaReply(None, used, "the reply was cut off" if stop in (None, "MAX_TOKENS", "CONTINUATION") else stop)
    said = [part for part in (candidate.get("content") or {}).get("parts") or () if not part.get("thought")]
    if (value := take(said)) is None:
        words = excerpt(" ".join(part.get("text", "") for part in said), 200)
        return MediaReply(None, used, f"it said: {words}" if words else "the reply was empty")
    return MediaReply(value, used)


def _used(usage: dict[str, Any], draws: bool) -> MediaUsage:
    def of(details: str, modality: str) -> int:
        return sum(each.get("tokenCount", 0) for each in usage.get(details) or () if each.get("modality") == modality)

    answer_tokens = usage.get("candidatesTokenCount", 0)
    return MediaUsage(
        input_tokens=usage.get("promptTokenCount", 0),
        output_tokens=answer_tokens + usage.get("thoughtsTokenCount", 0),
        input_image_tokens=of("promptTokensDetails", "IMAGE"),
        input_audio_tokens=of("promptTokensDetails", "AUDIO"),
        output_image_tokens=of("candidatesTokensDetails", "IMAGE") or (answer_tokens if draws else 0),
    )

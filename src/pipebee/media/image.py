"""Pictures from words, and from other pictures."""

import base64
import contextlib
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from pipebee.core import jsonio, limits
from pipebee.core.errors import RecordError, UsageError
from pipebee.core.records import Batches, Entry, Record, Stream, check_fields, check_unused, prose, view
from pipebee.core.template import Template
from pipebee.llm import catalog
from pipebee.llm.client import Client
from pipebee.llm.models import Model
from pipebee.llm.spending import tokens
from pipebee.llm.types import Http
from pipebee.media import gemini
from pipebee.media.billing import MediaReply, MediaUsage, post, send_paid
from pipebee.media.inputs import IMAGES, Input, inspect_file, kind_of
from pipebee.media.outputs import Destination
from pipebee.media.routing import choose
from pipebee.media.runner import MediaRunner, RecordWork
from pipebee.tools.folder import resolve_record_path

_ENDINGS = ("png", "jpg", "jpeg", "webp")
_VARY = "Make a new variation of the first picture. Keep its subject and style, and change the details."
_PIXELS = r"([1-9]\d{0,4})x([1-9]\d{0,4})"


@dataclass(frozen=True)
class _ImageRequest:
    """One picture. `settings` are in OpenAI's names."""

    prompt: str
    images: tuple[Input, ...]
    mask: Input | None
    settings: dict[str, str]


@dataclass(slots=True)
class _Numbered(Record):
    """A record once for each picture that it asks for."""

    number: int = 0


def draw(
    batches: Batches,
    client: Client,
    *,
    prompt: str = "",
    edit: str | None = None,
    mask: str | None = None,
    vary: str | None = None,
    references: Sequence[str] = (),
    count: int = 1,
    size: str | None = None,
    quality: str | None = None,
    transparent: bool = False,
    format: str | None = None,
    output: str | None = None,
    force: bool = False,
    fields: Sequence[str] = (),
    into: str | None = None,
    allow_dirs: Sequence[str] = (),
) -> Stream:
    """Each record, `count` times, with the `path` of a picture of it. Streams.

    `prompt`, `output` and the pictures' paths may hold `{field}`s. Without a prompt, the record is one.
    """
    check_fields(fields)
    model, name = choose(client), into or "path"
    runner = MediaRunner(client, model)
    destination = Destination(client, output, force, _ENDINGS, format)
    paths = [path for path in (edit, vary, *references) if path]
    _check(edit, mask, vary, len(paths), count)
    settings = _settings(model, destination.ending, size, quality, transparent, bool(mask))
    words = Template(prompt)
    pictures = [_Picture(path, limits.IMAGE_BYTES, allow_dirs) for path in paths]
    mask_picture = _Picture(mask, limits.MASK_BYTES, allow_dirs) if mask else None

    def plan(record: Record) -> RecordWork[str]:
        check_unused(record, [name])
        data, number = record.data, getattr(record, "number", 0)
        if prompt or (vary and (Template(vary).fields or not data)):
            text = words.fill(data)
        else:
            text = prose(data["prompt"] if "prompt" in data and not (fields or "text" in data) else view(data, fields))
        title, text = text or "variation", f"{_VARY} {text}".strip() if vary else text
        if not 0 < len(text.strip()) <= limits.IMAGE_PROMPT_CHARACTERS:
            raise RecordError(f"a prompt is 1 to {limits.IMAGE_PROMPT_CHARACTERS:,} characters long")
        wanted = _ImageRequest(
            text, tuple(one.of(data) for one in pictures), mask_picture.of(data) if mask_picture else None, settings
        )
        _check_mask(wanted)
        mock = runner.mocked(text, "the path of a picture")
        digests = [[image.digest for image in wanted.images], wanted.mask and wanted.mask.digest]
        key = runner.key(text, digests, settings, max(number, 1), mock)
        path = destination.claim(record, key, title, number)

        def make() -> bytes:
            if mock:
                return inspect_file(mock, limits.IMAGE_BYTES).read()
            return runner.cached_bytes(key, lambda: _ask(client, model, wanted))

        return RecordWork(lambda: destination.fill(path, key, make), (path, key.hex()))

    if count > 1:
        batches = ([copy for entry in batch for copy in _copies(entry, count)] for batch in batches)
    return runner.run(batches, plan, lambda record, path: record.adding({name: path}))


def _copies(entry: Entry, count: int) -> list[Entry]:
    if not isinstance(entry, Record):
        return [entry]
    return [_Numbered(entry.data, entry.source, entry.line, entry.raw, number=n) for n in range(1, count + 1)]


class _Picture:
    """A picture to send: the same one for all records, unless its path has a `{field}`."""

    def __init__(self, path: str, most_bytes: int, allow_dirs: Sequence[str]) -> None:
        self._template, self._most_bytes, self._allow_dirs = Template(path), most_bytes, allow_dirs
        self._fixed: Input | None = None
        if not self._template.fields:
            try:
                self._fixed = self.of({})
            except RecordError as error:
                raise UsageError(str(error)) from None

    def of(self, data: dict[str, Any]) -> Input:
        path = self._template.fill(data)
        if self._template.fields:
            resolve_record_path(path, self._allow_dirs)
        found = self._fixed or inspect_file(path, self._most_bytes)
        if found.kind not in IMAGES:
            raise RecordError(f"{found.path}: not a PNG, JPEG or WebP picture")
        return found


def _check(edit: str | None, mask: str | None, vary: str | None, pictures: int, count: int) -> None:
    if edit and vary:
        raise UsageError("--edit cannot go with --vary; add further pictures with --reference")
    if mask and not edit:
        raise UsageError("--mask needs the picture to change; name it with --edit")
    if pictures > limits.INPUT_IMAGES:
        raise UsageError(f"at most {limits.INPUT_IMAGES} pictures can be sent at once")
    if not 1 <= count <= limits.MAX_IMAGES:
        raise UsageError(f"--count is 1 to {limits.MAX_IMAGES}")


def _check_mask(wanted: _ImageRequest) -> None:
    if not wanted.mask:
        return
    mask = wanted.mask.read()
    # A PNG's width and height are at 16, and its colour type at 25: 4 and 6 have an alpha channel.
    if wanted.mask.kind != "png" or not (mask[25:26] in (b"\4", b"\6") or b"tRNS" in mask):
        raise RecordError(f"{wanted.mask.path}: a mask is a PNG that is transparent where the picture should change")
    with wanted.images[0].opened() as file:
        if wanted.images[0].kind == "png" and file.read(24)[16:] != mask[16:24]:
            raise RecordError(f"{wanted.mask.path}: a mask must be as wide and as high as {wanted.images[0].path}")


def _settings(
    model: Model, ending: str, size: str | None, quality: str | None, transparent: bool, has_mask: bool
) -> dict[str, str]:
    is_gemini = model.provider == "gemini"
    if size and not re.fullmatch(rf"{_PIXELS}|\d+:\d+|\dK" if is_gemini else f"{_PIXELS}|auto", size):
        raise UsageError(f"--size is WIDTHxHEIGHT{', a shape such as 16:9, or 1K, 2K or 4K' if is_gemini else ''}")
    if quality and quality not in catalog.IMAGE_CELLS:
        raise UsageError(f"--quality is one of {', '.join(catalog.IMAGE_CELLS)}")
    for flag, given in (("--mask", has_mask), ("--quality", quality), ("--transparent", transparent)):
        if given and is_gemini:
            raise UsageError(f"gemini has nothing like {flag}; say it in the prompt, or use -m openai")
    format = "jpeg" if ending == "jpg" else ending
    if transparent and format == "jpeg":
        raise UsageError("a JPEG cannot be transparent; use png or webp")
    named = {"size": size, "quality": quality, "background": transparent and "transparent", "output_format": format}
    return {name: value for name, value in named.items() if value}


def _most_tokens(settings: dict[str, str], unnamed_pixels: int) -> int:
    size = re.fullmatch(_PIXELS, settings.get("size", ""))
    pixels = int(size[1]) * int(size[2]) if size else unnamed_pixels
    return math.ceil(catalog.IMAGE_CELLS[settings.get("quality", "auto")] * (2e6 + pixels) / 4e6)


def _ask(client: Client, model: Model, wanted: _ImageRequest) -> bytes:
    shown = (len(wanted.images) + bool(wanted.mask)) * catalog.INPUT_IMAGE_TOKENS
    usual = _most_tokens(wanted.settings, catalog.USUAL_IMAGE_PIXELS)
    most = _most_tokens(wanted.settings, catalog.MOST_IMAGE_PIXELS) if model.provider == "openai" else usual
    worst = MediaUsage(tokens.byte_length(wanted.prompt) + 64 + shown, most, shown, output_image_tokens=most)
    likely = MediaUsage(
        tokens.estimate(wanted.prompt) + shown // 4, usual // 4, shown // 4, output_image_tokens=usual // 4
    )

    def run(http: Http) -> MediaReply:
        outcome = (
            _from_gemini(http, model, wanted, most) if model.provider == "gemini" else _from_openai(http, model, wanted)
        )
        if not outcome.refusal and kind_of(outcome.value) not in IMAGES:
            return replace(outcome, refusal="what it sent is no PNG, JPEG or WebP picture")
        return outcome

    picture: bytes = send_paid(client, model, run, likely, worst)
    return picture


def _from_gemini(http: Http, model: Model, wanted: _ImageRequest, most_tokens: int) -> MediaReply:
    config: dict[str, Any] = {"responseModalities": ["IMAGE"], "maxOutputTokens": most_tokens}
    if size := wanted.settings.get("size"):
        config["imageConfig"] = {"aspectRatio" if ":" in size else "imageSize": size}
    parts = [*(gemini.inline(image.read(), IMAGES[image.kind]) for image in wanted.images), {"text": wanted.prompt}]
    return gemini.generate(http, model, parts, config, lambda said: (gemini.blob(said) or [None])[0])


def _from_openai(http: Http, model: Model, wanted: _ImageRequest) -> MediaReply:
    request = {"model": model.name, "prompt": wanted.prompt, **wanted.settings}
    if model.provider == "compat":  # OpenAI refuses this field, and others answer with an address without it
        request["response_format"] = "b64_json"
    if wanted.images:
        named = [("image[]" if len(wanted.images) > 1 else "image", image) for image in wanted.images]
        with contextlib.ExitStack() as stack:
            files = [
                (name, (f"{number}.{image.kind}", stack.enter_context(image.opened()), IMAGES[image.kind]))
                for number, (name, image) in enumerate([*named, *([("mask", wanted.mask)] if wanted.mask else [])], 1)
            ]
            form = {name: value.encode(errors="replace") for name, value in request.items()}
            response = http("POST", "/images/edits", data=form, files=files)
    else:
        response = post(http, "/images/generations", request)
    body = jsonio.loads(response.content)
    usage = body.get("usage") or {}
    output_tokens = usage.get("output_tokens", 0)
    used = MediaUsage(
        usage.get("input_tokens", 0),
        output_tokens,
        (usage.get("input_tokens_details") or {}).get("image_tokens", 0),
        output_image_tokens=(usage.get("output_tokens_details") or {}).get("image_tokens", output_tokens),
    )
    if not (encoded := (body.get("data") or [{}])[0].get("b64_json")):
        return MediaReply(None, used, "the reply holds no picture; an address in its place is not followed")
    return MediaReply(base64.b64decode(encoded), used)

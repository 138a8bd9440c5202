"""Pictures, speech, transcripts, moderation and stored files.

Each function takes one item and returns its record now, or takes many and yields their records lazily.
"""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Unpack

from pipebee.api.items import Options, operate
from pipebee.api.scopes import RunOptions, new_client
from pipebee.core.records import Stream

Path = str | os.PathLike[str]
One = Path | Mapping[str, Any]


def _text(path: Path | None) -> str | None:
    return None if path is None else os.fspath(path)


def _run(
    operation: str,
    operator: Callable[..., Stream],
    items: One | Iterable[One],
    options: Mapping[str, Any],
    field: str = "text",
    **own: Any,
) -> Any:
    """`field` is where a bare item goes in its record."""
    is_one = isinstance(items, str | os.PathLike | Mapping)
    many: Any = [items] if is_one else items
    records = ({field: os.fspath(item)} if isinstance(item, str | os.PathLike) else item for item in many)
    results = operate(operation, operator, records, options, **own)
    if not is_one:
        return results
    done = list(results)
    return done if own.get("count", 1) > 1 else next(iter(done), None)


def ai_image(
    items: One | Iterable[One] = "",
    *,
    prompt: str = "",
    edit: Path | None = None,
    mask: Path | None = None,
    vary: Path | None = None,
    references: Path | Sequence[Path] = (),
    count: int = 1,
    size: str | None = None,
    quality: str | None = None,
    transparent: bool = False,
    format: str | None = None,
    output: Path | None = None,
    force: bool = False,
    as_: str | None = None,
    **options: Unpack[Options],
) -> Any:
    """A picture of each item, or of `prompt` filled in from it, at `path`. One item and a `count` give a list."""
    from pipebee.media.image import draw

    shown = [references] if isinstance(references, str | os.PathLike) else references
    return _run(
        "image",
        draw,
        items,
        options,
        prompt=prompt,
        edit=_text(edit),
        mask=_text(mask),
        vary=_text(vary),
        references=[os.fspath(path) for path in shown],
        count=count,
        size=size,
        quality=quality,
        transparent=transparent,
        format=format,
        output=_text(output),
        force=force,
        into=as_,
    )


def ai_speak(
    items: One | Iterable[One],
    *,
    voice: str | None = None,
    style: str | None = None,
    speed: float | None = None,
    format: str | None = None,
    output: Path | None = None,
    force: bool = False,
    as_: str | None = None,
    **options: Unpack[Options],
) -> Any:
    """Each item read aloud, in the sound file at `path`."""
    from pipebee.media.speak import speak

    manner: dict[str, Any] = {"voice": voice, "style": style, "speed": speed, "format": format}
    return _run("speak", speak, items, options, output=_text(output), force=force, into=as_, **manner)


def ai_transcribe(
    items: One | Iterable[One],
    *,
    language: str | None = None,
    hint: str | None = None,
    output: Path | None = None,
    force: bool = False,
    as_: str | None = None,
    **options: Unpack[Options],
) -> Any:
    """The `text` of each recording, which is given as a path or as a dict with `path`."""
    from pipebee.media.transcribe import transcribe

    own: dict[str, Any] = {"language": language, "hint": hint, "output": _text(output), "force": force, "into": as_}
    return _run("transcribe", transcribe, items, options, "path", **own)


def ai_moderate(
    items: One | Iterable[One],
    *,
    only: str | None = None,
    pack: int | None = None,
    as_: str | None = None,
    **options: Unpack[Options],
) -> Any:
    """Each item with `flagged`, `categories` and `scores`; or, as given, `only` the "flagged" or "clean" ones."""
    from pipebee.media.moderate import moderate

    if only and not isinstance(items, str | Mapping):
        many: Any = items
        return operate("moderate", moderate, many, options, only=only, pack=pack, into=as_)
    return _run("moderate", moderate, items, options, only=only, pack=pack, into=as_)


class Files:
    """The files that `pipebee files` looks after. Every method works at once; `options` apply to all."""

    def __init__(self, provider: str | None = None, **options: Unpack[Options]) -> None:
        self._options: dict[str, Any] = {"model": provider, **options}

    def upload(self, paths: One | Iterable[One], *, purpose: str | None = None, as_: str | None = None) -> Any:
        """The description of a file, or a list of those of many."""
        return self._each("upload", paths, "path", purpose=purpose, into=as_)

    def get(self, ids: One | Iterable[One], *, output: Path | None = None, force: bool = False) -> Any:
        """Like `upload`, by id. With `output`, the content is saved at `path`."""
        return self._each("get", ids, "id", output=_text(output), force=force)

    def delete(self, ids: One | Iterable[One]) -> Any:
        return self._each("delete", ids, "id")

    def list(self, *, purpose: str | None = None) -> list[dict[str, Any]]:
        from pipebee.media.files import Store

        options = {name: value for name, value in self._options.items() if name in RunOptions.__annotations__}
        with new_client("files", options) as client:
            return [file for page in Store(client).listed(purpose) for file in page]

    def _each(self, action: str, items: One | Iterable[One], field: str, **own: Any) -> Any:
        from pipebee.media.files import Store

        def operator(batches: Any, client: Any, **named: Any) -> Any:
            return getattr(Store(client), action)(batches, **named)

        done = _run("files", operator, items, self._options, field, **own)
        return done if done is None or isinstance(done, dict) else [*done]

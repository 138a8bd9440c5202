"""Pictures, speech, transcripts, moderation and stored files.

Each function takes one item and returns its record now, or takes many and yields their records lazily.
"""

import dataclasses
import os
from collections.abc import Iterable, Mapping
from typing import Any

from pipebee.api.items import Operator, operate
from pipebee.api.keywords import keywords, keywords_after
from pipebee.service.base import Names, Path, fspath, listed
from pipebee.service.media import ImageOptions, ModerateOptions, SpeakOptions, TranscribeOptions
from pipebee.service.options import RecordOptions

One = Path | Mapping[str, Any]
OneOrMany = One | Iterable[One]


def _run(
    operation: str, operator: Operator, items: OneOrMany, options: RecordOptions, field: str = "text", count: int = 1
) -> Any:
    """`field` is where a bare item goes in its record. `count` is the number of results for each item."""
    from pipebee.media.inputs import Argument

    is_one = isinstance(items, str | os.PathLike | Mapping)
    many: Any = [items] if is_one else items
    records = (Argument({field: os.fspath(item)}) if isinstance(item, str | os.PathLike) else item for item in many)
    results = operate(operation, operator, records, options)
    if not is_one:
        return results
    done = list(results)
    return done if count > 1 else next(iter(done), None)


class _ImageArguments(ImageOptions):
    items: OneOrMany = dataclasses.field(default="", kw_only=False)


@keywords(_ImageArguments)
def ai_image(options: _ImageArguments) -> Any:
    """A picture of each item, or of `prompt` filled in from it, at `path`. One item and a `count` give a list."""
    return _run("image", options.apply, options.items, options, count=options.count)


@keywords_after(SpeakOptions)
def ai_speak(items: OneOrMany, options: SpeakOptions) -> Any:
    """Each item read aloud, in the sound file at `path`."""
    return _run("speak", options.apply, items, options)


@keywords_after(TranscribeOptions)
def ai_transcribe(items: OneOrMany, options: TranscribeOptions) -> Any:
    """The `text` of each recording, which is given as a path or as a dict with `path`."""
    return _run("transcribe", options.apply, items, options, "path")


@keywords_after(ModerateOptions)
def ai_moderate(items: OneOrMany, options: ModerateOptions) -> Any:
    """Each item with `flagged`, `categories` and `scores`; or, as given, `only` the "flagged" or "clean" ones."""
    if options.only and not isinstance(items, str | os.PathLike | Mapping):
        return operate("moderate", options.apply, items, options)
    return _run("moderate", options.apply, items, options)


class _FilesArguments(RecordOptions):
    provider: str | None = dataclasses.field(default=None, kw_only=False)


class Files:
    """The files that `pipebee files` looks after. Every method works at once; the options apply to all."""

    @keywords_after(_FilesArguments)
    def __init__(self, options: _FilesArguments) -> None:
        self._options = dataclasses.replace(options, model=options.model or options.provider)

    def upload(
        self, paths: OneOrMany, *, purpose: str | None = None, as_: str | None = None, allow_dirs: Names = ()
    ) -> Any:
        """The description of a file, or a list of those of many."""
        return self._each("upload", paths, "path", purpose=purpose, into=as_, allow_dirs=listed(allow_dirs))

    def get(self, ids: OneOrMany, *, output: Path | None = None, force: bool = False) -> Any:
        """Like `upload`, by id. With `output`, the content is saved at `path`."""
        return self._each("get", ids, "id", output=fspath(output), force=force)

    def delete(self, ids: OneOrMany) -> Any:
        return self._each("delete", ids, "id")

    def list(self, *, purpose: str | None = None) -> list[dict[str, Any]]:
        from pipebee.media.files import FileStore

        with self._options.client("files") as client:
            return [file for page in FileStore(client).listed(purpose) for file in page]

    def _each(self, action: str, items: OneOrMany, field: str, **own: Any) -> Any:
        from pipebee.media.files import FileStore

        def operator(batches: Any, client: Any) -> Any:
            return getattr(FileStore(client), action)(batches, fields=listed(self._options.fields), **own)

        done = _run("files", operator, items, self._options, field)
        return done if done is None or isinstance(done, dict) else [*done]

"""Pictures, speech, transcripts and moderation: the options of each, and `apply`, which runs it on records."""

from typing import TYPE_CHECKING, Annotated

from pipebee.service.base import Flag, Names, Path, Range, fspath, listed, whole
from pipebee.service.options import INPUT, As, Pack, RecordOptions

if TYPE_CHECKING:
    from pipebee.core.records import Batches, Stream
    from pipebee.llm.client import Client

Format = Annotated[str | None, Flag("--format ENDING", "The file format, if -o does not show it.")]
AllowDirs = Annotated[
    Names,
    Flag(
        "--allow-dir DIR",
        "Let records name files here, as well as in the working folder. Repeatable.",
        INPUT,
        is_path=True,
    ),
]


class SaveOptions(RecordOptions):
    """What the operations that write files take."""

    output: Annotated[
        Path | None, Flag("-o --output PATH", "A folder, or a file's name. Either may hold {field}s.", is_path=True)
    ] = None
    force: Annotated[bool, Flag("--force", "Replace a file that is in the way.")] = False
    as_: As = None


class ImageOptions(SaveOptions):
    """The options of `ai-image`."""

    prompt: str = ""
    edit: Annotated[Path | None, Flag("--edit FILE", "Change this picture as the prompt says.", is_path=True)] = None
    mask: Annotated[
        Path | None, Flag("--mask FILE", "With --edit: a PNG, transparent where it may change.", is_path=True)
    ] = None
    vary: Annotated[
        Path | None, Flag("--vary FILE", "Make a variation of this picture. Needs no prompt.", is_path=True)
    ] = None
    references: Annotated[Names, Flag("--reference FILE", "A picture to go by. Repeatable.", is_path=True)] = ()
    count: Annotated[int, Flag("--count N", "How many pictures for each prompt.", within=whole())] = 1
    size: Annotated[str | None, Flag("--size SIZE", "WIDTHxHEIGHT; for gemini also 16:9 or 2K.")] = None
    quality: Annotated[str | None, Flag("--quality LEVEL", "low, medium, high, xhigh or max.")] = None
    transparent: Annotated[bool, Flag("--transparent", "Leave the background transparent.")] = False
    format: Format = None
    allow_dirs: AllowDirs = ()

    def apply(self, batches: "Batches", client: "Client") -> "Stream":
        from pipebee.media.image import draw

        return draw(
            batches,
            client,
            prompt=self.prompt,
            edit=fspath(self.edit),
            mask=fspath(self.mask),
            vary=fspath(self.vary),
            references=listed(self.references),
            allow_dirs=listed(self.allow_dirs),
            count=self.count,
            size=self.size,
            quality=self.quality,
            transparent=self.transparent,
            format=self.format,
            output=fspath(self.output),
            force=self.force,
            fields=listed(self.fields),
            into=self.as_,
        )


class SpeakOptions(SaveOptions):
    """The options of `ai-speak`."""

    voice: Annotated[str | None, Flag("--voice NAME", "One of the provider's voices.")] = None
    style: Annotated[str | None, Flag("--style WORDS", "How to say it.")] = None
    speed: Annotated[float | None, Flag("--speed FACTOR", "For compat: from 0.25 to 4.", within=Range(0.25, 4))] = None
    format: Format = None

    def apply(self, batches: "Batches", client: "Client") -> "Stream":
        from pipebee.media.speak import speak

        return speak(
            batches,
            client,
            voice=self.voice,
            style=self.style,
            speed=self.speed,
            format=self.format,
            output=fspath(self.output),
            force=self.force,
            fields=listed(self.fields),
            into=self.as_,
        )


class TranscribeOptions(SaveOptions):
    """The options of `ai-transcribe`."""

    language: Annotated[str | None, Flag("--language CODE", "The language that is spoken, such as en.")] = None
    hint: Annotated[str | None, Flag("--hint WORDS", "Names and terms that may come up, with commas between.")] = None
    output: Annotated[
        Path | None,
        Flag(
            "-o --output PATH", "Also save each transcript: a folder, or a name with {stem} or {field}s.", is_path=True
        ),
    ] = None
    fields: Annotated[Names, Flag("-f --field NAME", "The field that holds the recording's path.", INPUT)] = ()
    allow_dirs: AllowDirs = ()

    def apply(self, batches: "Batches", client: "Client") -> "Stream":
        from pipebee.media.transcribe import transcribe

        return transcribe(
            batches,
            client,
            language=self.language,
            hint=self.hint,
            allow_dirs=listed(self.allow_dirs),
            output=fspath(self.output),
            force=self.force,
            fields=listed(self.fields),
            into=self.as_,
        )


class ModerateOptions(RecordOptions):
    """The options of `ai-moderate`."""

    only: Annotated[
        str | None, Flag("--only", "Write just these records, unchanged.", choices=("flagged", "clean"))
    ] = None
    as_: As = None
    pack: Pack = None

    def apply(self, batches: "Batches", client: "Client") -> "Stream":
        from pipebee.media.moderate import moderate

        return moderate(batches, client, only=self.only, pack=self.pack, fields=listed(self.fields), into=self.as_)

"""Files that are stored with Anthropic or OpenAI."""

import contextlib
import mimetypes
import os
import re
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from pipebee.core import jsonio, limits
from pipebee.core.errors import RecordError, UsageError
from pipebee.core.limits import MIB, REPLY_BYTES
from pipebee.core.records import Batches, Record, Stream, check_unused
from pipebee.llm import catalog
from pipebee.llm.answers import Answers
from pipebee.llm.client import Client
from pipebee.llm.providers.messages import versioned
from pipebee.llm.types import Http, NotFound, NotSent, Rejected
from pipebee.media.billing import send_free
from pipebee.media.inputs import Input, check_one_field, inspect_file, path_or_id
from pipebee.media.outputs import Destination
from pipebee.media.routing import choose
from pipebee.media.runner import MediaRunner, RecordWork

_PAGE_FILES = 1000
_FIELDS = ("id", "provider", "filename", "bytes", "created", "expires", "purpose", "type")

File = dict[str, Any]


class _Missing(Rejected):
    """The provider has no file of this id."""


class FileStore:
    """One provider's files, each described by the same fields."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._model = model = choose(client)
        if client.mock.only or model.is_mock:
            raise UsageError("only mocks may answer, and they keep no files")
        self._key = MediaRunner(client, model).key
        self._is_anthropic = model.provider == "anthropic"
        self._route = versioned(model.base_url, "/files") if self._is_anthropic else "/files"

    def listed(self, purpose: str | None = None) -> Iterator[list[File]]:
        """Every file, a page at a time."""
        self._check_purpose(purpose)
        query: dict[str, Any] = {"limit": _PAGE_FILES, **({"purpose": purpose} if purpose else {})}
        cursors = set()

        def page(http: Http) -> tuple[list[File], Any]:
            body = jsonio.loads(http("GET", self._route, params=query).content)
            files = [self._described(each) for each in body["data"]]
            return files, body.get("next_page") or (body.get("has_more") and files and files[-1]["id"])

        while True:
            try:
                files, cursor = send_free(self._client, self._model, page)
            except NotSent:
                return
            if cursor in cursors:
                raise RecordError(f"{self._model.provider} sent the same page twice, so the list may be incomplete")
            yield files
            if not cursor:
                return
            cursors.add(cursor)
            query["page" if self._is_anthropic else "after"] = cursor

    def upload(
        self,
        batches: Batches,
        *,
        purpose: str | None = None,
        fields: Sequence[str] = (),
        into: str | None = None,
        allow_dirs: Sequence[str] = (),
    ) -> Stream:
        """Each record with a description of the file that it names. One that is still there is not sent again."""
        check_one_field(fields)
        self._check_purpose(purpose)

        def plan(record: Record) -> RecordWork[File]:
            check_unused(record, [into] if into else _FIELDS)
            path = path_or_id(record, fields, "path", allow_dirs)
            return RecordWork(
                lambda: self._upload(inspect_file(path, limits.UPLOAD_BYTES), purpose or "user_data"), (path,)
            )

        return MediaRunner(self._client, self._model).run(
            batches, plan, lambda record, file: record.adding({into: file} if into else file)
        )

    def get(
        self, batches: Batches, *, output: str | None = None, force: bool = False, fields: Sequence[str] = ()
    ) -> Stream:
        """A description of the file that each record names; with `output`, also the `path` of its content."""
        destination = None if output is None else Destination(self._client, output, force)

        def work(id: str, record: Record) -> File:
            file = self._get(id)
            if not destination:
                return file
            if (file["bytes"] or 0) > REPLY_BYTES:
                raise RecordError(f"{id} is over the limit of {REPLY_BYTES // MIB} MiB for a download")
            key = self._key(id)
            stem, ending = os.path.splitext(file["filename"] or "")
            named = Record(record.data | file, record.source, record.line)
            path = destination.claim(named, key, stem, ending=re.sub(r"\W", "", ending)[:16])
            return {**file, "path": destination.fill(path, key, lambda: self._about("GET", id, bytes, "/content"))}

        return self._for_ids(batches, fields, work)

    def delete(self, batches: Batches, *, fields: Sequence[str] = ()) -> Stream:
        """Delete the file that each record names."""

        def work(id: str, record: Record) -> File:
            if not self._about("DELETE", id, lambda content: jsonio.loads(content).get("deleted", True)):
                raise RecordError(f"{self._model.provider} did not delete {id}")
            return {"id": id, "provider": self._model.provider, "deleted": True}

        return self._for_ids(batches, fields, work)

    def _for_ids(self, batches: Batches, fields: Sequence[str], work: Callable[[str, Record], File]) -> Stream:
        check_one_field(fields)

        def plan(record: Record) -> RecordWork[File]:
            id = path_or_id(record, fields, "id").strip()
            if not re.fullmatch(r"\w[\w.:-]{0,255}", id, re.ASCII):
                raise RecordError("that is not the id of a file")
            holder = record.data.get("provider")
            if holder != self._model.provider and holder in list(catalog.MEDIA["files"].models):
                raise RecordError(f"{id} is stored with {holder}; use -m {holder}")
            return RecordWork(lambda: work(id, record), (id,))

        return MediaRunner(self._client, self._model).run(
            batches, plan, lambda record, file: Record(file, record.source, record.line)
        )

    def _check_purpose(self, purpose: str | None) -> None:
        if purpose and self._is_anthropic:
            raise UsageError("anthropic's files have no purpose; leave out --purpose")

    def _upload(self, found: Input, purpose: str) -> File:
        name = os.path.basename(found.path).encode(errors="replace").decode()
        key = self._key(found.digest, name, purpose)

        def send(http: Http) -> File:
            media_type = mimetypes.guess_type(f"f.{found.kind}" if found.kind else name)[0]
            with found.opened() as file:
                form = {} if self._is_anthropic else {"purpose": purpose}
                files = {"file": (name, file, media_type or "application/octet-stream")}
                return self._described(jsonio.loads(http("POST", self._route, data=form, files=files).content))

        with Answers(self._client, self._model).entry(key) as entry:
            if entry.value:
                with contextlib.suppress(_Missing):
                    return self._get(entry.value)
            file = send_free(self._client, self._model, send)
            entry.value = file["id"]
            return file

    def _get(self, id: str) -> File:
        file: File = self._about("GET", id, lambda content: self._described(jsonio.loads(content)))
        return file

    def _about(self, method: str, id: str, parse: Callable[[bytes], Any], tail: str = "") -> Any:
        def run(http: Http) -> Any:
            try:
                return parse(http(method, f"{self._route}/{quote(id)}{tail}").content)
            except NotFound as error:
                if error.status == 404:  # elsewhere that means a wrong model, and ends the run
                    raise _Missing(f"{self._model.provider} has no file {id}") from None
                raise

        return send_free(self._client, self._model, run)

    def _described(self, file: dict[str, Any]) -> File:
        values = (
            str(file["id"]),
            self._model.provider,
            file.get("filename"),
            file.get("bytes", file.get("size_bytes")),
            _time(file.get("created_at")),
            _time(file.get("expires_at")),
            file.get("purpose"),
            file.get("mime_type"),
        )
        return dict(zip(_FIELDS, values, strict=True))


def _time(value: str | float | None) -> str | None:
    if value is None:
        return None
    moment = datetime.fromisoformat(value) if isinstance(value, str) else datetime.fromtimestamp(value, UTC)
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

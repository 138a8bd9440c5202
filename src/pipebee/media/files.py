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
from pipebee.llm.client import Client, NotSent
from pipebee.llm.types import Rejected
from pipebee.media.choice import choose
from pipebee.media.each import Job, each, key_of
from pipebee.media.inputs import Input, check_one_field, look_at, named_by
from pipebee.media.outputs import Destination
from pipebee.media.paying import Call, for_free
from pipebee.ops.engine import written

_PAGE_FILES = 1000
_FIELDS = ("id", "provider", "filename", "bytes", "created", "expires", "purpose", "type")

File = dict[str, Any]


class _Missing(Rejected):
    """The provider has no file of this id."""


class Store:
    """One provider's files, each described by the same fields."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._model = model = choose(client)
        if client.mock.only or model.provider == "mock":
            raise UsageError("only mocks may answer, and they keep no files")
        self._is_anthropic = model.provider == "anthropic"
        self._route = "/v1/files" if self._is_anthropic and not model.base_url.endswith("/v1") else "/files"

    def listed(self, purpose: str | None = None) -> Iterator[list[File]]:
        """Every file, a page at a time."""
        self._check_purpose(purpose)
        query: dict[str, Any] = {"limit": _PAGE_FILES, **({"purpose": purpose} if purpose else {})}
        cursors = set()

        def page(call: Call) -> tuple[list[File], Any]:
            body = jsonio.loads(call("GET", self._route, params=query).content)
            files = [self._described(each) for each in body["data"]]
            return files, body.get("next_page") or (body.get("has_more") and files and files[-1]["id"])

        while True:
            try:
                files, cursor = for_free(self._client, self._model, page)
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
        self, batches: Batches, *, purpose: str | None = None, fields: Sequence[str] = (), into: str | None = None
    ) -> Stream:
        """Each record with a description of the file that it names. One that is still there is not sent again."""
        check_one_field(fields)
        self._check_purpose(purpose)

        def job_of(record: Record) -> Job:
            check_unused(record, [into] if into else _FIELDS)
            path = named_by(record, fields, "path")
            return Job(lambda: self._upload(look_at(path, limits.UPLOAD_BYTES), purpose or "user_data"), path)

        outcomes = each(self._client, self._model, batches, job_of)
        return written(outcomes, lambda record, file: record.adding({into: file} if into else file))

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
            key = key_of(self._client, self._model, id)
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

        def job_of(record: Record) -> Job:
            id = named_by(record, fields, "id").strip()
            if not re.fullmatch(r"\w[\w.:-]{0,255}", id, re.ASCII):
                raise RecordError("that is not the id of a file")
            holder = record.data.get("provider")
            if holder != self._model.provider and holder in list(catalog.MEDIA["files"].models):
                raise RecordError(f"{id} is stored with {holder}; use -m {holder}")
            return Job(lambda: work(id, record), id)

        outcomes = each(self._client, self._model, batches, job_of)
        return written(outcomes, lambda record, file: Record(file, record.source, record.line))

    def _check_purpose(self, purpose: str | None) -> None:
        if purpose and self._is_anthropic:
            raise UsageError("anthropic's files have no purpose; leave out --purpose")

    def _upload(self, found: Input, purpose: str) -> File:
        name, cache = os.path.basename(found.path).encode(errors="replace").decode(), self._client.cache
        key = key_of(self._client, self._model, found.digest, name, purpose)

        def send(call: Call) -> File:
            media_type = mimetypes.guess_type(f"f.{found.kind}" if found.kind else name)[0]
            with found.opened() as file:
                form = {} if self._is_anthropic else {"purpose": purpose}
                files = {"file": (name, file, media_type or "application/octet-stream")}
                return self._described(jsonio.loads(call("POST", self._route, data=form, files=files).content))

        with cache.single_flight(key):
            for id in cache.get([key]).values():
                with contextlib.suppress(_Missing):
                    return self._get(id)
            file: File = for_free(self._client, self._model, send)
            cache.put([(key, file["id"])])
            return file

    def _get(self, id: str) -> File:
        file: File = self._about("GET", id, lambda content: self._described(jsonio.loads(content)))
        return file

    def _about(self, method: str, id: str, parse: Callable[[bytes], Any], tail: str = "") -> Any:
        def run(call: Call) -> Any:
            try:
                return parse(call(method, f"{self._route}/{quote(id)}{tail}").content)
            except UsageError as error:
                if " answered 404:" in str(error):  # elsewhere that means a wrong model, and ends the run
                    raise _Missing(f"{self._model.provider} has no file {id}") from None
                raise

        return for_free(self._client, self._model, run)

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

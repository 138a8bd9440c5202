"""The two vendors' batch routes."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, Protocol
from urllib.parse import quote

from pipebee.core import jsonio, limits
from pipebee.core.errors import RecordError
from pipebee.core.text import excerpt
from pipebee.llm.models import Model
from pipebee.llm.providers.messages import versioned
from pipebee.llm.types import Rejected, Transient

if TYPE_CHECKING:
    from pipebee.llm.sending.transport import Transport

_SENDING_SECONDS = limits.TIMEOUT_SECONDS + 300  # the longest upload, and clocks that differ
_INPUT_FILE_SECONDS = 2 * 24 * 3600


@dataclass(frozen=True)
class JobStatus:
    """`results` are the routes to read once it has `ended`. `fault` is why the rest should not be asked again."""

    ended: bool
    results: tuple[str, ...] = ()
    fault: str = ""
    is_too_large: bool = False


class BatchService(Protocol):
    def entry(self, request_id: str, body: dict[str, Any]) -> bytes: ...

    def create(self, entries: list[bytes], token: str) -> str:
        """Start a job, and return its id."""

    def find(self, token: str, requests: int, since: float) -> list[str]:
        """The jobs that may be one whose id never reached us."""

    def status(self, job_id: str) -> JobStatus: ...

    def results(self, route: str) -> Iterator[tuple[str, Any]]:
        """Each request's id, with the body of its reply, a RecordError, or None if it was not tried."""


class _Routes:
    def __init__(self, transport: "Transport") -> None:
        self._transport = transport

    def _call(self, method: str, route: str, **sent: Any) -> Any:
        return jsonio.loads(self._transport.call(method, route, seconds=limits.TIMEOUT_SECONDS, **sent).content)

    def _lines(self, route: str) -> Iterator[Any]:
        with tempfile.TemporaryFile() as file:
            self._transport.download(route, file)
            file.seek(0)
            yield from (jsonio.loads(line) for line in file if line.strip())


class Anthropic(_Routes):
    def __init__(self, model: Model, transport: "Transport") -> None:
        super().__init__(transport)
        self._root = versioned(model.base_url, "/messages/batches")

    def entry(self, request_id: str, body: dict[str, Any]) -> bytes:
        return jsonio.dumps_to_keep({"custom_id": request_id, "params": _unstreamed(body)})

    def create(self, entries: list[bytes], token: str) -> str:
        content = b'{"requests":[%s]}' % b",".join(entries)
        return str(self._call("POST", self._root, content=content, headers={"content-type": "application/json"})["id"])

    def find(self, token: str, requests: int, since: float) -> list[str]:
        # A job bears no mark of ours. If we take another's, its results have the wrong ids, and we look again.
        apart = {
            job["id"]: abs(datetime.fromisoformat(job["created_at"]).timestamp() - since)
            for job in self._call("GET", self._root, params={"limit": 100})["data"]
            if sum(job["request_counts"].values()) == requests
        }
        return sorted((job_id for job_id in apart if apart[job_id] < _SENDING_SECONDS), key=apart.__getitem__)

    def status(self, job_id: str) -> JobStatus:
        route = f"{self._root}/{quote(job_id, safe='')}"
        job = self._call("GET", route)
        fault = "it was cancelled" if job["request_counts"].get("canceled") else ""
        return JobStatus(job["processing_status"] == "ended", (f"{route}/results",), fault)

    def results(self, route: str) -> Iterator[tuple[str, Any]]:
        for line in self._lines(route):
            result = line["result"]
            if result["type"] == "succeeded":
                yield line["custom_id"], result["message"]
            elif result["type"] == "errored":
                error = result["error"]["error"]
                yield line["custom_id"], _failure(error, is_final=error["type"] == "invalid_request_error")
            else:
                yield line["custom_id"], None


class OpenAI(_Routes):
    def __init__(self, model: Model, transport: "Transport") -> None:
        super().__init__(transport)
        self._endpoint = "/v1/responses" if model.wire == "responses" else "/v1/chat/completions"

    def entry(self, request_id: str, body: dict[str, Any]) -> bytes:
        line = {"custom_id": request_id, "method": "POST", "url": self._endpoint, "body": _unstreamed(body)}
        return jsonio.dumps_to_keep(line)

    def create(self, entries: list[bytes], token: str) -> str:
        upload = self._call(
            "POST",
            "/files",
            data={
                "purpose": "batch",
                "expires_after[anchor]": "created_at",
                "expires_after[seconds]": _INPUT_FILE_SECONDS,
            },
            files={"file": (f"pipebee-{token}.jsonl", b"\n".join([*entries, b""]), "application/jsonl")},
        )
        job = {"input_file_id": upload["id"], "endpoint": self._endpoint, "completion_window": "24h"}
        return str(self._call("POST", "/batches", json={**job, "metadata": {"pipebee": token}})["id"])

    def find(self, token: str, requests: int, since: float) -> list[str]:
        jobs = self._call("GET", "/batches", params={"limit": 100})["data"]
        return [job["id"] for job in jobs if (job.get("metadata") or {}).get("pipebee") == token]

    def status(self, job_id: str) -> JobStatus:
        job = self._call("GET", f"/batches/{quote(job_id, safe='')}")
        files = [job.get("output_file_id"), job.get("error_file_id")]
        errors = (job.get("errors") or {}).get("data") or [{"message": "it failed"}]
        faults = {"failed": _message(errors[0]), "cancelled": "it was cancelled"}
        return JobStatus(
            job["status"] in ("completed", "expired", *faults),
            tuple(f"/files/{quote(name, safe='')}/content" for name in files if name),
            faults.get(job["status"], ""),
            job["status"] == "failed" and errors[0].get("code") == "token_limit_exceeded",
        )

    def results(self, route: str) -> Iterator[tuple[str, Any]]:
        for line in self._lines(route):
            response = line.get("response") or {}
            status, body = response.get("status_code") or 500, response.get("body") or {}
            if status == 200 and not body.get("error"):
                yield line["custom_id"], body
            else:
                error = line.get("error") or body.get("error") or {}
                yield line["custom_id"], _failure(error, is_final=status in (400, 403, 404, 413, 422))


SERVICES: dict[str, type[Anthropic] | type[OpenAI]] = {"anthropic": Anthropic, "openai": OpenAI}


def _unstreamed(body: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in body.items() if name != "stream"}


def _message(error: dict[str, Any]) -> str:
    return excerpt(str(error.get("message") or "no reason was given"), 300).rstrip(".")


def _failure(error: dict[str, Any], *, is_final: bool) -> RecordError:
    return (Rejected if is_final else Transient)(f"the batch did not answer: {_message(error)}")

"""Both vendors' batch routes on loopback, in front of the stand-in provider, which answers each request."""

import email
import json
import re
import threading
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.provider import DROP, Call, Http


@dataclass
class Job:
    """`entries` are (id, path, body). `outcome` may be set to "cancelled", "expired", "failed" or "too large"."""

    id: str
    entries: list
    sent: dict
    outcome: str = "completed"
    created: float = field(default_factory=time.time)
    replies: list | None = None


class Batches(ThreadingHTTPServer):
    """Jobs end at their first poll unless `ready` is cleared. `intercept(method, path, reply)` may replace a reply."""

    daemon_threads = True

    def __init__(self, provider):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.provider, self.jobs, self.files, self.seen, self.polls = provider, [], {}, [], 0
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.ready = threading.Event()
        self.ready.set()
        self.intercept = lambda method, path, reply: reply
        self.on_job = lambda job: None
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A test kills its client on purpose."""

    def route(self, method, path, headers, content):
        vendor = _anthropic if "/messages/" in path else _openai
        if (method, path) == ("POST", "/v1/files"):
            return self._upload(headers, content)
        if found := re.fullmatch(r"/v1/files/(.+)-(out|err)/content", path):
            return _openai_lines(self._job(found[1]), found[2] == "out")
        if not (found := re.fullmatch(r"/v1(?:/messages)?/batches(?:/([^/]+))?(/results)?", path)):
            return Http(404)
        if method == "POST":
            return Http(200, vendor(self._create(json.loads(content))))
        if not found[1]:
            return Http(200, {"data": [vendor(job) for job in reversed(self.jobs)], "has_more": False})
        if not (job := self._job(found[1])):
            return Http(404)
        self.polls += 1
        if self.ready.is_set() and job.replies is None:
            answered = {"completed": job.entries, "failed": [], "too large": []}.get(job.outcome, job.entries[:1])
            job.replies = [(name, self.provider.answer(Call(url, {}, body))) for name, url, body in answered][::-1]
        return _anthropic_lines(job) if found[2] else Http(200, vendor(job))

    def _job(self, job_id):
        return next((job for job in self.jobs if job.id == job_id), None)

    def _upload(self, headers, content):
        form = email.message_from_bytes(f"content-type: {headers['content-type']}\r\n\r\n".encode() + content)
        parts = {p.get_param("name", header="content-disposition"): p.get_payload(decode=True) for p in form.walk()}
        self.files[name := f"file-{len(self.files)}"] = parts
        return Http(200, {"id": name})

    def _create(self, sent):
        if "requests" in sent:
            entries = [(each["custom_id"], "/v1/messages", each["params"]) for each in sent["requests"]]
        else:
            lines = map(json.loads, self.files[sent["input_file_id"]]["file"].splitlines())
            entries = [(line["custom_id"], line["url"], line["body"]) for line in lines]
        self.jobs.append(job := Job(f"batch_{time.monotonic_ns()}", entries, sent))
        self.on_job(job)
        return job


def _anthropic(job):
    counts = dict.fromkeys(("processing", "succeeded", "errored", "canceled", "expired"), 0)
    if job.replies is None:
        counts["processing"] = len(job.entries)
    else:
        counts["succeeded"] = len(job.replies)
        counts["canceled" if job.outcome == "cancelled" else "expired"] = len(job.entries) - len(job.replies)
    times = dict.fromkeys(("created_at", "expires_at"), datetime.fromtimestamp(job.created, UTC).isoformat())
    status = "in_progress" if job.replies is None else "ended"
    shown = {"id": job.id, "type": "message_batch", "processing_status": status, "request_counts": counts, **times}
    return shown | {"results_url": f"/v1/messages/batches/{job.id}/results"}


def _anthropic_lines(job):
    def result(reply):
        if reply is None:
            return {"type": "canceled" if job.outcome == "cancelled" else "expired"}
        if reply.status == 200:
            return {"type": "succeeded", "message": reply.body}
        error = {"type": "invalid_request_error" if reply.status == 400 else "api_error", **reply.body["error"]}
        return {"type": "errored", "error": {"type": "error", "error": error}}

    replies = dict(job.replies)
    return _lines({"custom_id": name, "result": result(replies.get(name))} for name, _, _ in job.entries[::-1])


def _openai(job):
    fields = {name: job.sent.get(name) for name in ("completion_window", "endpoint", "input_file_id", "metadata")}
    shown = {"id": job.id, "object": "batch", "created_at": int(job.created), "status": "in_progress", **fields}
    if job.replies is None:
        return shown
    if job.outcome == "too large":
        error = {"code": "token_limit_exceeded", "message": "Enqueued token limit reached."}
        return {**shown, "status": "failed", "errors": {"data": [error]}}
    if job.outcome == "failed":
        return {**shown, "status": "failed", "errors": {"data": [{"message": "Enqueued token limit reached."}]}}
    return {**shown, "status": job.outcome, "output_file_id": f"{job.id}-out", "error_file_id": f"{job.id}-err"}


def _openai_lines(job, good):
    return _lines(
        {"custom_id": name, "response": {"status_code": reply.status, "body": reply.body}, "error": None}
        for name, reply in job.replies
        if (reply.status == 200) == good
    )


def _lines(values):
    return Http(200, "".join(json.dumps(value, ensure_ascii=False) + "\n" for value in values).encode())


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        content, path = self.rfile.read(int(self.headers.get("content-length", 0))), self.path.partition("?")[0]
        self.server.seen.append((self.command, path))
        reply = self.server.intercept(self.command, path, self.server.route(self.command, path, self.headers, content))
        if reply is not DROP:
            body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
            self.send_response(reply.status)
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    do_GET = do_POST = _serve

    def log_message(self, *line):
        pass

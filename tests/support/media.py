"""A stand-in on loopback for the media and file routes of OpenAI, Gemini and Anthropic.

Its answers tell what they answer: a picture holds its prompt, speech has its text for samples, and the
transcript of a WAV is those samples read as text.
"""

import base64
import email
import io
import itertools
import json
import struct
import threading
import time
import wave
import zlib
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

CATEGORIES = (
    *("harassment", "harassment/threatening", "hate", "hate/threatening", "illicit", "illicit/violent", "self-harm"),
    *("self-harm/instructions", "self-harm/intent", "sexual", "sexual/minors", "violence", "violence/graphic"),
)
PAGE_FILES = 2


def png(note="", side=2, alpha=False):
    def chunk(name, data):
        return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))

    head = struct.pack(">IIBBBBB", side, side, 8, 6 if alpha else 2, 0, 0, 0)
    rows = zlib.compress(bytes(side * (1 + side * (4 if alpha else 3))))
    chunks = [(b"IHDR", head), (b"tEXt", b"Title\0" + note.encode()), (b"IDAT", rows), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(itertools.starmap(chunk, chunks))


def samples(text):
    return text.encode("utf-16-le")


def wav(content, rate=24_000):
    with wave.open(out := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes(samples(content) if isinstance(content, str) else content)
    return out.getvalue()


def heard(content):
    if not content.startswith(b"RIFF"):
        return f"{len(content)} bytes"
    with wave.open(io.BytesIO(content)) as file:
        return file.readframes(200_000).decode("utf-16-le", errors="ignore").replace("\0", "")


def error(status, message="scripted failure"):
    return status, {"error": {"message": message}}


@dataclass
class Upload:
    name: str
    type: str
    content: bytes


@dataclass
class Call:
    """One request. `body` is its JSON or its form, where a NAME[] is a list under NAME."""

    method: str
    path: str
    query: dict
    headers: dict
    body: dict


def _form(content_type, content):
    form = {}
    boundary = email.message_from_string(f"content-type: {content_type}").get_boundary().encode()
    for part in (b"\r\n" + content).split(b"\r\n--" + boundary)[1:-1]:
        head, _, data = part[2:].partition(b"\r\n\r\n")
        fields = email.message_from_string(head.decode())
        name, filename = fields.get_param("name", header="content-disposition"), fields.get_filename()
        value = Upload(filename, fields.get_content_type(), data) if filename else data.decode()
        form[name.removesuffix("[]")] = [*form.get(name[:-2], []), value] if name.endswith("[]") else value
    return form


def _encoded(content):
    return base64.b64encode(content).decode()


def gemini_reply(parts, stop="STOP"):
    usage = {"promptTokenCount": 100, "candidatesTokenCount": 500, "totalTokenCount": 600}
    return {
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": stop}],
        "usageMetadata": usage,
    }


def inline(content, media_type):
    return {"inlineData": {"mimeType": media_type, "data": _encoded(content)}}


class Routes:
    """`script(call)` may return (status, body) in place of the usual answer. `replies` has (call, body) pairs."""

    def __init__(self):
        self.script = lambda call: None
        self.calls, self.replies, self.files = [], [], {}
        self.numbers = itertools.count(1)

    def answer(self, method, target, headers, content):
        path, _, query = target.partition("?")
        if method == "GET" and path.endswith("/v1/models"):  # a free look at the model is no call to count
            return error(404)
        kind = headers.get("content-type", "")
        body = _form(kind, content) if kind.startswith("multipart/") else json.loads(content or b"{}")
        self.calls.append(call := Call(method, path, dict(parse_qsl(query)), headers, body))
        status, reply = self.script(call) or self._usual(call)
        self.replies.append((call, reply))
        return status, reply

    def _usual(self, call):
        path, body = call.path, call.body
        if path.startswith("/v1/files"):
            return self._stored(call, *path.split("/")[3:])
        if path.endswith(":generateContent"):
            return 200, _generated(body)
        if path in ("/v1/images/generations", "/v1/images/edits"):
            details = {"image_tokens": 0, "text_tokens": 100}
            usage = {"input_tokens": 100, "output_tokens": 500, "total_tokens": 600, "input_tokens_details": details}
            picture = png(f"{body['prompt']} #{next(self.numbers)}")
            return 200, {"created": 1, "data": [{"b64_json": _encoded(picture)}], "usage": usage}
        if path == "/v1/audio/speech":
            return 200, wav(body["input"]) if body["response_format"] == "wav" else b"\xff\xfb" + body["input"].encode()
        if path == "/v1/audio/transcriptions":
            return 200, {"text": heard(body["file"].content), "usage": {"type": "duration", "seconds": 1}}
        if path == "/v1/moderations":
            return 200, {"id": "modr-1", "model": body["model"], "results": list(map(_moderated, body["input"]))}
        return error(404)

    def _stored(self, call, id=None, content=None):
        is_anthropic = "anthropic-version" in call.headers
        if id is None and call.method == "POST":
            id = f"file_{next(self.numbers)}"
            self.files[id] = call.body
        elif id is None:
            ids = list(self.files)
            after = call.query.get("page", "").removeprefix("page_") if is_anthropic else call.query.get("after")
            rest = ids[ids.index(after) + 1 :] if after else ids
            page, more = rest[:PAGE_FILES], len(rest) > PAGE_FILES
            end = {"next_page": f"page_{page[-1]}" if more else None} if is_anthropic else {"has_more": more}
            return 200, {"data": [self._described(each, is_anthropic) for each in page], **end}
        if id not in self.files:
            return error(404, "No such file")
        if call.method == "DELETE":
            del self.files[id]
            return 200, {
                "id": id,
                **({"type": "file_deleted"} if is_anthropic else {"object": "file", "deleted": True}),
            }
        return 200, self.files[id]["file"].content if content else self._described(id, is_anthropic)

    def _described(self, id, is_anthropic):
        file = self.files[id]["file"]
        size, shared = len(file.content), {"id": id, "filename": file.name}
        if is_anthropic:
            return shared | {
                "type": "file",
                "size_bytes": size,
                "mime_type": file.type,
                "created_at": "2027-01-01T00:00:00Z",
            }
        purpose = self.files[id].get("purpose", "user_data")
        return shared | {
            "object": "file",
            "bytes": size,
            "purpose": purpose,
            "created_at": 1798761600,
            "status": "processed",
        }


def _generated(body):
    parts, wanted = body["contents"][0]["parts"], body["generationConfig"].get("responseModalities")
    if wanted == ["IMAGE"]:
        return gemini_reply(
            [inline(png(parts[-1]["text"]), "image/png"), inline(png(), "image/png") | {"thought": True}]
        )
    if wanted == ["AUDIO"]:
        return gemini_reply([inline(samples(parts[0]["text"]), "audio/L16;codec=pcm;rate=22050")])
    text = heard(base64.b64decode(parts[0]["inlineData"]["data"]))
    return gemini_reply([{"text": text} if len(parts) > 1 else {"audioTranscription": {"text": text}}])


def _moderated(text):
    """A text falls in the categories that it names."""
    found = {name: name in text for name in CATEGORIES}
    return {
        "flagged": any(found.values()),
        "categories": found,
        "category_scores": {name: 0.9 if applies else 0.01 for name, applies in found.items()},
        "category_applied_input_types": {name: ["text"] for name in CATEGORIES},
    }


class MediaServer(ThreadingHTTPServer, Routes):
    """The routes on a port of their own. Each answer takes `seconds`."""

    request_queue_size = 1024

    def __init__(self, seconds=0):
        ThreadingHTTPServer.__init__(self, ("127.0.0.1", 0), _Handler)
        Routes.__init__(self)
        self.seconds, self.url = seconds, f"http://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A client that a test has killed is no news."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        content = self.rfile.read(int(headers.get("content-length", 0)))
        status, body = self.server.answer(self.command, self.path, headers, content)
        time.sleep(self.server.seconds)
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("content-type", "application/octet-stream" if content is body else "application/json")
        self.send_header("content-length", len(content))
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_DELETE = do_GET

    def log_message(self, *arguments):
        pass

"""A stand-in provider on loopback. It speaks five wire formats, and a test scripts what it says."""

import base64
import contextlib
import json
import re
import socketserver
import threading
import time
from dataclasses import dataclass, field

import orjson

from support import media, wires


def tokens(text):
    return (len(text) + 3) // 4


def _texts(turn):
    content = turn.get("content") or turn.get("output") or turn.get("parts") or []
    if isinstance(content, str):
        return [content]
    results = [part.get("functionResponse", {}).get("response", {}) for part in content]
    return [
        part.get("text") or part.get("content") or "".join(result.values())
        for part, result in zip(content, results, strict=True)
        if not _files(part)
    ]


def _files(value):
    """The content of each attachment in a body, in any wire's form."""
    if isinstance(value, list):
        return [data for each in value for data in _files(each)]
    if isinstance(value, str):
        return [base64.b64decode(value.partition(",")[2])] if re.match(r"data:[\w/]+;base64,", value) else []
    if not isinstance(value, dict):
        return []
    if "mimeType" in value or "media_type" in value:
        return [value["data"].encode() if value.get("type") == "text" else base64.b64decode(value["data"])]
    return [*map(base64.b64decode, value.get("images", ())), *_files(list(value.values()))]


@dataclass
class Call:
    """One request, as it arrived."""

    path: str
    headers: dict
    body: dict
    time: float = field(default_factory=time.monotonic)
    query: str = ""

    @property
    def texts(self):
        if self.path in wires.EMBEDDINGS:
            return self.body.get("input") or [each["content"]["parts"][0]["text"] for each in self.body["requests"]]
        system = self.body.get("systemInstruction") or {"content": self.body.get("system")}
        return [text for turn in (system, *self.turns) for text in _texts(turn)]

    @property
    def turns(self):
        return self.body.get("messages") or self.body.get("contents") or self.body["input"]

    @property
    def files(self):
        return _files(self.turns)

    @property
    def streams(self):
        return bool(self.body.get("stream")) or self.query.startswith("alt=sse")

    @property
    def prompt(self):
        return self.texts[-1]

    @property
    def limit(self):
        settings = self.body.get("generationConfig") or self.body.get("options") or self.body
        return next((settings[name] for name in settings if name.startswith(("max", "num_predict"))), None)

    @property
    def items(self):
        """The pack, from id to item, or None for a plain prompt."""
        with contextlib.suppress(ValueError):
            pack = json.loads(self.prompt.rpartition("\n")[2])
            return pack if isinstance(pack, dict) and "1" in pack else None
        return None

    @property
    def item(self):
        """What an operator's prompt about one record shows of it, or None for any other prompt."""
        if pair := re.fullmatch(r"A: (.*)\nB: (.*)\n\n[^\n]*", self.prompt, re.DOTALL):
            return {"a": _value(pair[1]), "b": _value(pair[2])}
        text = re.search(r"(?:^|</file>\n\n)(?:Text|Item): (.*)\n\n[^\n]*$", self.prompt, re.DOTALL)
        return _value(text[1]) if text else None

    @property
    def asked(self):
        """The items of a pack, or the one of a lone prompt."""
        return list(self.items.values()) if self.items else [item] if (item := self.item) is not None else []


def _value(text):
    with contextlib.suppress(ValueError):
        return json.loads(text) if text.startswith(("{", "[")) else text
    return text


@dataclass
class Say:
    """A reply of status 200. `edit_events` may change the list of stream events; a callable in it is called.

    `calls` are (name, arguments) pairs; arguments that are a string go out as they are. `citations` are in
    Anthropic's form, and `more` is Gemini's token for an unfinished reply. `probabilities` are those of the
    candidates for the first token.
    """

    text: str
    stop: str = "done"
    input_tokens: int | None = None
    cache_read_tokens: int = 0
    report_usage: bool = True
    edit_events: object = None
    calls: tuple = ()
    thinking: str = ""
    citations: tuple = ()
    cache_write_tokens: int = 0
    more: str = ""
    probabilities: dict = field(default_factory=dict)


@dataclass
class Http:
    """Any other reply."""

    status: int
    body: object = field(default_factory=lambda: {"error": {"message": "scripted failure"}})
    headers: dict = field(default_factory=dict)


DROP = Http(0)


def each(answer):
    """A script that answers every item of a pack, or the text of a plain prompt, with `answer(item)`."""

    def script(call):
        items = call.items
        if items is not None:
            return {key: answer(item) for key, item in items.items()}
        if call.prompt.startswith("Write one short message"):
            return ""
        reply = answer(call.item if call.asked else call.prompt.partition("\n\n")[2] or call.prompt)
        return "Yes" if reply is True else "No" if reply is False else reply

    return script


class Provider(socketserver.ThreadingTCPServer):
    """`script(call)` returns text, a JSON value, Say or Http. Output beyond the request's limit is cut off.

    `embed(call)` returns the vectors for an embedding request, or Http. `catalogue(call)` answers a question about
    models, which is not counted as a request.
    """

    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, script=lambda call: "hello", *, keep_calls=True, seconds=lambda output_tokens: 0, slots=1024):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.script, self.seconds, self.keep_calls = script, seconds, keep_calls
        self.embed = lambda call: [[1.0 + text.count(letter) for letter in "abcdefgh"] for text in call.texts]
        self.catalogue = lambda call: Http(200, wires.CATALOGUES[call.path])
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.slots = threading.Semaphore(slots)
        self.lock = threading.Lock()
        self.media = media.Routes()
        self.closed = False
        self.reset()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def reset(self):
        self.calls = []
        self.requests = self.input_tokens = self.output_tokens = self.in_flight = self.most_in_flight = 0

    def __exit__(self, *error):
        self.closed = True
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A request that outlives its test may meet a script whose state is gone, which is no error to print."""
        if not self.closed:
            super().handle_error(request, client_address)

    @property
    def items(self):
        """Every item that was asked about, in a pack or alone."""
        return [item for call in self.calls for item in call.asked]

    def answer(self, call):
        with self.lock:
            self.requests += 1
            self.in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self.in_flight)
            if self.keep_calls:
                self.calls.append(call)
        try:
            with self.slots:
                return self._answer(call)
        finally:
            with self.lock:
                self.in_flight -= 1

    def _answer(self, call):
        if call.path in wires.EMBEDDINGS:
            vectors = self.embed(call)
            if isinstance(vectors, Http):
                return vectors
            with self.lock:
                self.input_tokens += (used := sum(map(tokens, call.texts)))
            return Http(200, wires.EMBEDDINGS[call.path](vectors, used, call.body))
        say = self.script(call)
        if isinstance(say, Http):
            return say
        if not isinstance(say, Say):
            say = Say(say if isinstance(say, str) else orjson.dumps(say).decode())
        if call.limit and tokens(say.text) > call.limit:
            say = Say(say.text[: call.limit * 4], "length", probabilities=say.probabilities)
        schema = call.body.get("response_format")
        used = say.input_tokens or sum(map(tokens, call.texts)) + (tokens(orjson.dumps(schema)) if schema else 0)
        with self.lock:
            self.input_tokens += used
            self.output_tokens += tokens(say.text)
        if seconds := self.seconds(tokens(say.text)):
            time.sleep(seconds)
        body, events = wires.chat_wire(call.path)(say, used, tokens(say.text))
        return (say.edit_events or list)(list(events)) if call.streams else Http(200, body)


class _Connection(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError, ValueError):
            while (line := self.rfile.readline()) and self._serve(*line.decode().split()[:2]):
                pass

    def _serve(self, method, target):
        path, _, query = target.partition("?")
        headers = {}
        while header := self.rfile.readline().decode().strip():
            name, _, value = header.partition(":")
            headers[name.lower()] = value.strip()
        content = self.rfile.read(int(headers.get("content-length", 0)))
        is_form = headers.get("content-type", "").startswith("multipart/")
        call = Call(path, headers, {} if is_form else json.loads(content or b"{}"), query=query)
        if wires.chat_wire(path) or path in wires.EMBEDDINGS:
            reply = self.server.answer(call)
        elif path in wires.CATALOGUES:
            reply = self.server.catalogue(call)
        else:
            reply = Http(*self.server.media.answer(method, target, headers, content))
        if reply is DROP:
            return False
        if isinstance(reply, Http):
            content = reply.body if isinstance(reply.body, bytes) else orjson.dumps(reply.body)
            fields = {"content-type": "application/json", "content-length": len(content), **reply.headers}
            head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
            self.wfile.write(f"HTTP/1.1 {reply.status} X\r\n{head}\r\n".encode() + content)
            return True
        kind = "application/x-ndjson" if path == "/api/chat" else "text/event-stream"
        self.wfile.write(f"HTTP/1.1 200 OK\r\ncontent-type: {kind}\r\nconnection: close\r\n\r\n".encode())
        for event in reply:
            if callable(event):
                event()
            elif isinstance(event, bytes):
                self.wfile.write(event)
            elif path == "/api/chat":
                self.wfile.write(orjson.dumps(event) + b"\n")
            elif isinstance(event, str):
                self.wfile.write(f"data: {event}\n\n".encode())
            else:
                name = f"event: {event['type']}\n".encode() if "type" in event else b""
                self.wfile.write(name + b"data: " + orjson.dumps(event) + b"\n\n")
        return False

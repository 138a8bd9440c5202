"""An MCP server that owes nothing to the SDK, and misbehaves in the ways that its arguments name.

`python odd_server.py QUIRK...` speaks on stdio. Tests also put `answer` behind HTTP.
"""

import json
import os
import signal
import subprocess
import sys
import time

ECHO = {
    "type": "object",
    "properties": {
        "id": {"type": "string"},
        "count": {"type": "integer"},
        "on": {"type": "boolean"},
        "tags": {"type": "array", "items": {"type": "string"}},
    },
    "required": ["id"],
}
NAMES = ["echo", "fail", "die", "hang", "big", "env", "picture"]


def answer(message, quirks=()):
    if "id" not in message:
        return None
    params = message.get("params") or {}
    if message["method"] == "initialize":
        info = {"name": "odd", "version": "1"}
        result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}
    elif message["method"] == "tools/list":  # one to a page
        page = int(params.get("cursor") or 0)
        result = {"tools": [{"name": NAMES[page], "inputSchema": ECHO if page == 0 else {"type": "object"}}]}
        if page + 1 < len(NAMES) or "stuck" in quirks:
            result["nextCursor"] = str(min(page + 1, len(NAMES) - 1))
    elif message["method"] == "tools/call":
        result = call(params["name"], params.get("arguments") or {})
    else:
        return {"jsonrpc": "2.0", "id": message["id"], "error": {"code": -32601, "message": "Method not found"}}
    return {"jsonrpc": "2.0", "id": message["id"], "result": result}


def call(name, arguments):
    if name == "die":
        print("the disk is on fire", file=sys.stderr, flush=True)
        os._exit(7)
    if name == "hang":
        open("hanging", "w").close()
        time.sleep(600)
    if name == "picture":
        return {"content": [{"type": "image", "data": "AAAA", "mimeType": "image/png"}], "structuredContent": {"n": 1}}
    text = {"big": "x" * 5_000_000, "env": json.dumps(dict(os.environ)), "fail": "it broke"}
    is_error = name == "fail" or arguments.get("id") == "bad"
    return {"content": [{"type": "text", "text": text.get(name) or json.dumps(arguments)}], "isError": is_error}


if __name__ == "__main__":
    pids = [os.getpid()]
    if "stubborn" in sys.argv:  # it ignores SIGTERM and the end of its input, and has a child that holds its pipes
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        pids.append(subprocess.Popen(["sleep", "600"], stdin=subprocess.DEVNULL).pid)
    with open("pids", "a") as file:
        print(*pids, file=file)
    print("Starting up...", flush=True)
    for line in sys.stdin:
        if reply := answer(json.loads(line), sys.argv):
            print(json.dumps(reply), flush=True)
    time.sleep(600 if "stubborn" in sys.argv else 0)

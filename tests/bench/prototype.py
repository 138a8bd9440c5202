"""The floor: a bare packing filter, with no cache, budget, retry, validation or bound on memory."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx2
import orjson

client = httpx2.Client(base_url=os.environ["AI_BASE_URL"], timeout=60, limits=httpx2.Limits(max_connections=32))


def keep(lines):
    items = {str(number): orjson.loads(line)["text"] for number, line in enumerate(lines, 1)}
    prompt = f"Criterion: {sys.argv[1]}\nReply with JSON from id to true or false.\n{orjson.dumps(items).decode()}"
    reply = client.post("/chat/completions", json={"model": "m", "messages": [{"role": "user", "content": prompt}]})
    answers = orjson.loads(reply.json()["choices"][0]["message"]["content"])
    return [line for number, line in enumerate(lines, 1) if answers[str(number)]]


records = sys.stdin.buffer.readlines()
with ThreadPoolExecutor(32) as pool:
    for kept in pool.map(keep, [records[start : start + 32] for start in range(0, len(records), 32)]):
        sys.stdout.buffer.writelines(kept)

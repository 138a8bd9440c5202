"""The media commands beside a script over OpenAI's SDK."""

from bench.harness import duration, row, table
from support.media import MediaServer, wav

# What a user would write: a request for each line, from 32 threads, with no cache or budget.
_SCRIPT = """
import base64, sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
import openai

sdk = openai.OpenAI(api_key="none")
def image(line):
    picture = sdk.images.generate(model="m", prompt=line).data[0].b64_json
    return Path(f"{line}.png").write_bytes(base64.b64decode(picture))
def speak(line):
    sound = sdk.audio.speech.create(model="m", voice="alloy", input=line, response_format="wav")
    return Path(f"spoken-{line}").write_bytes(sound.content)
def transcribe(line):
    return sdk.audio.transcriptions.create(model="m", file=Path(line)).text
def moderate(line):
    return sdk.moderations.create(model="m", input=[line]).results[0].flagged
for result in ThreadPoolExecutor(32).map(globals()[sys.argv[1]], sys.stdin.read().split()):
    print(result)
"""
_PYTHON = """
import sys, pipebee
options = {"output": sys.argv[2]} if sys.argv[2:] else {}
for record in getattr(pipebee, f"ai_{sys.argv[1]}")(sys.stdin.read().split(), **options):
    print(record)
"""
_CASES = [*((name, count) for name in ("image", "speak", "transcribe") for count in (1, 128)), ("moderate", 2000)]


def media(bench, path):
    columns = ("Command", "Records", "Time", "From Python", "SDK, 32 threads", "Share")
    table("Media routes that answer in 200 ms (median of 3)", *columns)
    bench.write("ours.py", _PYTHON)
    bench.write("sdk.py", _SCRIPT)
    for number in range(128):
        (bench.folder / f"{number}.wav").write_bytes(wav(f"recording {number}"))
    with MediaServer(seconds=0.2) as server:
        bench.env |= dict.fromkeys(("AI_BASE_URL", "OPENAI_BASE_URL"), f"{server.url}/v1")
        for name, count in _CASES:
            bench.write("names.txt", "".join(f"{number}.wav\n" for number in range(count)))
            folder = '"$PIPEBEE_HOME/"' if name in ("image", "speak") else ""
            scripts = [
                f"ai-{name} {folder and '-o'} {folder}",
                f'"$PYTHON" ours.py {name} {folder}',
                f'"$PYTHON" sdk.py {name}',
            ]
            ours, _, theirs = runs = bench.in_turn([f"{script} < names.txt" for script in scripts], 3, cold=True)
            assert {run.lines for run in runs} == {count}
            row(f"`ai-{name}`", f"{count:,}", *map(duration, runs), f"{ours.seconds / theirs.seconds:.2f}x")


SUITES = {"media": media}

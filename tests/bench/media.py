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
def transcribe(line):
    return sdk.audio.transcriptions.create(model="m", file=Path(line)).text
def moderate(line):
    return sdk.moderations.create(model="m", input=[line]).results[0].flagged
for result in ThreadPoolExecutor(32).map(globals()[sys.argv[1]], sys.stdin.read().split()):
    print(result)
"""


def media(bench, path):
    table("Media routes that answer in 200 ms (median of 3)", "Command", "Records", "Time", "SDK, 32 threads", "Share")
    bench.write("sdk.py", _SCRIPT)
    for number in range(128):
        (bench.folder / f"{number}.wav").write_bytes(wav(f"recording {number}"))
    with MediaServer(seconds=0.2) as server:
        bench.env |= dict.fromkeys(("AI_BASE_URL", "OPENAI_BASE_URL"), f"{server.url}/v1")
        for name, count in (("image", 1), ("image", 128), ("transcribe", 1), ("transcribe", 128), ("moderate", 2000)):
            bench.write("names.txt", "".join(f"{number}.wav\n" for number in range(count)))
            output = ' -o "$PIPEBEE_HOME/"' if name == "image" else ""
            scripts = [f"ai-{name}{output} < names.txt", f'"$PYTHON" sdk.py {name} < names.txt']
            ours, theirs = bench.in_turn(scripts, 3, cold=True)
            assert ours.lines == theirs.lines == count
            row(f"`ai-{name}`", f"{count:,}", duration(ours), duration(theirs), f"{ours.seconds / theirs.seconds:.2f}x")


SUITES = {"media": media}

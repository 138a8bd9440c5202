"""Start-up, packing and scale, beside aichat, llm and a bare prototype."""

from pathlib import Path

from bench import data
from bench.harness import WITH_PEAK, duration, row, table
from pipebee.commands import NAMES
from support.provider import each

_PROTOTYPE = f'"$PYTHON" {Path(__file__).with_name("prototype.py")} "about cards"'
_FILTER = 'ai-filter "about cards"'
_PYTHON_FILTER = (
    '"$PYTHON" -c \'import json, sys, pipebee; sys.stdout.writelines(json.dumps(record) + "\\n" for record in '
    'pipebee.ai_filter(map(json.loads, sys.stdin), "about cards"))\''
)


def _judge(call):
    if not call.asked:
        return "yes" if "card" in call.prompt.partition("? ")[2] else "no"
    return each(lambda text: "card" in text)(call)


def slow_provider(output_tokens):
    return 0.3 + 0.01 * output_tokens


def start_up(bench, path):
    table("Start-up (median of 11, instant provider)", "Command", "Time", "Against llm")
    bench.provider.script, bench.provider.seconds = (lambda call: "hello"), (lambda _: 0)
    for peer_script, scripts in {
        "llm --help": [f"{name} --help" for name in NAMES],
        "llm -m m hi": ["ai --refresh hi", "ai hi", '"$PYTHON" -c \'import pipebee; pipebee.ai("hi", refresh=True)\''],
    }.items():
        peer, *ours = bench.in_turn([peer_script, *scripts], 11)
        row(f"`{peer_script}`", duration(peer), "")
        for script, run in zip(scripts, ours, strict=True):
            row(f"`{script}`", duration(run), f"{peer.seconds / run.seconds:.1f}x")


def packing(bench, path):
    table("Filter 2,000 messages (slow provider)", "Tool", "Time", "Against aichat", "Requests", "Cost")
    bench.provider.script, bench.provider.seconds = _judge, slow_provider
    texts = list(data.messages(path, 2000))
    data.write_records(bench.folder / "in.jsonl", texts)
    bench.write("in.nul", "".join(f"About cards, yes or no? {text}\0" for text in texts))
    runs = {
        "aichat under `xargs -P32`": bench.time("xargs -0 -n1 -P32 aichat < in.nul"),
        "bare prototype": bench.time(f"{_PROTOTYPE} < in.jsonl"),
        "`pipebee.ai_filter`": bench.time(f"{_PYTHON_FILTER} < in.jsonl", cold=True),
        "`ai-filter`": bench.time(f"{_FILTER} < in.jsonl", cold=True),
        "`ai-filter` again": bench.time(f"{_FILTER} < in.jsonl", 5),
    }
    peer, *others = runs.values()
    expected = sum("card" in text for text in texts)
    assert peer.out.read_text().count("yes") == expected
    assert [run.lines for run in others] == [expected] * len(others)
    for name, run in runs.items():
        row(name, duration(run), f"{peer.seconds / run.seconds:.1f}x", run.requests, f"{run.cost:,}")


def scale(bench, path):
    table("Many records (instant provider)", "Work", "Records", "Time", "Against the prototype", "Peak memory")
    bench.provider.seconds = lambda _: 0
    floor = None
    for name, script, count, cold, answer in (
        ("bare prototype", _PROTOTYPE, 100_000, True, _judge),
        ("`pipebee.ai_filter`", _PYTHON_FILTER, 100_000, True, _judge),
        ("`ai-filter`, with a price", f"{_FILTER} --config priced.toml", 100_000, True, _judge),
        ("`ai-filter`", _FILTER, 100_000, True, _judge),
        ("`ai-filter` again", _FILTER, 100_000, False, _judge),
        ("`ai-map`, 8 to a request", "ai-map shout", 25_000, True, each(str.upper)),
        ("`ai-filter`", _FILTER, 1_000_000, True, _judge),
    ):
        bench.provider.script = answer
        data.write_records(bench.folder / "in.jsonl", data.messages(path, count))
        run = bench.time(f"{WITH_PEAK} {script} < in.jsonl", 3 if count <= 100_000 else 1, cold)
        floor = floor or run.seconds / count
        row(name, f"{count:,}", duration(run), f"{run.seconds / count / floor:.2f}x", f"{run.peak_mb:.0f} MB")


SUITES = {"start-up": start_up, "packing": packing, "scale": scale}

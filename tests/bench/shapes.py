"""Input of unusual shapes, each beside short records in the same run; and the search for duplicates as it grows."""

import csv

from bench import data
from bench.harness import WITH_PEAK, duration, row, table
from support.provider import each
from support.shell import jsonl

_COUNT = 30_000


def shapes(bench, path):
    table("`ai-filter` by shape of input (instant provider)", "Input", "MB", "Time", "Against short", "Peak memory")
    bench.provider.script, bench.provider.seconds = each(lambda text: "card" in text), lambda _: 0
    texts = list(data.messages(path, _COUNT))
    data.write_records(bench.folder / "short.jsonl", texts)
    data.write_records(bench.folder / "long.jsonl", (" é ".join(texts[at : at + 1500]) for at in range(300)))
    data.write_records(bench.folder / "foreign.jsonl", (f"我的卡还没到 Где моя карта {text}" for text in texts))
    data.write_records(bench.folder / "copies.jsonl", texts[:50] * 6000)
    bench.write("wide.jsonl", jsonl({"text": text, **{f"c{n}": n for n in range(300)}} for text in texts[:5000]))
    bench.write("sections.md", "".join(f"## {number}\n\n{text}\n\n" for number, text in enumerate(texts)))
    with open(bench.folder / "rows.csv", "w", newline="") as file:
        csv.writer(file).writerows([("id", "text"), *enumerate(texts)])
    short = None
    for name, (file, flags) in {
        "30,000 short records": ("short.jsonl", ""),
        "as CSV, in and out": ("rows.csv", "--csv"),
        "as Markdown sections": ("sections.md", ""),
        "in other scripts": ("foreign.jsonl", ""),
        "300 long records": ("long.jsonl", ""),
        "5,000 records of 300 fields": ("wide.jsonl", ""),
        "300,000 copies of 50": ("copies.jsonl", ""),
    }.items():
        run = bench.time(f'{WITH_PEAK} ai-filter "about cards" {flags} {file}', 3, cold=True)
        short, megabytes = short or run.seconds, (bench.folder / file).stat().st_size / 1e6
        row(name, f"{megabytes:.0f}", duration(run), f"{run.seconds / short:.2f}x", f"{run.peak_mb:.0f} MB")


def neighbours(bench, path):
    table("`ai-dedupe -m tiny --embed-model mock`", "Records", "Time", "For each, against the first", "Peak memory")
    first = None
    for count in (10_000, 30_000, 100_000):
        data.write_records(bench.folder / "in.jsonl", data.messages(path, count))
        run = bench.time(f"{WITH_PEAK} ai-dedupe -m tiny --embed-model mock in.jsonl", cold=True)
        first = first or run.seconds / count
        row(f"{count:,}", duration(run), f"{run.seconds / count / first:.2f}x", f"{run.peak_mb:.0f} MB")


SUITES = {"shapes": shapes, "neighbours": neighbours}

"""Workers that each have a limited provider of their own."""

from bench import data
from bench.harness import duration, row, table
from support.cluster import Cluster
from support.provider import each
from support.shell import jsonl

RECORDS = 8000
SLOTS = 4


def cluster(bench, source):
    bench.write("messages.jsonl", jsonl({"text": text} for text in data.messages(source, RECORDS)))
    table("Cluster", "Provider", "Workers", "Requests", "Time", "Requests a second", "Against one worker")
    with Cluster(bench.folder) as workers:
        command, first = f"ai-filter card --cluster {workers.address} messages.jsonl", None
        for count in (1, 4):
            while len(workers.providers) < count:
                workers.add(script=each(lambda text: "card" in text), slots=SLOTS, seconds=lambda n: 0.3 + n / 100)
            measured = bench.time(f"{command} -j {SLOTS}", cold=True)
            first = first or measured
            _row(workers, "slow", measured, f"{first.seconds / measured.seconds:.1f}x")
        for provider in workers.providers:
            provider.seconds = lambda output_tokens: 0
        _row(workers, "instant", bench.time(f"{command} --pack 2", cold=True), "")


def _row(workers, provider, measured, ratio):
    requests = sum(each.requests for each in workers.providers)
    row(provider, len(workers.providers), requests, duration(measured), f"{requests / measured.seconds:.0f}", ratio)
    for each_provider in workers.providers:
        each_provider.reset()


SUITES = {"cluster": cluster}

"""ss-decode and ss-vm: beside their own -j 1, and beside the start-up of llm."""

import time

from bench.harness import duration, row, table
from bench.plumbing import slow_provider
from support.shell import jsonl
from support.web import web_server

_LOOP = 'for each $n in {}:\n    $page = {}\n    $a = infer "Sum up $page"\n    %append $all $a\nend\n'
_STAND_IN = """\
import time, pipebee
@pipebee.tool(read_only=True)
def fetch(url: str, raw: bool) -> str:
    time.sleep(0.3)
    return url
"""
_ADDS = "$t = 0\n$l = {}\nfor each $a in $l:\n    for each $b in $l:\n        $t = %add $t 1\n    end\nend\n"
_BLOCK = '$a{0} = "text $prompt"\nif $a{0} == "x":\n    $b = infer "Why $a{0}?"\n    %append $all [$b, {0}]\nend\n'


def scripts(bench, path):
    table("Scripts (slow provider, pages in 0.3 s; median of 3)", "Work", "-j 1", "Default", "Faster by", "Tool alone")
    bench.provider.script, bench.provider.seconds = (lambda call: call.prompt[-12:]), slow_provider
    bench.write("stand_in.py", _STAND_IN)
    with web_server(_slow_page) as url:
        bench.write("urls.jsonl", jsonl({"url": f"{url}/{number}", "raw": True} for number in range(50)))
        for name, server in {
            "50 `infer`s in a loop": "",
            "each after a fetch from a stand-in server": "stdio:mcp-serve stand_in.py",
            "each after one from `mcp-server-fetch`": "stdio:mcp-server-fetch --ignore-robots-txt --allow-private-ips",
        }.items():
            page = f"%web.fetch url={url}/$n raw=true" if server else '"page $n"'
            bench.write("loop.ss", (server and f'import web from "{server}"\n') + _LOOP.format(list(range(50)), page))
            alone = bench.time("ss-decode loop.ss | ss-vm -j 1", cold=True)
            together = bench.time("ss-decode loop.ss | ss-vm", 3, cold=True)
            assert (together.requests, together.out.read_text()) == (50, alone.out.read_text())
            floor = server and duration(bench.time(f"mcp-call '{server}' fetch --each -j 32 < urls.jsonl", 3))
            row(name, duration(alone), duration(together), f"{alone.seconds / together.seconds:.1f}x", floor)


def _slow_page(handler, body):
    time.sleep(0.3)
    return 200, {"content-type": "text/plain"}, handler.path.encode()


def machine(bench, path):
    table("The decoder and the machine (median of 7)", "Work", "Time", "As a share of `llm --help`")
    bench.write("hi.ss", '$x = "hi"\n')
    bench.write("adds.ss", _ADDS.format(list(range(1000))))
    bench.write("long.ss", "".join(map(_BLOCK.format, range(10_000))))
    works = {
        "`llm --help`": "llm --help",
        '`$x = "hi"`, through the pipe': "ss-decode hi.ss | ss-vm",
        "1,000,000 `%add`s in two loops": "ss-decode adds.ss | ss-vm -r",
        "decoding 50,000 lines": "ss-decode long.ss",
    }
    runs = bench.in_turn(list(works.values()), 7)
    assert (runs[2].out.read_text(), runs[3].lines, runs[3].requests) == ("1000000\n", 50_002, 0)
    for name, run in zip(works, runs, strict=True):
        row(name, duration(run), f"{run.seconds / runs[0].seconds:.2f}x")


SUITES = {"scripts": scripts, "ss-machine": machine}

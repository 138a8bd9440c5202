"""mcp-call beside the MCP inspector's command line."""

import json

from bench.harness import duration, row, table

_CALL = "mcp-call stdio:mcp-server-time get_current_time"
# The inspector looks for its own package.json from the working folder.
_INSPECTOR = (
    'cd "$(dirname "$(readlink -f "$(command -v mcp-inspector)")")" && mcp-inspector --cli mcp-server-time '
    "--method tools/call --tool-name get_current_time --tool-arg timezone=UTC"
)


def mcp(bench, path):
    table("Calls to mcp-server-time (median of 7)", "Client", "Calls", "Time", "As a share of the inspector's")
    bench.write("calls.jsonl", (json.dumps({"timezone": "UTC"}) + "\n") * 1000)
    runs = bench.in_turn([_INSPECTOR, f"{_CALL} timezone=UTC", f"{_CALL} --each < calls.jsonl"], 7)
    assert runs[2].lines == 1000
    for name, calls, run in zip(("the inspector", "`mcp-call`", "`mcp-call --each`"), (1, 1, 1000), runs, strict=True):
        row(name, f"{calls:,}", duration(run), f"{run.seconds / runs[0].seconds:.2f}x")


SUITES = {"mcp": mcp}

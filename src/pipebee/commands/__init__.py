"""One module a command: options, one call into the library, output.

A command imports the library inside its function, so that `--help` does not pay for it.
"""

NAMES = (
    "ai",
    "ai-filter",
    "ai-map",
    "ai-classify",
    "ai-sort",
    "ai-dedupe",
    "ai-reduce",
    "ai-join",
    "ai-moderate",
    "ai-eval",
    "ai-chunk",
    "ai-embed",
    "ai-search",
    "ai-memory",
    "ai-image",
    "ai-speak",
    "ai-transcribe",
    "mcp-call",
    "mcp-serve",
    "skill",
    "sched-tick",
    "ss-decode",
    "ss-vm",
    "ss-create",
    "ss-debug",
    "ss-web",
    "skep-run",
    "skep-view",
    "pipebee",
)

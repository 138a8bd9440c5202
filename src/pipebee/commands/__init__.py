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
    "ai-chunk",
    "ai-embed",
    "ai-search",
    "ai-memory",
    "mcp-call",
    "mcp-serve",
    "skill",
    "sched-tick",
    "ai-image",
    "ai-speak",
    "ai-transcribe",
    "ai-moderate",
    "skep-run",
    "skep-view",
    "ss-decode",
    "ss-vm",
    "ss-debug",
    "ss-create",
    "ss-web",
    "pipebee",
)

"""MCP in both directions. The SDK takes half a second to import, so only `client` and `server` do."""

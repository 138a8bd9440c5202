"""One Tool type: Python functions, commands, built-ins and MCP servers; and the agent loop."""

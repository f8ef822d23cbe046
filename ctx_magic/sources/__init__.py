"""Where the agent reads from: documents, the web, MCP servers and the user's own APIs."""

"""MCP servers: the file that lists them, and connections to them."""

"""The agent loop, which is in `turns`, and its parts: requests, steps, reduction and budget."""

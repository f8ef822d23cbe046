"""`Agent`, and one live run from its prompt to its end."""

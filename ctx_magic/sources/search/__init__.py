"""Searching folders of documents: by pattern, and by rank."""

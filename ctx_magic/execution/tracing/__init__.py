"""Tracing which files and variables a step read and changed."""

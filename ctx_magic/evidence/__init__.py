"""Tracing the numbers of an answer to where the model saw them. It uses no model."""

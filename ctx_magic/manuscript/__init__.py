"""Holding the numbers of a manuscript that people wrote against the notebook's variables."""

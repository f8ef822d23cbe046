"""Holding the numbers of a manuscript that people wrote against the notebook's variables.

`masking` hides the results from the model, and `asking` has it bind them.
"""

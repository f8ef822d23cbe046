"""Which recording belongs to which notebook cell, and undoing, sharing and pruning them.

`answering` chooses between a replay, a refresh and a live run.
"""

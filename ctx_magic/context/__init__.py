"""Turn the journal into a prompt. All of it is pure: no I/O, clock or global randomness.

`projection` builds the request and places the cache's breakpoints. `instructions` is the system
prompt, `limits` sizes pages and output, and `view` decides which results stay whole.
"""

"""Running the model's Python and shell commands, and tracing what they read and change.

In `tracing`, `guard` says what a repeated step may do.
"""

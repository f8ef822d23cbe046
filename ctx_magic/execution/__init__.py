"""Running the model's Python and shell commands, and tracing what they read and change."""

"""Turn the journal into a prompt. All of it is pure: no I/O, clock or global randomness."""

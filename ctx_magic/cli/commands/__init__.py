"""The commands of `ctx-magic`, one to a module."""

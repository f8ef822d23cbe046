"""A report to hand in, which pandoc writes, and the audit file that goes beside it."""

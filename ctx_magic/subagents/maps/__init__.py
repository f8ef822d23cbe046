"""Maps: one prompt over many items, and the table of their results."""

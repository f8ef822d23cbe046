"""Six model-written analyses with their manuscripts, and how well `%agent check` does on them."""

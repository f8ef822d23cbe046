"""PDFs as a person sees them. `reader` is the entry, and the other modules each read one thing."""

"""Finding papers in OpenAlex and Europe PMC, and fetching those that are open."""

"""Writing a session as a plain notebook, and verifying that it runs as recorded.

`report` builds a document's tree in `tree`, which pandoc writes in `formats`.
"""

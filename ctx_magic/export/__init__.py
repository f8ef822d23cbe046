"""Writing a session as a plain notebook, and verifying that it runs as recorded."""

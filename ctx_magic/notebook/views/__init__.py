"""What a cell shows, as HTML, Markdown and plain text."""

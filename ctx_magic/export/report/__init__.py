"""A report to hand in: findings, notes, sources and methods, as HTML, Word or Markdown."""

"""The records of a literature search: reading databases' exports, and finding duplicates."""

"""Reaching the web: which addresses need which approval, downloads, and their stored copies."""

"""Finds label tables, reads their columns, and joins their rows to image files."""

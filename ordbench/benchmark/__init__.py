"""The public benchmark: its tasks, and how a user prepares their images."""

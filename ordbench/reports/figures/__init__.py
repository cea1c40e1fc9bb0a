"""A report's figures. Each function yields drawings, and none where it has nothing to show."""

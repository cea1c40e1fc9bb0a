"""The style, layout and shared marks of a report's figures."""

"""Methods that shape the features under any head, one per file."""

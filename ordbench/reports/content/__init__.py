"""What a report says. `topics` has one module per subject, and `layout` puts them in order."""

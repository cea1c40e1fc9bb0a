"""One module per subject of a report. Each defines a `Topic`, and `layout.TOPICS` lists them."""

"""Metrics, statistics and tables, from predictions alone. Nothing here needs torch."""

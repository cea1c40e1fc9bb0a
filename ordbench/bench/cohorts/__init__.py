"""Scores a finished sweep on another cohort, for `ordbench evaluate`."""

"""The report's statistics, as pure functions of arrays."""

LEVEL = 0.05
NO_SPREAD = 1e-12
"""A smaller standard deviation is only rounding noise, and counts as zero."""

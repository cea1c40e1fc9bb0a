"""Searches: their spaces, their proposals in fixed waves, and pruning."""

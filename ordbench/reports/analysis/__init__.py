"""Computes every number in a report from the results."""

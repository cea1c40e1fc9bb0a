"""Reads predictions that are given as arrays, in Python or in NumPy's files."""

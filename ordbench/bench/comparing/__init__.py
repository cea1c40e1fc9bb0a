"""Reads the results that another tool wrote, for `ordbench compare`."""

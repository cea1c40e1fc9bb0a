"""Reads a sweep's results from its store, as the input of a report or as DataFrames."""

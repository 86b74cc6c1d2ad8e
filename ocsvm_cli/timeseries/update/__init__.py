"""Merging a new file into the state of a time series."""

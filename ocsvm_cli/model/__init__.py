"""Fitting a model on feature rows, and their scores, p-values and attributions."""

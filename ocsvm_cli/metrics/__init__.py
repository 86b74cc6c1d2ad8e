"""Measures of scores and flags against labels."""

type Metrics = dict[str, float | None]
"""By metric name; None where the rows leave a metric undefined."""

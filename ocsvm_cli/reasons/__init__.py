"""The text of the `reason` column, in the units of the input."""

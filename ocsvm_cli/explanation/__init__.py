"""`explain`: selecting one row of a stored run, and scoring it again."""

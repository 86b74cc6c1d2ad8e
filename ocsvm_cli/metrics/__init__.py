"""How well scores and flags agree with labels."""

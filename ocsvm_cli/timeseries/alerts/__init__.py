"""Alerts: what is worth waking a person for, as opposed to the flags of single rows."""

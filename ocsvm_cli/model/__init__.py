"""The one path from rows to scores, its file, and the Python class."""

"""The documents that commands write, as types."""

"""The JSON documents that commands write, as types."""

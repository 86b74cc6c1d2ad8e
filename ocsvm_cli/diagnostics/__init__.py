"""Warnings about a fit or about scored rows."""

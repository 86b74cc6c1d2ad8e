"""Panels of prices: the market from the cross-section, and each ticker against it."""

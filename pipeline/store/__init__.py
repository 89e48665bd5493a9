"""Outputs by content, and the keys that name them."""

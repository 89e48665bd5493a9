"""Protocols, one a file: how events are cut into parts and what is asked of a model."""

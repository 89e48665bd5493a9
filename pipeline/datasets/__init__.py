"""Datasets, one a file: where the raw files come from and how they become events."""

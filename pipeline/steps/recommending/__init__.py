"""Writes the champion's lists, for the step `recommend` and for the command."""

"""Runs a plan's steps, hands back their results, and keeps track of past runs."""

"""From results to a verdict: which model is best, whether that is real, and what got worse."""

"""The work on data behind the steps: making and auditing splits, and scoring lists."""

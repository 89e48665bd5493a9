"""Each file runs in its peer's own environment, where seqbench is not installed."""

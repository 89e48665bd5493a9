"""Speed and memory benchmarks: `python -m tests.speed`. Neither pytest nor CI runs them."""

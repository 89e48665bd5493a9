"""seqbench: benchmarks for sequential recommenders. `pipeline.api.run` is the way in."""

"""A result's model outside the pipeline: the code that is packed with it, and the packing."""

from pathlib import Path
from typing import Any


def _load_pyfunc(path: str) -> Any:
    """What MLflow calls for a model of format 1, which has no code of seqbench's in it."""
    from pipeline.recommender import format_1

    return format_1.load(Path(path))

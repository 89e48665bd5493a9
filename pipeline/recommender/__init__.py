"""A result's model outside the pipeline."""

from pathlib import Path
from typing import Any


def _load_pyfunc(path: str) -> Any:
    from pipeline.recommender.serving import Recommender

    return Recommender(Path(path))

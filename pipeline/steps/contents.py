"""All that a fitted model needs to answer for any log, apart from its code."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pipeline.config import Config
from pipeline.data.split import Array

if TYPE_CHECKING:
    from pipeline.data.split_files import SplitFiles
    from pipeline.recommender.contents import Contents
    from pipeline.training.model import Model


def contents_of(
    kind: type[Model], config: Config, files: SplitFiles, weights: Path, length: int
) -> Contents:
    from pipeline.recommender.contents import Contents

    task = files.split.task
    return Contents(
        model=kind.__name__,
        settings=config.model_dump(mode="json"),
        rerank=None,
        length=length,
        users=files.users["id"].head(task.users).to_list(),
        items=list(task.item_ids),
        task=task if kind.reads_vectors(config) else replace(task, vectors=None),
        item_counts=_popularity(files),
        weights=weights,
    )


def _popularity(files: SplitFiles) -> Array:
    """What a stranger is offered. Of a period, the last window's counts; the rest break ties."""
    counts = files.split.item_counts("test")
    if files.has_test_part:
        return counts
    recent = counts - files.split.item_counts("validation")
    return np.asarray(recent + counts / (counts.max() + 1))

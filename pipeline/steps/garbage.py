"""Keeps Python's cycle collector from walking the million objects that our libraries import."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_YOUNG_COLLECTIONS_BEFORE_A_FULL_ONE = 1000


@contextmanager
def rare_full_collections() -> Iterator[None]:
    """Young garbage, such as a training step's tensors, is collected as often as ever."""
    thresholds = gc.get_threshold()
    gc.set_threshold(*thresholds[:2], _YOUNG_COLLECTIONS_BEFORE_A_FULL_ONE)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@contextmanager
def as_whole_process() -> Iterator[None]:
    """For a program's main function: the interpreter then exits without a last collection."""
    with rare_full_collections():
        try:
            yield
        finally:
            gc.freeze()


@contextmanager
def collected_at_end() -> Iterator[None]:
    """Frees the cycles that were made inside, and looks at no older object."""
    gc.freeze()
    try:
        yield
    finally:
        gc.collect()
        gc.unfreeze()

"""Bars that move with every batch of a training or a ranking."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pipeline import progress
from pipeline.training import pulse

KEYED = False


@contextmanager
def epoch_bar() -> Iterator[Callable[[str], None]]:
    """Yields a function that takes what there is to say of the latest whole epoch."""
    notes = [""]
    with progress.bar() as update:

        def listen(unit: pulse.Unit, done: float, total: int) -> None:
            if unit == "epoch":
                update(done, total, f"epoch {max(math.ceil(done), 1)}/{total}{notes[-1]}")

        with pulse.heard_by(listen):
            yield lambda note: notes.append(f", {note}")


@contextmanager
def query_bar(part: str) -> Iterator[None]:
    with progress.bar() as update:

        def listen(unit: pulse.Unit, done: float, total: int) -> None:
            update(done, total, f"{done:,.0f} of {total:,} {part} queries")

        with pulse.heard_by(listen):
            yield

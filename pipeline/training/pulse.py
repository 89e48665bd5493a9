"""Lets whoever runs a long piece of work hear of it between two batches."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal

KEYED = False

Unit = Literal["setup", "epoch", "query"]
Listener = Callable[[Unit, float, int], None]
_listeners: ContextVar[tuple[Listener, ...]] = ContextVar("listeners", default=())


def beat(unit: Unit, done: float, total: int) -> None:
    for listener in _listeners.get():
        listener(unit, done, total)


@contextmanager
def heard_by(listener: Listener) -> Iterator[None]:
    token = _listeners.set((*_listeners.get(), listener))
    try:
        yield
    finally:
        _listeners.reset(token)

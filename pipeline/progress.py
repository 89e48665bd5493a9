"""Progress for people, on standard error."""

import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import timedelta
from functools import cache

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

KEYED = False

# Set by a parent process that sends our standard error to a log, but still wants progress shown.
DESCRIPTOR_VARIABLE = "SEQBENCH_PROGRESS_FD"
_SECONDS_BETWEEN_LINES, _SECONDS_BEFORE_A_GUESS = 10, 2
_step_title: ContextVar[str] = ContextVar("step_title", default="")


@cache
def console() -> Console:
    descriptor = os.environ.get(DESCRIPTOR_VARIABLE)
    file = os.fdopen(int(descriptor), "w", closefd=False) if descriptor else None
    return Console(
        file=file, stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True
    )


def prefer_standard_output() -> None:
    """For Airflow's tasks, whose log shows every line of standard error as an error."""
    os.environ.setdefault(DESCRIPTOR_VARIABLE, "1")


def write_lines_only() -> None:
    """For processes that share a terminal, where their bars would overwrite each other."""
    console().is_interactive = False


def say(message: str, style: str | None = None) -> None:
    console().print(message, style=style)


@contextmanager
def step(title: str) -> Iterator[None]:
    """Names the bars that are opened inside."""
    token = _step_title.set(title)
    try:
        yield
    finally:
        _step_title.reset(token)


@dataclass
class _Pace:
    """Since the count last started anew."""

    since: float = 0.0
    first: float = 0.0
    latest: float = math.inf
    total: float | None = None

    def time_left(self, done: float, total: float | None) -> str:
        now = time.monotonic()
        if done < self.latest or total != self.total:
            self.since, self.first, self.total = now, done, total
        self.latest = done
        if not total or done == self.first or now - self.since < _SECONDS_BEFORE_A_GUESS:
            return ""
        left = (now - self.since) * max(total - done, 0) / (done - self.first)
        return f"; up to {timedelta(seconds=round(left))} left"


@contextmanager
def bar(title: str = "") -> Iterator[Callable[[float, float | None, str], None]]:
    """Yields update(done, total, note). In a log, the bar becomes an occasional line."""
    title = title or _step_title.get()
    display = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=20),
        TextColumn("{task.fields[note]}", markup=False),
        TimeElapsedColumn(),
        console=console(),
        transient=True,
        disable=not (console().is_terminal and console().is_interactive),
        refresh_per_second=2,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    task = display.add_task(title, total=None, note="")
    last_line, pace = time.monotonic(), _Pace()

    def update(done: float, total: float | None, note: str) -> None:
        nonlocal last_line
        note += pace.time_left(done, total)
        display.update(task, completed=done, total=total, note=note)
        if display.disable and time.monotonic() - last_line >= _SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            say(f"  {title}: {note}", "dim")

    with display:
        yield update

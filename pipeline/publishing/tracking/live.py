"""Shows a training's curve in MLflow as it grows, from a thread that training never waits for."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pipeline import progress
from pipeline.publishing.tracking.links import (
    Origin,
    page_link,
    run_route,
    sqlite_file,
    tracking_uri,
)
from pipeline.store.result import Cell

KEYED = False  # Showing a curve changes no result.
_SECONDS_BETWEEN_UPDATES = 2
_SECONDS_BEFORE_RETRY = 30
_SECONDS_FOR_LAST_UPDATE = 2

Curve = list[dict[str, Any]]


@contextmanager
def live_curve(
    origin: Origin, cell: Cell, fingerprint: str, training: str
) -> Iterator[Callable[[Curve], None]]:
    """Yields a function to call with the curve so far. What it misses, publishing makes up for."""
    # Importing MLflow and creating its tables would otherwise count as the model's training time.
    with suppress(Exception):
        import pipeline.publishing.tracking.runs  # noqa: F401
        from pipeline.publishing.tracking.connection import connect

        if sqlite_file(tracking_uri(origin.settings)):
            connect(origin.settings)
    mirror = _Mirror(origin, cell, fingerprint, training)
    try:
        yield mirror.offer
    except BaseException as error:
        mirror.close("FAILED" if isinstance(error, Exception) else "KILLED")
        raise
    mirror.close("FINISHED")


class _Mirror:
    def __init__(self, origin: Origin, cell: Cell, fingerprint: str, training: str) -> None:
        self._origin, self._run = origin, (cell, fingerprint, training)
        self._curve: Curve = []
        self._status = "RUNNING"
        self._reachable = False
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._keep_trying, daemon=True)

    def offer(self, curve: Curve) -> None:
        # Not before the first epoch: a model that is fitted in one go has no curve to show.
        first, self._curve = not self._curve, curve
        if first:
            self._thread.start()

    def close(self, status: str) -> None:
        self._status = status
        self._closed.set()
        if self._reachable:
            self._thread.join(_SECONDS_FOR_LAST_UPDATE)

    def _keep_trying(self) -> None:
        while not self._closed.is_set():
            with suppress(Exception):  # Publishing meets the same fault, and reports it.
                self._follow()
            self._reachable = False
            self._closed.wait(_SECONDS_BEFORE_RETRY)

    def _follow(self) -> None:
        from pipeline.publishing.tracking.connection import connect
        from pipeline.publishing.tracking.experiment import Experiment
        from pipeline.publishing.tracking.runs import CurveLog, open_run
        from pipeline.publishing.tracking.tags import CONTENT

        experiment = Experiment(connect(self._origin.settings), self._origin)
        experiment_id = experiment.id
        self._reachable = True
        if self._closed.is_set():
            return
        run = open_run(experiment, *self._run)
        if CONTENT in run.data.tags:  # Training was forced, and its run is whole already.
            return
        if run.info.status != "RUNNING" and not self._closed.is_set():
            experiment.client.update_run(run.info.run_id, "RUNNING")
        if tags := experiment.task_tags("train"):
            experiment.tag(run, **tags)
            experiment.describe(run)
            route = run_route(experiment_id, run.info.run_id)
            progress.say(f"  MLflow: {page_link(self._origin.settings, route)}")
        curve = CurveLog(experiment, run)
        while not self._closed.is_set():
            curve.extend(self._curve)
            self._closed.wait(_SECONDS_BETWEEN_UPDATES)
        curve.extend(self._curve)
        experiment.client.set_terminated(run.info.run_id, self._status)

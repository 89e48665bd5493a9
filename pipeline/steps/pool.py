"""The workers of one walk: which are busy, with what, and how they share the machine."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property
from multiprocessing.connection import wait
from pathlib import Path

from pipeline import progress
from pipeline.errors import DamagedError, SeqbenchError
from pipeline.steps import hardware
from pipeline.steps.endings import Ending
from pipeline.steps.job import Job
from pipeline.steps.workers import Worker


class WorkerPool[Work]:
    def __init__(self, job: Job, stack: ExitStack) -> None:
        """The workers stop when the stack is closed."""
        self._job, self._scratch = job, stack.enter_context(ExitStack())
        self.running: dict[Worker, Work] = {}
        self._idle: list[Worker] = []
        stack.callback(self._stop)

    @property
    def has_workers(self) -> bool:
        return bool(self.running or self._idle)

    @cached_property
    def crew(self) -> hardware.Crew:
        try:
            return hardware.crew(self._job.settings)
        except SeqbenchError:  # Of the device. Each step that needs it will fail with that.
            return hardware.Crew(self._job.settings, 1, [])

    def worker_for(self, work: Work) -> Worker:
        worker = self._idle.pop() if self._idle else self._hire()
        self.running[worker] = work
        return worker

    def ended(self, timeout: float | None) -> Iterator[tuple[Work, Ending | DamagedError | int]]:
        """With the exit status in place of an ending, if the worker was killed."""
        workers = {worker.connection: worker for worker in self.running}
        ready = wait(list(workers), timeout) if workers else []
        for worker in (one for connection, one in workers.items() if connection in ready):
            if (ending := worker.ending()) is not None:
                self._idle.append(worker)
            yield self.running.pop(worker), worker.wait() if ending is None else ending

    @cached_property
    def _slots(self) -> Path:
        progress.say(f"Up to {self.crew.jobs} steps run side by side", "dim")
        return self._scratch.enter_context(self._job.store.scratch())

    def _hire(self) -> Worker:
        number = min(set(range(self.crew.jobs)) - {worker.number for worker in self.running})
        return Worker(number, self.crew.environment(self._slots, number))

    def _stop(self) -> None:
        workers = [*self._idle, *self.running]
        for worker in workers:
            worker.release()
        for worker in workers:
            worker.wait()

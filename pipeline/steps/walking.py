"""Runs all steps of a plan with no server, the heavy ones side by side.

This process tries every step itself, and stops short where one would train or rank. So a cached
run starts no worker, equal work is seen to be equal, and refusals come before any training.
"""

import time
from collections.abc import Generator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from pipeline import progress
from pipeline.config import show_date
from pipeline.definition.plan import Plan, Step
from pipeline.errors import DamagedError
from pipeline.steps import garbage
from pipeline.steps.endings import Ending, Walk
from pipeline.steps.job import HeavyWorkError, Job
from pipeline.steps.pool import WorkerPool
from pipeline.steps.runner import RECORD, execute, needs_whole_device, sizes_of

# A worker takes seconds to start, in which a tiny benchmark is done.
_EVENTS_WORTH_A_WORKER, _SECONDS_WORTH_A_WORKER = 30_000, 10


def walk(job: Job, steps: Plan) -> Walk:
    """A failure stops only the steps that need the failed one."""
    (done,) = walk_dates([job], steps)
    return done


def walk_dates(jobs: Sequence[Job], steps: Plan) -> Generator[Walk]:
    """Yields each job's walk in turn. Later ones may train meanwhile, but are recorded in order."""
    with garbage.rare_full_collections(), ExitStack() as stack:
        walker = _Walker([_Date(job, steps) for job in jobs], steps, stack)
        for number in range(len(jobs)):
            yield walker.finish(number)


@dataclass(eq=False)
class _Date:
    job: Job
    steps: Plan
    done: Walk = field(default_factory=Walk)
    discarded: set[str] = field(default_factory=set)
    has_begun: bool = False

    def __post_init__(self) -> None:
        self.start_over()

    def start_over(self) -> None:
        self.done, self.unsettled, self.untried = Walk(), set(self.steps), dict(self.steps)
        self.probe = replace(self.job, stops_at_heavy_work=True)

    def is_ready(self, step: Step) -> bool:
        return self.unsettled.isdisjoint(step.needs) and self.unsettled.isdisjoint(step.gathers)


@dataclass(eq=False)
class _Work:
    date: _Date
    step: Step
    done: Walk  # Another than the date's once that has started over.
    ref: str  # Of the output that is missing.
    was_killed: bool = False


class _Walker:
    def __init__(self, dates: list[_Date], steps: Plan, stack: ExitStack) -> None:
        self._dates, self._steps = dates, steps
        self._waiting: list[_Work] = []
        self._pool = WorkerPool[_Work](dates[0].job, stack)
        self._seconds_alone = 0.0

    def finish(self, number: int) -> Walk:
        date = self._dates[number]
        while date.unsettled:
            if self._try_next(number, number) or self._hear(timeout=0):
                continue
            if self._wants_more_work() and any(
                self._try_next(later, number) for later in self._dates_ahead(number)
            ):
                continue
            if date.unsettled and not self._start_next():
                self._hear()
        return date.done

    def _wants_more_work(self) -> bool:
        busy = len(self._waiting) + len(self._pool.running)
        return 0 < busy < self._pool.crew.jobs and self._is_worth_workers()

    def _dates_ahead(self, number: int) -> range:
        return range(number + 1, min(number + self._pool.crew.jobs + 1, len(self._dates)))

    def _try_next(self, number: int, current: int) -> bool:
        """Tries the first step that is ready, if there is one."""
        date = self._dates[number]
        ready = (
            step
            for step in date.untried.values()
            if date.is_ready(step) and (number == current or self._may_run_ahead(number, step))
        )
        if not (step := next(ready, None)):
            return False
        if date.job.is_among_dates and date.job.as_of and not date.has_begun:
            progress.say(
                f"As of {show_date(date.job.as_of)} ({number + 1} of {len(self._dates)})", "bold"
            )
        date.has_begun = True
        del date.untried[step.id]
        if step.can_run(date.done):
            is_heavy = step.wants_gpu and "split" in step.inputs
            self._execute(date, step, date.probe if is_heavy else date.job)
        else:
            date.unsettled.remove(step.id)
        return True

    def _may_run_ahead(self, number: int, step: Step) -> bool:
        is_shared = self._steps.shares_work_with_other_dates(step)
        is_blocked = is_shared and step.id in self._dates[number - 1].unsettled
        return step.action != RECORD and not is_blocked

    def _execute(self, date: _Date, step: Step, job: Job) -> None:
        try:
            execute(job, self._steps, step.id, date.done)
        except HeavyWorkError as missing:
            self._waiting.append(_Work(date, step, date.done, missing.ref))
            return
        except DamagedError as error:
            if self._starts_over(date, error):
                return
        except Exception:
            pass  # Its ending has the reason.
        date.unsettled.remove(step.id)

    def _starts_over(self, date: _Date, error: DamagedError) -> bool:
        """From the first step, which makes that output again; once for each output."""
        if error.ref in date.discarded:
            return False
        date.discarded.add(error.ref)
        date.start_over()
        self._waiting = [work for work in self._waiting if work.date is not date]
        return True

    def _start_next(self) -> bool:
        taken = {work.ref for work in self._pool.running.values()}
        order = {step_id: place for place, step_id in enumerate(self._steps)}
        free = sorted(
            (work for work in self._waiting if work.ref not in taken),
            key=lambda work: (self._dates.index(work.date), order[work.step.id]),
        )
        if not free or any(work.was_killed for work in self._pool.running.values()):
            return False
        work, stays_here = free[0], self._stays_here(free)
        if len(self._pool.running) >= (
            1 if stays_here or work.was_killed else self._pool.crew.jobs
        ):
            return False
        self._waiting.remove(work)
        if stays_here:
            started = time.monotonic()
            self._execute(work.date, work.step, work.date.job)
            self._seconds_alone += time.monotonic() - started
            self._retry_those_of(work.ref)
        else:
            self._pool.worker_for(work).start(work.date.job, self._steps, work.step.id, work.done)
        return True

    def _stays_here(self, free: list[_Work]) -> bool:
        work = free[0]
        if work.was_killed:
            return False
        is_large = needs_whole_device(work.date.job, work.step, work.done)
        if self._pool.crew.jobs == 1 or (is_large and len(self._pool.crew.gpus) < 2):
            return True
        # No other process can import a class that a script or a notebook defines.
        if "__main__:" in work.date.job.benchmark.model_dump_json():
            return True
        has_company = any(other.ref != work.ref for other in free)
        return not (self._pool.has_workers or (has_company and self._is_worth_workers()))

    def _is_worth_workers(self) -> bool:
        sizes = (sizes_of(work.date.job, work.step, work.done) for work in self._waiting)
        return (
            bool(self._dates[0].job.settings.jobs or self._pool.has_workers)
            or self._seconds_alone > _SECONDS_WORTH_A_WORKER
            or any(one["events"] >= _EVENTS_WORTH_A_WORKER for one in sizes)
        )

    def _hear(self, timeout: float | None = None) -> bool:
        """Whether a worker has ended its step."""
        ended = list(self._pool.ended(timeout))
        for work, ending in ended:
            if work.done is work.date.done:
                self._settle(work, ending)
            self._retry_those_of(work.ref)
        return bool(ended)

    def _settle(self, work: _Work, ending: Ending | DamagedError | int) -> None:
        was_killed = isinstance(ending, int)
        if isinstance(ending, int):
            why = f"its process ended with status {ending}, perhaps for lack of memory"
            ending = work.done.endings[work.step.id].model_copy(update={"reason": why})
        elif isinstance(ending, DamagedError):
            if self._starts_over(work.date, ending):
                return
            ending = Ending(read_at=datetime.now(UTC), reason=str(ending))
        if not work.was_killed and (was_killed or "MemoryError" in (ending.reason or "")):
            progress.say(f"  {work.step.title}: {ending.reason}; it runs again, alone", "yellow")
            self._waiting.append(replace(work, was_killed=True))
            return
        if was_killed:
            progress.say(f"failed   {work.step.title}: {ending.reason}", "red")
        work.done.endings[work.step.id] = ending
        work.date.unsettled.remove(work.step.id)

    def _retry_those_of(self, ref: str) -> None:
        """Steps that lacked the same output may now be cached."""
        for work in [one for one in self._waiting if one.ref == ref and not one.was_killed]:
            self._waiting.remove(work)
            work.date.untried[work.step.id] = work.step

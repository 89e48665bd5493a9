"""The rules of a step as a task: its date, its retries, and its place in the graph."""

from datetime import datetime

from croniter import croniter

from pipeline.config import past_moment
from pipeline.definition.benchmark import Benchmark
from pipeline.definition.plan import Plan, Step
from pipeline.definition.scheduling import latest_date
from pipeline.errors import DamagedError, SeqbenchError, UnavailableError
from pipeline.steps.endings import Walk
from pipeline.steps.runner import RECORD

# With a delay that doubles from 30 seconds up to an hour, these outlast most of a night.
OUTAGE_RETRIES = 12
RERUN_PREFIX = "new_data__"
_DATES_AHEAD = 50  # They travel in a URL.


def run_date(benchmark: Benchmark, asked: str | None, logical: datetime | None) -> datetime | None:
    """Without a schedule, the logical date is only the moment at which someone pressed Trigger."""
    if asked:
        return past_moment(asked)
    return past_moment(logical) if logical and benchmark.schedule else None


def woken_date(benchmark: Benchmark, woken_at: datetime) -> datetime | None:
    """An event is only a wake-up call: it says nothing of which data is new."""
    return latest_date(benchmark.schedule, woken_at) if benchmark.schedule else None


def next_dates(schedule: str, date: datetime, backwards: bool = False) -> list[datetime]:
    """Several, as a backfill leaves out the dates that have run before."""
    ticks = croniter(schedule, date)
    step = ticks.get_prev if backwards else ticks.get_next
    return [step(datetime) for _ in range(_DATES_AHEAD)]


def is_one_of_many(run_type: str, run_id: str) -> bool:
    """Whether it is of a backfill, or of the reruns after new data, which share one message."""
    return run_type == "backfill" or run_id.startswith(RERUN_PREFIX)


def most_retries(benchmark: Benchmark, step: Step) -> int:
    """Airflow also spends these on a task that was killed, which for a training is costly."""
    return benchmark.retries + (OUTAGE_RETRIES if benchmark.retries and not step.wants_gpu else 0)


def deserves_retry(benchmark: Benchmark, error: BaseException, retries_made: int) -> bool:
    if isinstance(error, SeqbenchError):
        return False
    return isinstance(error, UnavailableError) or retries_made < benchmark.retries


def looks_at(steps: Plan, step: Step) -> list[str]:
    """The steps whose endings the task has to fetch."""
    if step.action == RECORD:
        return list(dict.fromkeys(one for last in step.gathers for one in steps.lineage(last)))
    return [*steps.lineage(step.id)[:-1], *step.gathers]


def what_to_clear(steps: Plan, step: Step, done: Walk, error: BaseException) -> str:
    """For a fault that clearing this task alone cannot mend."""
    if isinstance(error, DamagedError):
        makers = [one for one, ref in done.refs.items() if ref == error.ref]
        task = f"the task {makers[0]}" if makers else "the run's first task"
        return f"\nClear {task} with all that is downstream of it."
    if step.action in ("prepare", "split"):
        return (
            f"\nThis task reads the files as {steps.lineage(step.id)[0]} copied them, at "
            f"{done.endings[step.id].read_at:%Y-%m-%d %H:%M} UTC. If you have changed them since, "
            "clear that task with all that is downstream of it."
        )
    return ""


def unwatched(steps: Plan) -> list[str]:
    """The steps whose failure fails no later one. Airflow judges a run by its last tasks alone."""
    needed = {source for step in steps.values() if not step.gathers for source in step.needs}
    return [step_id for step_id in steps if step_id not in needed]


def model_groups(steps: Plan) -> dict[str, tuple[str, ...]]:
    """The dataset, protocol and model under which the graph folds each step of a model."""
    late: set[str] = set()  # After a gathering step: in a group, these would close a cycle.
    for step in steps.values():
        if step.gathers or late.intersection(step.needs):
            late.add(step.id)
    return {
        step.id: step.place[:3]
        for step in steps.values()
        if len(step.place) >= 3 and step.id not in late
    }

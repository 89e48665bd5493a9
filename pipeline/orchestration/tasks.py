"""The rules of a step as a task: its date, its retries, and its place in the graph."""

from datetime import datetime

from pipeline.config import parse_moment
from pipeline.definition.benchmark import Benchmark
from pipeline.definition.plan import Plan, Step
from pipeline.errors import SeqbenchError, UnavailableError

# With a delay that doubles from 30 seconds up to an hour, these outlast most of a night.
OUTAGE_RETRIES = 12


def run_date(benchmark: Benchmark, asked: str | None, logical: datetime | None) -> datetime | None:
    """Without a schedule, the logical date is only the moment at which someone pressed Trigger."""
    if asked:
        return parse_moment(asked)
    return parse_moment(logical) if logical and benchmark.schedule else None


def most_retries(benchmark: Benchmark, step: Step) -> int:
    """Airflow also spends these on a task that was killed, which for a training is costly."""
    return benchmark.retries + (OUTAGE_RETRIES if benchmark.retries and not step.wants_gpu else 0)


def deserves_retry(benchmark: Benchmark, error: BaseException, retries_made: int) -> bool:
    if isinstance(error, SeqbenchError):
        return False
    return isinstance(error, UnavailableError) or retries_made < benchmark.retries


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

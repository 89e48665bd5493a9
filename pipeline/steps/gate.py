"""Fails a run in which a model fell from its previous result by more than the margin and noise."""

from collections.abc import Sequence
from statistics import fmean

from pydantic import BaseModel

from pipeline import progress
from pipeline.definition.benchmark import Benchmark, Gate
from pipeline.errors import SeqbenchError
from pipeline.evaluation.leaderboard import short_date
from pipeline.evaluation.measures import samples, yardstick
from pipeline.evaluation.statistics import LEVEL, holm
from pipeline.ledger.history import History
from pipeline.steps.job import Job
from pipeline.store.outputs import Output
from pipeline.store.result import Result, grouped


class Change(BaseModel):
    description: str
    past_margin: bool
    p_value: float  # One-sided: of so large a fall if nothing had changed.


def gate(job: Job, results: list[Output], after: list[Output]) -> Output:
    """`after` only makes it wait until everything is published."""
    settings, history = job.benchmark.gate, History(job.store, job.benchmark.name)
    assert settings
    changes = []
    for seeds in grouped((Result(one) for one in results), lambda r: r.cell.entrant):
        entries = history.before(seeds)
        if previous := history.results(entries):
            changes.append(_change(job.benchmark, settings, previous, seeds))
        elif entries:
            name = " / ".join(seeds[0].cell.entrant)
            progress.say(f"  {name} is not checked: its previous result was freed", "yellow")
    falls = [
        change.description
        for change, p_value in zip(changes, holm([one.p_value for one in changes]), strict=True)
        if change.past_margin and p_value < LEVEL
    ]
    if falls:
        raise SeqbenchError(
            f"worse by more than {settings.margin * 100:g}% and more than noise: {'; '.join(falls)}"
        )
    return job.store.make("gate", {"passed": [one.description for one in changes]}, lambda _: None)


def _change(
    benchmark: Benchmark, settings: Gate, previous: Sequence[Result], seeds: Sequence[Result]
) -> Change:
    cell, then = seeds[0].cell, previous[0].cell.as_of
    reported = [one.metrics["test"] for one in (*previous, *seeds)]
    by = yardstick(benchmark, cell.protocol, reported, settings.metric)
    old, new = (fmean(one.metrics["test"][by.metric] for one in side) for side in (previous, seeds))
    fall = by.sign * (old - new)
    old_sample, new_sample = (samples(side).get(by.metric) for side in (previous, seeds))
    # A metric of all lists together, such as coverage, has no users to judge noise by.
    two_sided = new_sample.minus(old_sample).p_value if old_sample and new_sample else 0.0
    return Change(
        description=f"{' / '.join(cell.entrant)}: {by.metric} went from {old:.4f} "
        f"({short_date(then) if then else 'the previous run'}) to {new:.4f}",
        past_margin=fall > settings.margin * abs(old),
        p_value=two_sided / 2 if fall > 0 else 1 - two_sided / 2,
    )

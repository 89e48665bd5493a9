"""Made-up facts of a rolling benchmark, which need no run."""

from datetime import UTC, datetime, timedelta
from itertools import count

import numpy as np

from pipeline.config import nanoseconds
from pipeline.ledger.facts import Comparison, Gap, Guard, Promotion, Record, Round, Tally, Window
from pipeline.ledger.state import derive

GROUPS = 64
_FIRST, _RAN = datetime(2024, 1, 1, tzinfo=UTC), datetime(2026, 1, 1, tzinfo=UTC)
_ticks = count()


def day(number):
    return _FIRST + timedelta(days=number)


def now():
    return _RAN + timedelta(seconds=next(_ticks))


def values(mean, seed):
    """One for each group of users."""
    return mean + np.random.default_rng(seed).normal(0, 0.1, GROUPS)


def run(number, models, designs=None, asked=True, dated=True, **fields):
    """On that day, with weekly windows. `models` holds each one's values, on both parts."""
    records = []
    for model, own in models.items():
        design = (designs or {}).get(model, "first")
        identity = f"{model} {number} {design}"
        tally = Tally(metric="m", queries=[1] * GROUPS, sums=list(own))
        parts = ("validation", "test")
        records.append(
            Record(
                **dict.fromkeys(["ref", "identity", "variant", "answers"], identity),
                model=model,
                seed=0,
                design=design,
                figures={part: {"m": own.mean()} for part in parts},
                tallies=dict.fromkeys(parts, tally),
            )
        )
    at = now()
    return Round(
        **dict.fromkeys(["dataset", "protocol", "folder"], "x"),
        as_of=day(number) if dated else None,
        metric="m",
        sign=1,
        fingerprint=str(number),
        window=Window(begin=nanoseconds(day(number - 7)), end=nanoseconds(day(number))),
        at=at,
        recorded=at,
        whole=True,
        models=list(models),
        records=records,
        guard=Guard(metric="m", margin=0.05, asked=asked),
    ).model_copy(update=fields)


def promotion(one, model, rollback=False):
    return Promotion(at=now(), version=one.versions[model], rollback=rollback)


def settled(facts, gap=lambda question: (0, 1)):
    """The standing once all is compared. `gap` gives a question's fall and p-value."""
    facts = list(facts)
    while (standing := derive(facts).standings["x", "x"]).questions:
        for one in standing.questions:
            fall, p_value = gap(one)
            weights = Gap(queries=9, figure=1 - fall, other=1, fall=fall, p_value=p_value)
            sides = {"subject": one.subject.id, "accepted": one.accepted.id}
            facts.append(Comparison(at=now(), wanted="m", weights=weights, **sides))
    return standing


def holders(standing):
    return [one.version.model for one in standing.holders.values()]


def states(standing):
    return [standing.verdict(date).state for date in standing.editions]

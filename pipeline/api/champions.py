"""The Python calls behind `seqbench status` and `seqbench promote`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from pipeline.config import Moment, parse_moment
from pipeline.definition.benchmark import load_benchmark
from pipeline.errors import SeqbenchError, unknown_name
from pipeline.ledger.current import Edition
from pipeline.ledger.facts import Place, Promotion
from pipeline.ledger.state import Standing, Verdict
from pipeline.publishing.bulletin import (
    Holder,
    RecentFigure,
    holder,
    recent_figures,
)
from pipeline.publishing.trend import DateFigures, date_figures
from pipeline.steps.alerts import tell_of_champions
from pipeline.steps.announce import is_announced, sync
from pipeline.steps.job import Job
from pipeline.steps.stored import results_of
from pipeline.store.names import occasion


@dataclass(frozen=True)
class SplitStatus:
    verdicts: dict[datetime | None, Verdict]  # By date, oldest first; None is the run without one.
    figures: dict[datetime | None, DateFigures]
    champion: Holder | None
    is_announced: bool  # Whether MLflow's alias has followed.
    recent: list[RecentFigure]  # Up to the latest date with results, under a rolling protocol.


def status(benchmark: str | Path) -> dict[Place, SplitStatus]:
    """For each dataset and protocol that has run. It reads the ledger alone."""
    return _status(Job(load_benchmark(benchmark)))


def promote(
    benchmark: str | Path,
    model: str,
    *,
    as_of: Moment | None = None,
    datasets: Sequence[str] | None = None,
    protocols: Sequence[str] | None = None,
) -> dict[Place, SplitStatus]:
    """Gives the alias to the model's current result of a date, by default the latest."""
    from pipeline.steps.judge import settle

    job, date = Job(load_benchmark(benchmark).narrowed(datasets, protocols)), parse_moment(as_of)
    standings = job.ledger.state().standings
    places = [(dataset.label, protocol.label) for dataset, protocol in job.benchmark.splits]
    promotions, problems = [], []
    for standing in filter(None, map(standings.get, places)):
        edition = standing.editions.get(date) if date else _latest(standing, job)
        if edition and model in edition.sources:
            promotions.append(_promotion(job, standing, edition, model))
        else:
            problems.append(
                f"{' / '.join(standing.place)}: {_lack(standing, edition, model, date)}"
            )
    if not promotions:
        raise SeqbenchError("\n".join(problems) or f"{job.benchmark.name} has not run yet")
    job.ledger.append(promotions)
    settle(job)
    sync(replace(job, as_of=promotions[0].version.as_of))
    tell_of_champions(job)
    promoted = {one.version.place for one in promotions}
    return {place: one for place, one in _status(job).items() if place in promoted}


def _status(job: Job) -> dict[Place, SplitStatus]:
    found, announced = {}, is_announced(job)
    for place, standing in job.ledger.state().standings.items():
        editions = standing.editions
        latest = _latest_own(standing) or next(reversed(editions.values()))
        found[place] = SplitStatus(
            {date: standing.verdict(date) for date in editions},
            {date: date_figures(edition, latest) for date, edition in editions.items()},
            holder(job.benchmark.name, standing),
            announced,
            recent_figures(standing, latest),
        )
    return found


def _latest_own(standing: Standing) -> Edition | None:
    return next(filter(standing.is_own_data, reversed(standing.editions.values())), None)


def _latest(standing: Standing, job: Job) -> Edition | None:
    """If this file's last run was on other data, that run is the one meant."""
    folder = str(job.benchmark.folder.resolve())
    own = [one for one in standing.rounds if one.records and one.is_from(folder)]
    if own and own[-1].other_data and standing.editions[own[-1].as_of].basis is own[-1]:
        return standing.editions[own[-1].as_of]
    return _latest_own(standing)


def _promotion(job: Job, standing: Standing, edition: Edition, model: str) -> Promotion:
    title = f"{model} of {occasion(edition.as_of)} on {' / '.join(standing.place)}"
    if not (version := edition.version(model)):
        why = edition.failures.get(model, "it is another tool's lists")
        raise SeqbenchError(f"{title} has no model to promote: {why}")
    if not results_of(job, version.records):
        raise SeqbenchError(f"{title} is no longer in the store; run that date again")
    is_own = standing.is_own_data(edition)
    return Promotion(
        at=datetime.now(UTC),
        version=version,
        rollback=is_own and edition is not _latest_own(standing),
        adopts=None if is_own else edition.sources[model].id,
    )


def _lack(standing: Standing, edition: Edition | None, model: str, date: datetime | None) -> str:
    dates = [occasion(d) for d, one in standing.editions.items() if one.version(model)][-5:]
    if dates:
        asked = occasion(date or (edition.as_of if edition else None))
        return f"{asked} has no current result of {model}; these have: {', '.join(dates)}"
    models = {label for one in standing.editions.values() for label in one.sources}
    return unknown_name("model", model, models)

"""Runs a benchmark as of each past date of its schedule, with no server."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path

import polars as pl

from pipeline.api import out_folder
from pipeline.api.results import RunResults
from pipeline.config import Moment, parse_moment, show_date
from pipeline.definition.benchmark import Benchmark, load_benchmark, narrows_nothing
from pipeline.definition.plan import plan
from pipeline.definition.scheduling import Scheduling, dates_between
from pipeline.errors import SeqbenchError
from pipeline.publishing.alerts.wording import News
from pipeline.settings import read_settings
from pipeline.steps.alerts import alerting
from pipeline.steps.job import Job
from pipeline.steps.shortcuts import check_once
from pipeline.steps.walking import walk_dates

NO_DATA = "no date had enough data"


@dataclass(frozen=True)
class Backfill:
    benchmark: Benchmark
    runs: dict[datetime, RunResults]

    @property
    def skipped(self) -> dict[str, str]:
        """The reason for each step that found too little data before its date."""
        return self._reasons(starved=True)

    @property
    def failures(self) -> dict[str, str]:
        return self._reasons(starved=False)

    @cached_property
    def table(self) -> pl.DataFrame:
        """The rows of each date's results.csv, after a column `as_of`."""
        return pl.concat(
            run.table.select(pl.lit(show_date(date)).alias("as_of"), pl.all())
            for date, run in self.runs.items()
        )

    def _reasons(self, starved: bool) -> dict[str, str]:
        return {
            f"{show_date(date)}: {run.steps[step].title}": why
            for date, run in self.runs.items()
            for step, why in run.walk.failures.items()
            if (step in run.walk.starved) == starved
        }


def folder_name(date: datetime) -> str:
    return show_date(date).replace(":", "")


def backfill(
    benchmark: str | Path,
    first: Moment,
    last: Moment,
    *,
    every: str | None = None,
    datasets: Sequence[str] | None = None,
    protocols: Sequence[str] | None = None,
    models: Sequence[str] | None = None,
    seeds: int | Sequence[int] | None = None,
    force: bool = False,
    jobs: int | None = None,
    out: str | Path | None = None,
) -> Backfill:
    """`every` replaces the file's schedule; with neither, the dates are monthly."""
    with alerting(benchmark) as alerts:
        chosen = load_benchmark(benchmark).narrowed(datasets, protocols, models, seeds)
        cron = Scheduling.parse(
            {"schedule": every or chosen.schedule or "monthly"}, "--every"
        ).schedule
        assert cron
        dates = dates_between(cron, parse_moment(first), parse_moment(last))
        if not dates:
            period = f"from {first} to {last}"
            raise SeqbenchError(f"the schedule '{cron}' (UTC) has no past date {period}")
        steps = plan(chosen)
        settings = read_settings(jobs)
        if out:
            out_folder.require_writable(out, map(folder_name, dates))
        check_once(chosen, settings)
        done, whole = Backfill(chosen, {}), narrows_nothing(datasets, protocols, models, seeds)
        undated = Job(chosen, None, force, settings, whole=whole, is_among_dates=True)
        dated = [replace(undated, as_of=date, moves_alias=date == dates[-1]) for date in dates]
        with closing(walk_dates(dated, steps)) as walks:
            for date, job, walk in zip(dates, dated, walks, strict=True):
                run = done.runs[date] = RunResults(job, steps, walk)
                alerts.hear(job, steps, walk)
                if out:
                    run.write(Path(out, folder_name(date)))
        if not any(run.results for run in done.runs.values()) and not done.failures:
            alerts.add(News(kind="run", subject="backfill", cause=NO_DATA))
        if out:
            with out_folder.replacing(Path(out), stale=()) as draft:
                done.table.write_csv(draft / "results.csv")
    return done

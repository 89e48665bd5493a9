"""What a run gives back: its figures, its lists and its failures."""

import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import polars as pl

from pipeline import progress
from pipeline.api import out_folder
from pipeline.definition.plan import Plan
from pipeline.evaluation.leaderboard import Board
from pipeline.publishing.bulletin import Bulletin
from pipeline.publishing.exports import group_table
from pipeline.publishing.report import FILE
from pipeline.publishing.tables import COLUMNS
from pipeline.publishing.trials import trial_table
from pipeline.steps.endings import Walk
from pipeline.steps.job import Job
from pipeline.store.outputs import Output
from pipeline.store.result import Result

_LABELS = ("dataset", "protocol", "model", "seed")
_LIST_COLUMNS = pl.Schema(
    {name: COLUMNS[name] for name in _LABELS}
    | {"user": pl.String(), "query": pl.Int64(), "rank": pl.Int64(), "item": pl.String()}
)


@dataclass(frozen=True)
class RunResults:
    job: Job
    steps: Plan
    walk: Walk

    @property
    def failures(self) -> dict[str, str]:
        """The reason for each step that failed. Empty if the run succeeded."""
        return self.walk.failures_by_title(self.steps)

    def outputs(self, action: str) -> list[Output]:
        refs = self.walk.refs
        return [self.job.store.get(refs[step]) for step in self.steps.ids(action) if step in refs]

    @cached_property
    def results(self) -> list[Result]:
        return [Result(output) for output in self.outputs("score")]

    @cached_property
    def table(self) -> pl.DataFrame:
        """The rows of results.csv."""
        if self._summary:
            return pl.read_csv(self._summary.path("results.csv").read_bytes(), schema=COLUMNS)
        return COLUMNS.to_frame()

    @property
    def leaderboards(self) -> list[Board]:
        """One for each dataset and protocol."""
        summaries = self.outputs("summarise")
        return [Board(**board) for summary in summaries for board in summary.info["boards"]]

    @property
    def groups(self) -> pl.DataFrame:
        """The rows of groups.csv."""
        return group_table(self.leaderboards)

    @property
    def trials(self) -> pl.DataFrame:
        """The rows of trials.csv."""
        return trial_table(*self.results)

    @property
    def verdicts(self) -> list[Bulletin]:
        """For each dataset and protocol: the verdict on this date, and the champion."""
        summaries = self.outputs("summarise")
        return [Bulletin(**one) for summary in summaries for one in summary.info["bulletins"]]

    @property
    def report(self) -> Path | None:
        """report.html, in the store."""
        return self._summary.path(FILE) if self._summary else None

    @property
    def _summary(self) -> Output | None:
        """None if the run has no result."""
        return next((summary for summary in self.outputs("summarise") if summary.files), None)

    def lists(self) -> pl.LazyFrame:
        """The rows of lists.parquet."""
        if not self.results:
            return _LIST_COLUMNS.to_frame(eager=False)
        return pl.concat(
            pl.scan_parquet(result.path("scored", "lists.parquet"), glob=False).select(
                *(
                    pl.lit(getattr(result.cell, name), COLUMNS[name]).alias(name)
                    for name in _LABELS
                ),
                pl.all(),
            )
            for result in self.results
        )

    def write(self, folder: Path) -> None:
        if not self._summary and out_folder.run_files(folder):
            progress.say(f"Nothing was written to {folder}: its files are an earlier run's.", "red")
        if summary := self._summary:
            with out_folder.replacing(folder) as draft:
                for name in summary.files:
                    shutil.copyfile(summary.path(name), draft / name)
                self.lists().sink_parquet(draft / "lists.parquet")

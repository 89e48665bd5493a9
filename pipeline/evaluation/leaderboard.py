"""Ranks the results that share a fingerprint, and marks those that the best does not beat."""

from collections.abc import Sequence
from statistics import fmean, stdev

from pydantic import BaseModel

from pipeline.definition.benchmark import Benchmark
from pipeline.evaluation.measures import samples, yardstick
from pipeline.evaluation.statistics import LEVEL, Sample, against_first
from pipeline.store.result import COSTS, Result, grouped


class Figure(BaseModel):
    mean: float
    spread: float | None  # The standard deviation over seeds, if there are several.
    margin: float | None  # Half the 95% interval, if the metric has a value for each query.


class Row(BaseModel):
    model: str
    seeds: list[int]
    figures: dict[str, Figure]  # On the test part, costs included.
    notes: list[str] = []
    published: dict[str, float] = {}
    p_value: float | None = None  # Against the best, after Holm's correction.

    @property
    def tied(self) -> bool:
        return self.p_value is not None and self.p_value >= LEVEL


class Board(BaseModel):
    dataset: str
    protocol: str
    as_of: str | None
    fingerprint: str
    metric: str  # What the rows are sorted by, best first.
    select_by: str
    users: int
    sources: list[str]  # Of the published figures.
    rows: list[Row]

    @property
    def title(self) -> str:
        date = f", as of {short_date(self.as_of)}" if self.as_of else ""
        return f"{self.dataset} / {self.protocol}{date}"

    @property
    def metrics(self) -> list[str]:
        """The deciding one first; no costs."""
        names = [self.metric, *(name for row in self.rows for name in row.figures)]
        return [name for name in dict.fromkeys(names) if name not in COSTS]


def short_date(as_of: str) -> str:
    return as_of.removesuffix("T00:00:00+00:00")


def comparable(results: Sequence[Result]) -> list[list[Result]]:
    """The groups within which results may be ranked."""
    return grouped(results, lambda one: (one.cell.dataset, one.cell.protocol, one.fingerprint))


def leaderboard(benchmark: Benchmark, results: Sequence[Result]) -> Board:
    """Of one group from `comparable`."""
    cell = results[0].cell
    by = yardstick(benchmark, cell.protocol, [one.metrics["test"] for one in results])
    # A paper's figures are for its whole dataset, not for a snapshot.
    papers = [
        paper
        for paper in benchmark.published
        if (paper.dataset, paper.protocol, None) == (cell.dataset, cell.protocol, cell.as_of)
    ]
    rows, deciding, users = [], {}, 0
    for seeds in grouped(results, lambda one: one.cell.model):
        measured = samples(seeds)
        rows.append(row := _row(seeds, measured))
        for paper in papers:
            row.published |= paper.figures.get(row.model, {})
        if by.metric in measured:
            deciding[row.model] = measured[by.metric]
        users = max([users, *(len(sample.users) for sample in measured.values())])
    rows.sort(key=lambda row: -by.sign * row.figures[by.metric].mean)
    if len(deciding) == len(rows):
        p_values = against_first([deciding[row.model] for row in rows])
        for row, p_value in zip(rows[1:], p_values, strict=True):
            row.p_value = p_value
    return Board(
        dataset=cell.dataset,
        protocol=cell.protocol,
        as_of=cell.as_of,
        fingerprint=results[0].fingerprint,
        metric=by.metric,
        select_by=by.wanted,
        users=users,
        sources=[p.source for p in papers if any(row.model in p.figures for row in rows)],
        rows=rows,
    )


def _row(seeds: Sequence[Result], measured: dict[str, Sample]) -> Row:
    figures = {}
    for name in seeds[0].metrics["test"]:
        values = [one.metrics["test"][name] for one in seeds if name in one.metrics["test"]]
        if len(values) == len(seeds):
            figures[name] = Figure(
                mean=fmean(values),
                spread=stdev(values) if len(values) > 1 else None,
                margin=measured[name].margin if name in measured else None,
            )
    return Row(
        model=seeds[0].cell.model,
        seeds=[one.cell.seed for one in seeds],
        figures=figures,
        notes=seeds[0].notes,
    )

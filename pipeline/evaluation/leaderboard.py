"""Ranks the results that share a fingerprint, and marks those that the best does not beat."""

from collections.abc import Mapping, Sequence
from statistics import fmean, stdev

from pydantic import BaseModel

from pipeline.data.candidates import marked, negatives_in_words
from pipeline.evaluation.groups import GroupFigure, group_figures
from pipeline.evaluation.measures import samples
from pipeline.evaluation.statistics import LEVEL, Sample, against_first
from pipeline.store.names import short_date
from pipeline.store.result import COSTS, FOR_LISTS, Result, grouped

LEAST_SEEDS = 3


class Figure(BaseModel):
    mean: float
    spread: float | None  # The standard deviation over seeds, if there are several.
    margin: float | None  # Half the 95% interval, if the metric has a value for each query.

    def __str__(self) -> str:
        return f"{self.mean:.4f}" + (f" ±{self.margin:.4f}" if self.margin else "")


class Row(BaseModel):
    model: str
    seeds: list[int]
    figures: dict[str, Figure]  # On the test part, costs included.
    groups: list[GroupFigure] = []
    notes: list[str] = []
    published: dict[str, float] = {}
    p_value: float | None = None  # Against the best, after Holm's correction.
    is_one_draw: bool = False  # Training has luck in it, and too few seeds measure that.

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
    rows: list[Row]  # Those that lack `metric` come last.
    failed: list[str] = []
    negatives: str | None = None  # If the figures are sampled: such as "100 uniform negatives".

    def named(self, metric: str) -> str:
        """As this board has it."""
        return marked(metric, self.negatives is not None)

    @property
    def ranked(self) -> list[Row]:
        return [row for row in self.rows if self.metric in row.figures]

    @property
    def apart(self) -> list[Row]:
        return self.rows[len(self.ranked) :]

    @property
    def title(self) -> str:
        date = f", as of {short_date(self.as_of)}" if self.as_of else ""
        return f"{self.dataset} / {self.protocol}{date}" + " (sampled)" * bool(self.negatives)

    @property
    def metrics(self) -> list[str]:
        """The deciding one first; no costs."""
        names = [self.metric, *(name for row in self.rows for name in row.figures)]
        return [name for name in dict.fromkeys(names) if name not in COSTS]


def leaderboard(
    results: Sequence[Result],
    select_by: str,
    sign: int,
    papers: Mapping[str, Mapping[str, dict[str, float]]],
) -> Board:
    """Of one split. `papers` holds published figures by source, model and metric."""
    cell = results[0].cell
    assert len({one.fingerprint for one in results}) == 1
    has_it = any(select_by in one.metrics["test"] for one in results)
    negatives = negatives_in_words(results[0].sources["split"].info)
    for_lists = marked(FOR_LISTS, negatives is not None)
    metric = select_by if has_it else for_lists
    rows, deciding, users = [], {}, 0
    for seeds in grouped(results, lambda one: one.cell.model):
        measured = samples(seeds)
        rows.append(row := _row(seeds, measured))
        for figures in papers.values():
            row.published |= figures.get(row.model, {})
        if metric in measured:
            deciding[row.model] = measured[metric]
        users = max([users, *(len(sample.users) for sample in measured.values())])

    def place(row: Row) -> tuple[bool, float]:
        if select_by in row.figures:
            return False, -sign * row.figures[select_by].mean
        return True, -row.figures[for_lists].mean

    rows.sort(key=place)
    tested = [row for row in rows if row.model in deciding]
    p_values = against_first([deciding[row.model] for row in tested])
    for row, p_value in zip(tested[1:], p_values, strict=True):
        row.p_value = p_value
    return Board(
        dataset=cell.dataset,
        protocol=cell.protocol,
        as_of=cell.as_of,
        fingerprint=results[0].fingerprint,
        metric=metric,
        select_by=select_by,
        users=users,
        sources=[name for name, paper in papers.items() if any(row.model in paper for row in rows)],
        rows=rows,
        negatives=negatives,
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
    trained = seeds[0].sources.get("trained")
    return Row(
        model=seeds[0].cell.model,
        seeds=[one.cell.seed for one in seeds],
        figures=figures,
        groups=group_figures(seeds),
        notes=seeds[0].notes,
        is_one_draw=len(seeds) < LEAST_SEEDS and (not trained or bool(trained.info["epochs"])),
    )

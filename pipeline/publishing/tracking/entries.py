"""A run for each entry: its row on the leaderboard, and its line over the dates."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from mlflow.entities import Metric, Run

from pipeline.evaluation.leaderboard import Board
from pipeline.ledger.current import Edition
from pipeline.ledger.state import Standing
from pipeline.publishing.descriptions import as_text, grid, linked
from pipeline.publishing.tracking.experiment import Experiment
from pipeline.publishing.tracking.links import run_route, split_name
from pipeline.publishing.tracking.tags import CONTENT, LINE, RESULT, SPLIT, figure_tag
from pipeline.publishing.tracking.view import View, latest_edition
from pipeline.publishing.trend import dates_up_to
from pipeline.store import keys
from pipeline.store.names import heading, occasion

Point = tuple[str, float, int]  # A metric's name, its value, and its date in Unix seconds.


@dataclass(frozen=True)
class Series:
    """An entry's results under one set of rules, oldest first."""

    standing: Standing
    model: str
    editions: list[Edition]

    @property
    def last(self) -> Edition:
        return self.editions[-1]

    @property
    def id(self) -> str:
        return keys.digest([self.standing.place, self.model, self.last.as_of is None])

    def points(self) -> set[Point]:
        found = set()
        for edition in self.editions:
            if seeds := edition.seeds.get(self.model):
                version = edition.last.version(seeds)
                seconds = max(int(edition.as_of.timestamp()), 0) if edition.as_of else 0
                found |= {
                    (f"{part}/{name}", mean, seconds)
                    for part, names in seeds[0].figures.items()
                    for name in names
                    if (mean := version.mean(part, name)) is not None
                }
        return found


def publish_entries(
    experiment: Experiment, view: View, shown: Sequence[Run], results: Mapping[str, Run]
) -> None:
    """`shown` are the entries' active runs so far, and `results` the seeds', by identity."""
    by_line, kept = {run.data.tags.get(LINE): run for run in shown}, set()
    for series in (one for standing in view.state.standings.values() for one in _series(standing)):
        run = _run_with_points(experiment, series, by_line.get(series.id))
        kept.add(run.info.run_id)
        board = view.boards.get(series.standing.place)
        is_latest = series.last is latest_edition(series.standing)
        experiment.tag(run, **_tags(series, board if is_latest else None))
        experiment.describe(run, *_description(experiment, series, results))
    for run in shown:
        # On a shared server, another store's are left alone.
        is_ours = experiment.is_private or run.data.tags.get(RESULT) in view.state.known
        if is_ours and run.info.run_id not in kept:
            experiment.client.delete_run(run.info.run_id)


def _series(standing: Standing) -> Iterator[Series]:
    with_results = [one for one in standing.editions.values() if one.records]
    lines = [[one] for one in with_results if not one.as_of]
    if dated := [one for one in with_results if one.as_of]:
        rules = (dated[-1].basis or dated[-1].last).rules
        earlier = dates_up_to(standing, dated[-1])
        lines.append([one for one in earlier if (one.basis or one.last).rules == rules])
    for line in lines:
        yield from (
            Series(standing, model, line) for model, seeds in line[-1].seeds.items() if seeds
        )


def _run_with_points(experiment: Experiment, series: Series, run: Run | None) -> Run:
    """MLflow cannot take a point back, so a line with one that no longer holds gets a new run."""
    points = series.points()
    key = content = keys.digest([series.id, sorted(points)])
    if run and run.data.tags.get(CONTENT) == content:
        return run
    while not run or not (logged := _logged(experiment, run)) <= points:
        run = experiment.open(key, series.model, {"kind": "entry", LINE: series.id})
        key = keys.digest([key, run.info.run_id])
        if not _logged(experiment, run) <= points:
            experiment.client.delete_run(run.info.run_id)
    new = [
        Metric(name, value, at * 1000 or run.info.start_time, at)
        for name, value, at in points - logged
    ]
    experiment.client.log_batch(run.info.run_id, new, synchronous=True)
    experiment.finish(run, content)
    return run


def _logged(experiment: Experiment, run: Run) -> set[Point]:
    return {
        (name, point.value, point.step)
        for name in run.data.metrics
        for point in experiment.client.get_metric_history(run.info.run_id, name)
    }


def _tags(series: Series, board: Board | None) -> dict[str, str]:
    (dataset, protocol), seeds = series.standing.place, series.last.seeds[series.model]
    tags = {"dataset": dataset, "protocol": protocol, "model": series.model}
    tags |= {SPLIT: split_name(series.standing.place), RESULT: seeds[0].identity}
    tags |= {"date": occasion(series.last.as_of) if series.last.as_of else "none"}
    tags |= {"seeds": str(len(seeds)), "rank": "none", "standing": ""}
    champion = series.standing.champion
    for rank, row in enumerate(board.rows if board else [], 1):
        if board and row.model == series.model:
            marks = ["failed the gate"] * series.standing.has_failed(series.last, row.model)
            if champion and champion.version.model == row.model:
                marks.append("champion" if champion.record in seeds else "champion earlier")
            marks += ["best"] * (rank == 1) + ["tied"] * row.tied
            marks += ["unranked"] * (board.metric not in row.figures)
            # Tags sort as text.
            tags |= {"rank": f"{rank:03}", "standing": ", ".join(marks)}
            figure = row.figures.get(board.metric)
            tags[figure_tag(board.metric)] = str(figure or "")
    return tags


def _description(experiment: Experiment, series: Series, results: Mapping[str, Run]) -> list[str]:
    seeds, metric = series.last.seeds[series.model], series.last.last.metric
    parts = [part for part in ("validation", "test") if metric in seeds[0].figures.get(part, {})]
    rows = [["run", *(as_text(f"{part} {heading(metric)}") for part in parts)]]
    for seed in seeds:
        name, run = f"seed {seed.seed}", results.get(seed.identity)
        link = linked(name, run_route(experiment.id, run.info.run_id)) if run else name
        rows.append([link, *(f"{seed.figures[part][metric]:.4f}" for part in parts)])
    title = f"{series.model} on {' / '.join(series.standing.place)}, {occasion(series.last.as_of)}."
    return [f"{as_text(title)} Each seed's run has its settings, curves and files.", grid(rows)]

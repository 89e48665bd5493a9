"""The experiment's own page: its description and its saved views."""

import json
from collections.abc import Iterator
from typing import Any

from pipeline.evaluation.leaderboard import Board
from pipeline.publishing.descriptions import as_text, linked, rewritten
from pipeline.publishing.tracking.experiment import LONGEST_DESCRIPTION, Experiment
from pipeline.publishing.tracking.links import SEEDS_VIEW, VIEW_TAG, split_name, view_id, view_route
from pipeline.publishing.tracking.tags import DESCRIPTION, FIRST_VIEW, SPLIT, SUPERSEDED, figure_tag
from pipeline.publishing.tracking.view import View

_CURRENT = f"tags.{SUPERSEDED} = 'false'"
_LONG_NAME = 420  # Pixels.
_NAME_COLUMN = "attributes.`Run Name`"


def publish_overview(experiment: Experiment, view: View) -> None:
    before = experiment.client.get_experiment(experiment.id)
    tags = {
        "mlflow.experimentKind": "custom_model_development",
        DESCRIPTION: rewritten(
            before.tags.get(DESCRIPTION), list(_description(experiment, view)), LONGEST_DESCRIPTION
        ),
    }
    tags[FIRST_VIEW] = next(iter(view.pages.values()), SEEDS_VIEW)
    for key, name, state in _views(view):
        # Only a view in this envelope is listed in the menu.
        saved = {"name": name, "createdAt": before.creation_time, "state": json.dumps(state)}
        tags[VIEW_TAG + key] = json.dumps(saved)
    for tag, value in tags.items() - before.tags.items():
        experiment.client.set_experiment_tag(experiment.id, tag, value)


def _description(experiment: Experiment, view: View) -> Iterator[str]:
    """Only the first line shows until it is unfolded, also on the pages for language models."""
    links = [linked(name, view_route(experiment.id, key)) for name, key in view.pages.items()]
    yield " - ".join(filter(None, [*links[:1], as_text(view.description)]))
    yield ", ".join(links[1:])
    for bulletin in view.bulletins:
        yield f"**{as_text(bulletin.title)}.** {as_text(' '.join(bulletin.lines))}"


def _views(view: View) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Its id, its name and the state of the runs' page."""
    names = {key: name for name, key in view.pages.items()}
    for place, board in view.boards.items():
        entries = f"tags.kind = 'entry' and tags.{SPLIT} = '{split_name(place)}'"
        metrics = _metrics(f"test/{board.metric}", f"validation/{board.metric}")
        columns = [*_tags(figure_tag(board.metric), "standing"), *metrics, *_tags("date", "seeds")]
        key = view_id("leaderboard", place)
        width = min(max(70 + 7 * max(len(row.model) for row in board.rows), 200), _LONG_NAME)
        yield key, names[key], _table(f"{entries} and tags.rank != 'none'", columns, "rank", width)
        if (key := view_id("dates", place)) in names:
            lines = _table(f"{entries} and tags.date != 'none'", metrics, "rank")
            yield key, names[key], lines | _chart(board)
    deciding = dict.fromkeys(f"test/{board.metric}" for board in view.boards.values())
    columns, where = (
        _metrics(*deciding, "test/train_seconds"),
        f"tags.kind = 'model' and {_CURRENT}",
    )
    yield SEEDS_VIEW, "Every current seed", _table(where, columns, "dataset", _LONG_NAME)
    verdicts = _table(
        f"tags.kind = 'benchmark' and {_CURRENT}", _tags("verdict", "causes"), "as_of"
    )
    yield "seqbench-verdicts", "Verdicts and reports", verdicts | {"orderByAsc": False}
    columns = [*_metrics("trial/validation"), *_tags("metric", "as_of")]
    where = "tags.kind = 'trial' and tags.best = 'true'"
    yield "seqbench-trials", "Best trials", _table(where, columns, SPLIT, _LONG_NAME)


def _table(where: str, columns: list[str], order: str, name_width: int = 200) -> dict[str, Any]:
    """Any order but MLflow's own also unfolds runs from under their parents."""
    return {
        "searchFilter": where,
        "selectedColumns": columns,
        "columnOrder": [_NAME_COLUMN, *columns],
        "columnWidths": dict.fromkeys(columns, 140) | {_NAME_COLUMN: name_width},
        "orderByKey": f"tags.`{order}`",
        "orderByAsc": True,
    }


def _tags(*names: str) -> list[str]:
    return [f"tags.`{name}`" for name in names]


def _metrics(*names: str) -> list[str]:
    return [f"metrics.`{name}`" for name in names]


def _chart(board: Board) -> dict[str, Any]:
    chart = {
        "uuid": "dates",
        "metricSectionId": "dates",
        "type": "LINE",
        "metricKey": f"test/{board.metric}",
        "xAxisKey": "time",
        "displayPoints": True,
        "lineSmoothness": 0,  # MLflow's own would draw figures that no date had.
    }
    section = {"uuid": "dates", "name": "Over the dates", "display": True, "isReordered": True}
    return {
        "compareRunCharts": [chart],
        "compareRunSections": [section | {"columns": 1}],
        "isAccordionReordered": True,
        "runListHidden": True,
    }

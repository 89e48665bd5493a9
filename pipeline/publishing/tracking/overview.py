"""The experiment's own page: its description and its saved views."""

import json
from collections.abc import Iterator
from typing import Any

from pipeline.evaluation.leaderboard import Board
from pipeline.publishing.descriptions import as_text, linked, rewritten
from pipeline.publishing.tracking.experiment import LONGEST_DESCRIPTION, Experiment
from pipeline.publishing.tracking.links import SEEDS_VIEW, VIEW_TAG, split_name, view_id, view_route
from pipeline.publishing.tracking.tags import DESCRIPTION, FIRST_VIEW, SPLIT, SUPERSEDED
from pipeline.publishing.tracking.view import View

_CURRENT = f"tags.{SUPERSEDED} = 'false'"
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
    yield as_text(view.description)
    for bulletin in view.bulletins:
        yield f"**{as_text(bulletin.title)}.** {as_text(' '.join(bulletin.lines))}"
    yield ", ".join(
        linked(name, view_route(experiment.id, key)) for name, key in view.pages.items()
    )


def _views(view: View) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Its id, its name and the state of the runs' page."""
    names = {key: name for name, key in view.pages.items()}
    for place, board in view.boards.items():
        entries = f"tags.kind = 'entry' and tags.{SPLIT} = '{split_name(place)}'"
        metrics = [f"{part}/{board.metric}" for part in ("test", "validation")]
        tags = ["interval", "standing", "date"]
        key = view_id("leaderboard", place)
        yield key, names[key], _table(f"{entries} and tags.rank != 'none'", metrics, tags, "rank")
        if (key := view_id("dates", place)) in names:
            lines = _table(f"{entries} and tags.date != 'none'", metrics, [], "rank")
            yield key, names[key], lines | _chart(board)
    deciding = list(dict.fromkeys(f"test/{board.metric}" for board in view.boards.values()))
    seeds = _table(
        f"tags.kind = 'model' and {_CURRENT}", [*deciding, "test/train_seconds"], [], SPLIT, 440
    )
    yield SEEDS_VIEW, "Every current seed", seeds
    verdicts = _table(f"tags.kind = 'benchmark' and {_CURRENT}", [], ["verdict", "causes"], "as_of")
    yield "seqbench-verdicts", "Verdicts and reports", verdicts | {"orderByAsc": False}
    trials = _table(
        "tags.kind = 'trial' and tags.best = 'true'",
        ["trial/validation"],
        ["metric", "as_of"],
        SPLIT,
        440,
    )
    yield "seqbench-trials", "Best trials", trials


def _table(
    where: str, metrics: list[str], tags: list[str], order: str, name_width: int = 240
) -> dict[str, Any]:
    """Any order but MLflow's own also unfolds runs from under their parents."""
    columns = [*(f"metrics.`{name}`" for name in metrics), *(f"tags.`{name}`" for name in tags)]
    return {
        "searchFilter": where,
        "selectedColumns": columns,
        "columnWidths": {_NAME_COLUMN: name_width},
        "orderByKey": f"tags.`{order}`",
        "orderByAsc": True,
    }


def _chart(board: Board) -> dict[str, Any]:
    chart = {"type": "LINE", "metricKey": f"test/{board.metric}", "xAxisKey": "time"}
    chart |= {"uuid": "dates", "metricSectionId": "dates"}
    section = {"uuid": "dates", "name": "Over the dates", "display": True, "isReordered": True}
    return {
        "compareRunCharts": [
            chart
            | {
                "useGlobalXaxisKey": False,
                "displayPoints": True,
                "deleted": False,
                "isGenerated": False,
            }
        ],
        "compareRunSections": [section | {"columns": 1, "cardHeight": 480}],
        "isAccordionReordered": True,
        "globalLineChartConfig": {"xAxisKey": "time", "lineSmoothness": 0},
    }

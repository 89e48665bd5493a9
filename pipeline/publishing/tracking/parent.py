"""The parent of a date's MLflow runs: it holds the verdict, the leaderboards and the report."""

import json
from collections.abc import Sequence
from datetime import datetime

from mlflow.entities import Run

from pipeline.evaluation.leaderboard import Board
from pipeline.publishing.bulletin import Bulletin
from pipeline.publishing.tracking import artifacts
from pipeline.publishing.tracking.experiment import Experiment
from pipeline.publishing.tracking.links import SAVED_VIEW
from pipeline.publishing.tracking.tags import REPORT, SUPERSEDED
from pipeline.store.names import short_date
from pipeline.store.outputs import Output

_LONGEST_TAG = 5000


def publish_summary(
    experiment: Experiment, key: str, as_of: datetime | None, summary: Output, content: str
) -> Run:
    name = " / ".join([experiment.origin.benchmark, *([short_date(as_of)] if as_of else [])])
    run = experiment.open(key, name, {"kind": "benchmark", "as_of": as_of and as_of.isoformat()})
    for file in summary.files:
        artifacts.upload(experiment.client, run, summary.path(file))
    verdicts = [Bulletin(**one) for one in summary.info["bulletins"]]
    causes = [
        f"{one.dataset} / {one.protocol}: {c}" for one in verdicts for c in one.verdict.causes
    ]
    tags = {
        "verdict": ", ".join(dict.fromkeys(one.verdict.state for one in verdicts)),
        "causes": "\n".join(causes)[:_LONGEST_TAG],
        REPORT: summary.key,
    }
    experiment.tag(run, **tags, **experiment.task_tags(run, "announce"))
    _save_view(experiment, [Board(**board) for board in summary.info["boards"]])
    experiment.finish(run, content)
    return run


def _save_view(experiment: Experiment, boards: Sequence[Board]) -> None:
    """By itself, MLflow's table shows no metric and folds the runs away under their parents."""
    at_10 = [name for board in boards for name in board.metrics if name.endswith("_at_10")]
    metrics = dict.fromkeys([*(board.metric for board in boards), *at_10[:4], "train_seconds"])
    columns = [f"metrics.`test/{name}`" for name in metrics]
    view = {
        "searchFilter": "tags.kind = 'model'",
        "selectedColumns": [*columns, "tags.`as_of`", f"tags.`{SUPERSEDED}`"],
        # Any order but the default unfolds the runs. A metric would rank different splits together.
        "orderByKey": f"tags.`{SUPERSEDED}`",
        "orderByAsc": True,
    }
    tag = f"mlflow.sharedViewState.{SAVED_VIEW}"
    experiment.client.set_experiment_tag(experiment.id, tag, json.dumps(view))

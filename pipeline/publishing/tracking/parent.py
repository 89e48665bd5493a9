"""The parent of a benchmark run's MLflow runs: it holds the leaderboards, audits and report."""

import json
from collections.abc import Sequence

from pipeline.evaluation.leaderboard import Board, short_date
from pipeline.ledger.contest import Contender
from pipeline.publishing.tracking.champion import crown
from pipeline.publishing.tracking.experiment import PARENT, Experiment
from pipeline.publishing.tracking.links import SAVED_VIEW
from pipeline.publishing.tracking.receipts import CONTENT, SLOT, SUPERSEDED, Receipt
from pipeline.store import keys
from pipeline.store.outputs import Output


def publish_summary(
    experiment: Experiment, summary: Output, children: Sequence[str], content: str
) -> Receipt:
    job, client = experiment.job, experiment.client
    boards = [Board(**board) for board in summary.info["boards"]]
    seeds = sorted({seed for board in boards for row in board.rows for seed in row.seeds})
    scope = [[board.dataset, board.protocol] for board in boards], seeds, job.benchmark.left_out
    run = experiment.open(
        keys.digest(sorted(summary.recipe["results"])),
        " / ".join([job.benchmark.name, *([short_date(job.date)] if job.date else [])]),
        {"kind": "benchmark", SLOT: keys.digest([job.date, scope])},
    )
    run_id = run.info.run_id
    if (run.data.tags.get(CONTENT), run.data.tags[SUPERSEDED]) == (content, "false"):
        return Receipt(experiment.id, run_id)
    for name in summary.files:
        client.log_artifact(run_id, str(summary.path(name)))
    experiment.log(run, tags=experiment.task_tags(run, "announce"))
    for child in children:
        # A run of a few models leaves them under the parent that has them all.
        if not job.benchmark.left_out or PARENT not in client.get_run(child).data.tags:
            client.set_tag(child, PARENT, run_id)
    _save_view(experiment, boards)
    for contender in summary.recipe["contenders"]:
        crown(experiment, Contender(**contender))
    return experiment.finish(run, content)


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

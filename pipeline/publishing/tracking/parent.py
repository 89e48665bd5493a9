"""The parent of a date's MLflow runs: it holds the verdict, the leaderboards and the report."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from mlflow.entities import Run

from pipeline.evaluation.leaderboard import Board
from pipeline.publishing import tables
from pipeline.publishing.bulletin import Bulletin
from pipeline.publishing.descriptions import as_text, grid, linked
from pipeline.publishing.report import FILE
from pipeline.publishing.tracking import artifacts
from pipeline.publishing.tracking.experiment import Experiment
from pipeline.publishing.tracking.links import run_route, split_name
from pipeline.publishing.tracking.tags import REPORT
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
    boards = [Board(**board) for board in summary.info["boards"]]
    causes = [
        f"{one.dataset} / {one.protocol}: {c}" for one in verdicts for c in one.verdict.causes
    ]
    states = list(dict.fromkeys(one.verdict.state for one in verdicts))
    tags = {
        "verdict": ", ".join(states),
        "causes": "\n".join(causes)[:_LONGEST_TAG],
        REPORT: summary.key,
    }
    experiment.tag(run, **tags, **experiment.task_tags("announce"))
    best = [
        (
            f"best/{split_name((one.dataset, one.protocol))}/{one.metric}",
            one.rows[0].figures[one.metric].mean,
            0,
        )
        for one in boards
    ]
    experiment.log(run, best)
    report = linked("The report", run_route(experiment.id, run.info.run_id, FILE))
    experiment.describe(run, *_description(verdicts, boards, report))
    experiment.finish(run, content, "FAILED" if "failed" in states else "FINISHED")
    return run


def _description(
    verdicts: Sequence[Bulletin], boards: Sequence[Board], report: str
) -> Iterator[str]:
    """The tables come last, as a long description is cut."""
    for one in sorted(verdicts, key=lambda one: one.verdict.state == "passed"):
        yield f"**{as_text(one.title)}.** {as_text(' '.join(one.urgent_first))}"
    yield f"{report} has the charts and all metrics."
    for board in boards:
        yield f"**{as_text(board.title)}**"
        rows = tables.rows_of(tables.verdict_columns(board))
        yield grid([list(map(as_text, row)) for row in rows])

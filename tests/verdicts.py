"""Small runs for the tests of leaderboards, reports, gates and MLflow."""

import pytest

from pipeline.api.results import RunResults
from pipeline.config import parse_moment
from pipeline.definition.benchmark import load_benchmark
from pipeline.definition.plan import plan
from pipeline.publishing.report import drawing
from pipeline.steps.job import Job
from pipeline.steps.walking import walk
from tests.examples import write_benchmark

LAST_EVENT = 'name = "leave-one-out"'
# On `walks`, the first is always right and the second only guesses.
MARKOV, POP = 'name = "markov"', 'name = "pop"'
CASER = 'name = "caser"\nepochs = 2\ndim = 8'
TO_MLFLOW = ("announce",)


def with_genres(folder, rows=None, title="Item", **tables):
    """Like write_benchmark, with a title and two genres for each item."""
    lines = [f"i{item},{title} {item},a{item % 3}|b{item % 5}\n" for item in range(40)]
    (folder / "items.csv").write_text("item,title,genres\n" + "".join(lines))
    items = (
        'items = { path = "items.csv", title = "title", attributes = ["genres"], split_on = "|" }'
    )
    return write_benchmark(folder, rows, dataset=items, **{"protocol": LAST_EVENT} | tables)


def run_without(actions, path, as_of=None, models=None, task_url=None):
    """Runs a benchmark file but for some of its steps, which saves the tests much time."""
    benchmark = load_benchmark(path).narrowed(models=models)
    job = Job(
        benchmark, parse_moment(as_of) if as_of else None, task_url=task_url, whole=not models
    )
    steps = plan(benchmark)
    for step_id in [one for action in actions for one in steps.ids(action)]:
        del steps[step_id]
    return RunResults(job, steps, walk(job, steps))


def scored(path, **options):
    results = run_without(("audit", "record", *TO_MLFLOW), path, **options)
    assert not results.failures, results.failures
    return results


def runs(client, kind="model"):
    """The benchmark `shop`'s MLflow runs of one kind, oldest first."""
    experiment = client.get_experiment_by_name("shop").experiment_id
    return client.search_runs([experiment], f"tags.kind = '{kind}'", order_by=["start_time"])


@pytest.fixture(autouse=True)
def without_charts(monkeypatch):
    """In force where it is imported. Drawing takes most of a tiny run's time."""
    monkeypatch.setattr(drawing, "svg", lambda chart: "")
    monkeypatch.setattr(drawing, "png", lambda chart: b"")

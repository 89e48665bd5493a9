"""A shop's benchmark over several weeks, seen as its users see it."""

import html
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

import mlflow
from mlflow import MlflowClient

from pipeline import api
from pipeline.settings import read_settings
from tests.examples import DAY, write_benchmark, write_events

START = datetime(2024, 1, 1, tzinfo=UTC)
ITEMS = 90
NAME = "shop.shop.leave-one-out"
# On these events, the first is nearly always right and the second only guesses.
GOOD, BROKEN = 'name = "markov"\nlabel = "live"', 'name = "pop"\nlabel = "live"'
POP = 'name = "pop"'


def date(week):
    return f"{START + timedelta(weeks=week):%Y-%m-%d}"


def events(weeks=4, users=40, seed=0, strays=lambda day: 0.0, who="u"):
    """One a user and day. Each walks round the items, but for a share that strays on each day."""
    rng, rows = random.Random(seed), []
    for user in range(users):
        item, had = rng.randrange(ITEMS), set()
        for day in range(7 * weeks):
            item = (item + 1) % ITEMS
            strayed = rng.random() < strays(day)
            while strayed or item in had:
                item, strayed = rng.randrange(ITEMS), False
            had.add(item)
            rows.append((f"{who}{user}", f"i{item}", int(START.timestamp()) + day * DAY + user))
    return rows


def before(week, rows):
    return [row for row in rows if row[2] < (START + timedelta(weeks=week)).timestamp()]


class Shop:
    def __init__(self, folder, rows=None, models=(GOOD, POP), top="gate = {}", test_days=None):
        folder.mkdir(exist_ok=True)
        label = "rolling" if test_days else "leave-one-out"
        self.folder, self.top, self.place = folder, top, ("shop", label)
        self.name = f"shop.shop.{label}"
        self.protocol = f'name = "{label}"' + (f"\ntest_days = {test_days}" if test_days else "")
        self.rows = events() if rows is None else rows
        self.edit(*models)

    def edit(self, *models):
        self.models = models
        self.path = write_benchmark(
            self.folder, self.rows, protocol=self.protocol, models=models, top=self.top
        )

    def deliver(self, rows):
        self.rows = rows
        write_events(self.folder / "events.csv", rows)

    def run(self, week=None, **options):
        return api.run(self.path, as_of=None if week is None else date(week), **options)

    def gate(self, week=None, **options):
        """Why the run failed its gate, if it did."""
        failures = self.run(week, **options).failures
        assert failures.keys() <= {"gate"}, failures
        return failures.get("gate")

    @property
    def uri(self):
        return f"sqlite:///{read_settings().home}/mlflow.db"

    @property
    def client(self):
        return MlflowClient(self.uri, self.uri)

    def runs(self, kind="model", current=True):
        experiment = self.client.get_experiment_by_name("shop")
        where = f"tags.kind = '{kind}'" + " and tags.superseded = 'false'" * current
        return self.client.search_runs([experiment.experiment_id], where) if experiment else []

    def current(self):
        return sorted(map(_label, self.runs()))

    def holder(self):
        """The run that has the alias."""
        models = self.client.search_registered_models()
        version = next(
            (one.aliases.get("champion") for one in models if one.name == self.name), None
        )
        return version and self.client.get_run(
            self.client.get_model_version(self.name, version).run_id
        )

    def champion(self):
        """Its label, its date and its plug-in."""
        run = self.holder()
        return run and (*_label(run), run.data.params["model.name"])

    def recommend(self, *items):
        mlflow.set_tracking_uri(self.uri)
        mlflow.set_registry_uri(self.uri)
        try:
            model = mlflow.pyfunc.load_model(
                f"models:/{self.name}@champion", suppress_warnings=True
            )
        finally:
            mlflow.set_tracking_uri(None)
            mlflow.set_registry_uri(None)
        return model.predict([{"items": list(items)}], {"k": 1})["items"][0][0]

    def status(self):
        return api.status(self.path)[self.place]

    def states(self):
        return [verdict.state for verdict in self.status().verdicts.values()]

    def assert_agreement(self):
        """The ledger, MLflow's tags, the alias, the latest report and `status` say the same."""
        from pipeline.ledger.log import Ledger
        from pipeline.store.outputs import Store

        state, status = Ledger(Store(read_settings()), "shop").state(), self.status()
        runs, parents = self.runs(), self.runs("benchmark")
        assert sorted(run.data.tags["seqbench.content"] for run in runs) == sorted(state.current)
        shown = {day: figures.test for day, figures in status.figures.items() if figures.test}
        by_id = {parent.info.run_id: parent for parent in parents}
        by_date = {_date(parent): parent for parent in parents}
        assert len(parents) == len(shown) and by_date.keys() == shown.keys()
        for run in runs:
            assert _date(by_id[run.data.tags["mlflow.parentRunId"]]) == _date(run)
            assert run.data.tags["model"] in shown[_date(run)]
        for day, parent in by_date.items():
            assert parent.data.tags["verdict"] == status.verdicts[day].state
            page = _report(parent)
            assert all(cause in page for cause in status.verdicts[day].causes)
            assert all(f"{value:.4f}" in page for value in shown[day].values())

        holder = self.holder()
        assert status.is_announced and "pending" not in self.states()
        assert (holder and holder.data.tags["seqbench.content"]) == (
            status.champion and status.champion.identity
        )
        if holder:
            assert self.recommend("i1").startswith("i")
            assert not shown or status.champion.sentence in _report(by_date[list(shown)[-1]])


def _label(run):
    return run.data.tags["model"], run.data.tags.get("as_of", "")[:10]


def _date(run):
    as_of = run.data.tags.get("as_of")
    return as_of and datetime.fromisoformat(as_of)


def _report(parent):
    folder = Path(parent.info.artifact_uri.removeprefix("file://"))
    return html.unescape((folder / "report.html").read_text(encoding="utf-8"))


def earlier_copies(one, count):
    """Of a round in the ledger, for each of the days before it."""
    steps = map(timedelta, range(1, count + 1))
    return [
        one.model_copy(update={"as_of": one.as_of - step, "at": one.at - step, "newest": None})
        for step in steps
    ]

"""The fits that the dates of a rolling benchmark share."""

import random
import shutil

import numpy as np
import polars as pl
import pytest
from safetensors.numpy import load_file

from pipeline import api
from pipeline.data.split_files import SplitFiles
from pipeline.definition.benchmark import load_benchmark
from pipeline.steps.job import Job
from pipeline.steps.pack import answers
from pipeline.steps.period import WEIGHTS, fit_of, period_of
from pipeline.training import loop
from pipeline.training.loop import Fitter
from tests.examples import DAY, write_benchmark, write_events
from tests.protocols.rolled import results_at

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("mlflow_client")]

WEEK = 7 * DAY
ZERO = 2820 * WEEK  # Every fourth week from here starts afresh.
NETWORK = 'name = "fpmc"\ndim = 8\nepochs = 4'
ROLES = ("validation", "test", "served")


def log(weeks=9, seed=0):
    """Users walk round the items. Each week brings more of both."""
    rng, rows = random.Random(seed), []
    for week in range(-2, weeks):
        for user in range(34 + 2 * week):
            first = rng.randrange(20 + week)
            times = sorted(rng.sample(range(WEEK), 4))
            rows += [
                (f"u{user}", f"i{(first + step) % (20 + week)}", ZERO + week * WEEK + time)
                for step, time in enumerate(times)
            ]
    return rows


def weekly(folder, rows=None, settings="", models=(NETWORK,), **options):
    folder.mkdir(exist_ok=True)
    protocol = f'name = "rolling"\nafresh_every = 4\n{settings}'
    return write_benchmark(folder, rows or log(), protocol=protocol, models=models, **options)


def on(path, week):
    return results_at(path, ZERO + week * WEEK)[0]


def fits(result):
    return [fit_of(result.sources["trained"], role) for role in ROLES]


def outcome(result):
    return result.identity, [fit.digest for fit in fits(result)], result.sources["scored"].info


def assert_tests_what_was_served(path, earlier, later):
    job = Job(load_benchmark(path))
    files = SplitFiles(later.sources["split"])
    served = answers(job, earlier.sources["packed"], files, files.split.queries["test"], 20)
    lists = pl.read_parquet(later.path("scored", "lists.parquet"))["item"]
    assert lists.to_list() == files.items["id"].gather(served.lists[served.lists >= 0]).to_list()


@pytest.fixture
def fitted(monkeypatch):
    """Each fit's last week, and whether it went on from earlier weights."""
    calls, fit = [], Fitter.fit

    def noting(self, what, *more):
        if what.queries is None:
            calls.append((int(what.events().times.max() // 10**9 - ZERO) // WEEK, bool(what.start)))
        return fit(self, what, *more)

    monkeypatch.setattr(Fitter, "fit", noting)
    return calls


@pytest.fixture
def taught(monkeypatch):
    """The events that each training took its gradients from."""
    calls, trainer = [], loop.Trainer
    monkeypatch.setattr(loop, "Trainer", lambda *given: calls.append(given[1]) or trainer(*given))
    return calls


def test_each_new_date_fits_once_and_tests_what_the_last_one_served(tmp_path, fitted):
    path = weekly(tmp_path)
    earlier = on(path, 3)
    assert fitted == [(-1, False), (0, True), (1, True), (2, True)]
    assert [one["phase"] for one in earlier.sources["trained"].info["curve"][:4]] == ["select"] * 4
    fitted.clear()
    later = on(path, 4)
    on(path, 5)
    assert fitted == [(3, False), (4, True)]
    assert [fit.ref for fit in fits(later)[:2]] == [fit.ref for fit in fits(earlier)[1:]]
    assert later.metrics["validation"]["ndcg_at_10"] == earlier.metrics["test"]["ndcg_at_10"]
    assert_tests_what_was_served(path, earlier, later)


def test_no_order_of_dates_and_no_later_event_changes_a_date(tmp_path, home):
    path = weekly(tmp_path / "shop")
    forwards = {week: outcome(on(path, week)) for week in (3, 4, 5)}
    shutil.rmtree(home / "store")
    assert {week: outcome(on(path, week)) for week in (5, 4, 3)} == forwards
    shutil.rmtree(home / "store")
    known = [row for row in log() if row[2] < ZERO + 5 * WEEK]
    random.Random(0).shuffle(known)
    write_events(path.with_name("events.csv"), known)
    assert outcome(on(path, 5)) == forwards[5]


def test_late_events_redo_only_the_fits_that_saw_their_period(tmp_path, fitted):
    path = weekly(tmp_path, settings="train_days = 21")
    on(path, 7)
    for week, redone in [(5, [(5, True), (6, True)]), (0, [])]:
        fitted.clear()
        write_events(tmp_path / "events.csv", [*log(), ("u1", "i3", ZERO + week * WEEK + 5)])
        on(path, 7)
        assert fitted == redone


def test_the_champion_knows_the_newest_items_and_what_is_popular_now(tmp_path):
    import mlflow

    craze = [(f"u{user}", "craze", ZERO + 9 * WEEK - 1) for user in range(30)]
    results = api.run(weekly(tmp_path, log() + craze, models=['name = "pop"']))
    assert not results.failures
    mlflow.set_tracking_uri(uri := f"sqlite:///{results.job.settings.home}/mlflow.db")
    mlflow.set_registry_uri(uri)
    try:
        champion = mlflow.pyfunc.load_model("models:/shop.shop.rolling@champion")
    finally:
        mlflow.set_tracking_uri(None)
        mlflow.set_registry_uri(None)
    stranger, regular = champion.predict([{"items": ["?"]}, {"items": ["i1"]}], {"k": 1})["items"]
    assert list(stranger) == ["craze"] != list(regular)


def test_the_cold_filter_limits_only_what_a_network_learns_from(tmp_path, taught):
    rows = [*log(), ("u1", "rare", ZERO + 1), ("loner", "i1", ZERO + 1)]
    path = weekly(tmp_path, rows, models=(NETWORK, 'name = "pop"'), least=2)
    _, counted = results_at(path, ZERO + 3 * WEEK)
    served = fits(counted)[2]
    files = SplitFiles(period_of(counted.sources["trained"], "served"))
    counts = load_file(served.path(WEIGHTS))["counts"]
    rare = files.items["id"].index_of("rare")
    assert counts[rare] == 1 and counts.sum() == sum(row[2] < ZERO + 3 * WEEK for row in rows)
    events = taught[-1]
    assert events.item_counts[rare] == 0 and events.item_counts.sum() > 0.9 * counts.sum()
    assert np.diff(events.offsets)[files.users["id"].index_of("loner")] == 0


def test_dates_share_a_search_that_saw_none_of_their_windows(tmp_path):
    path = weekly(tmp_path, top="tuning = { trials = 2 }")
    first, second = (on(path, week).sources["tuned"] for week in (2, 5))
    assert first.ref == second.ref and len(first.info["trials"]) == 2
    assert on(path, 6).sources["tuned"].ref != first.ref


def test_a_damaged_fit_is_made_again(tmp_path):
    path = weekly(tmp_path)
    result = on(path, 3)
    before = outcome(result)
    fits(result)[1].path(WEIGHTS).write_bytes(b"torn")
    assert outcome(on(path, 3)) == before


def test_a_launched_item_is_ranked_by_its_vector_whose_axes_a_warm_start_keeps(tmp_path):
    rows = [*log(), *((f"u{user}", "new", ZERO + 2 * WEEK + 9) for user in range(9))]
    ids = sorted({row[1] for row in rows} | {"unborn"})
    vectors = np.random.default_rng(0).normal(size=(len(ids), 4)).astype(np.float32)
    pl.DataFrame({"item": ids, "vector": vectors}).write_parquet(tmp_path / "vectors.parquet")
    launches = {"new": ZERO + 2 * WEEK + 5, "unborn": ZERO + 3 * WEEK}
    since = [launches.get(item, ZERO - 9 * WEEK) for item in ids]
    pl.DataFrame({"item": ids, "since": since}).write_csv(tmp_path / "items.csv")
    items = 'path = "items.csv", since = "since"'
    items += ', vectors = { path = "vectors.parquet", column = "vector" }'
    model = 'name = "sasrec"\ndim = 8\nlayers = 1\nepochs = 1\nnew_item_bias = 50'
    result = on(weekly(tmp_path, rows, models=[model], dataset=f"items = {{ {items} }}"), 3)
    listed = pl.read_parquet(result.path("scored", "lists.parquet"))["item"]
    assert "new" in listed and "unborn" not in listed
    first, *_, last = (load_file(fit.path(WEIGHTS)) for fit in fits(result))
    assert np.array_equal(first["item_vectors.whitening"], last["item_vectors.whitening"])


def test_a_reranked_model_is_served_as_tested_also_after_the_attributes_change(tmp_path, fitted):
    ids = sorted({row[1] for row in log()})
    model = 'name = "markov"\nrerank = { name = "mmr", relevance_weight = 0.1, candidates = 20 }'
    items = 'items = { path = "items.csv", attributes = ["kind"] }'
    path = weekly(tmp_path, models=[model], dataset=items)
    for count in (2, 5):
        kinds = [f"k{int(item[1:]) % count}" for item in ids]
        pl.DataFrame({"item": ids, "kind": kinds}).write_csv(tmp_path / "items.csv")
        assert_tests_what_was_served(path, on(path, 3), on(path, 4))
    assert len(fitted) == 4


def test_a_warm_start_learns_from_recent_users_and_a_fresh_one_from_all(tmp_path, taught):
    gone = [("gone", f"i{step}", ZERO - 2 * WEEK + step) for step in range(4)]
    path = weekly(tmp_path, log() + gone)
    for week, events in [(3, 0), (4, 4)]:
        user = (
            SplitFiles(period_of(on(path, week).sources["trained"], "served"))
            .users["id"]
            .index_of("gone")
        )
        assert np.diff(taught[-1].offsets)[user] == events


def test_each_window_teaches_horizons_mixer_once_and_no_later_one_does(tmp_path):
    path = weekly(tmp_path, models=['name = "horizon"\ndim = 8\nepochs = 1'])
    earlier, later = on(path, 2), on(path, 3)
    taught_by = [load_file(fit.path(WEIGHTS))["second_look.mixer.taught_by"] for fit in fits(later)]
    # The returning users of the weeks -1 to 2.
    assert taught_by == np.cumsum([30, 32, 34, 36])[1:].tolist()
    tested = earlier.metrics["test"]["ndcg_at_10"]
    assert later.metrics["validation"]["ndcg_at_10"] == pytest.approx(tested)
    assert_tests_what_was_served(path, earlier, later)

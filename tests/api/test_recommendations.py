"""`recommend`, held to the answers of the model that MLflow loads."""

import csv
import errno
import os

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

from pipeline import api
from pipeline.cli import app
from pipeline.data.split_files import SplitFiles
from pipeline.errors import SeqbenchError
from pipeline.recommender import packed
from pipeline.steps.recommending import lists
from tests.examples import DAY, START, walks, write_benchmark, write_events
from tests.recommender import test_shop_columns as shop
from tests.verdicts import LAST_EVENT, MARKOV, POP, run_without, with_genres

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("mlflow_client")]


def crowned(path, **options):
    results = run_without(("audit", "summarise", "announce"), path, **options)
    assert not results.failures, results.failures
    return results.results[0]


def lists_in(path):
    rows = pl.read_parquet(path).group_by("user", maintain_order=True).agg("item")
    return dict(rows.iter_rows())


def ids(folder, role, *cells):
    path = folder / f"{role}-ids.csv"
    path.write_text("\n".join([role, *cells, ""]))
    return path


@pytest.mark.parametrize("mixer", ["true", "false"])
def test_the_lists_are_the_logged_models_on_todays_events_and_stock(tmp_path, monkeypatch, mixer):
    model = f"{shop.HORIZON}\nmixer = {mixer}"
    result = crowned(shop.write(tmp_path, model), as_of=shop.DATE)
    later = shop.events().filter(pl.col("time") >= START + 17 * DAY)
    later = later.with_columns(pl.col("time") + 99 * DAY, pl.col("item").reverse())
    strange = later.head(2).with_columns(
        user=pl.Series(["new", "lost"]), item=pl.Series(["i3", "?"])
    )
    rows = pl.concat([later, strange, shop.events()])
    today = {"rows": rows, "sold_out": ("i1", "i2"), "later": 2}
    monkeypatch.setattr(lists, "_USERS_AT_ONCE", 16)
    path = shop.write(tmp_path, model, **today)
    outcome = api.recommend(path, tmp_path / "lists.parquet", k=15)

    found = lists_in(outcome.path)
    names = shop.NAMES | {"kinds": "action", "sessions": "visit", "value:price": "price"}
    owns = {user: rows.filter(user=user).sort("time") for user in found}
    histories = [
        {"user": user} | {name: own[column].to_list() for name, column in names.items()}
        for user, own in owns.items()
    ]
    again = crowned(path, as_of=shop.DATE)
    assert again.sources["trained"].key == result.sources["trained"].key
    assert list(found.values()) == shop.served(again, tmp_path)(histories, 15)
    listed = {item for some in found.values() for item in some}
    assert len(found) == 42 and "i34" in listed and not listed & {"i1", "i2"}
    assert (outcome.users, outcome.rows, outcome.without_history) == (42, 42 * 15, 1)
    table = pl.read_parquet(outcome.path)
    assert table["rank"].to_list() == [*range(1, 16)] * 42
    assert (table.select(pl.col("score").diff().over("user").max()).to_series() <= 0).all()

    api.recommend(path, outcome.path, item_vectors=tmp_path / "learnt.parquet")
    vectors = pl.read_parquet(tmp_path / "learnt.parquet")
    assert vectors["vector"].to_numpy().shape == (36, 8)
    # A user's scores are one vector's products with these, so that vector can be solved for.
    own = table.filter(user="new").join(vectors, "item")
    gains = (own["score"] - own["bias"]).to_numpy()
    is_linear = np.linalg.lstsq(own["vector"].to_numpy(), gains)[1] < 1e-8 < gains.var()
    assert is_linear == (mixer == "false")


@pytest.mark.parametrize("ties", ["source", "shuffled", "together"])
def test_events_of_one_time_are_in_the_splits_order(tmp_path, ties):
    rows = [(user, item, min(time, START + 9 * DAY)) for user, item, time in walks()]
    protocol = f'name = "caser"\nseen = "ranked"\nties = "{ties}"' + "\ntie_seed = 3" * (
        ties != "source"
    )
    result = crowned(
        write_benchmark(tmp_path, rows, protocol=protocol, models=[MARKOV + "\nwindow = 1"])
    )
    found = lists_in(api.recommend(tmp_path / "shop.toml", tmp_path / "a.parquet", k=1).path)
    last = SplitFiles(result.sources["split"]).scan().group_by("user").last().collect()
    questions = [{"items": [item]} for item in last["item"]]
    assert [found[user] for user in last["user"]] == shop.served(result, tmp_path)(questions, 1)


@pytest.fixture
def path(tmp_path):
    """u0 has had i27 to i8."""
    crowned(write_benchmark(tmp_path, protocol=LAST_EVENT, models=[MARKOV]))
    return tmp_path / "shop.toml"


def test_unknown_ids_are_counted_and_named_and_lists_may_be_short(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ids(tmp_path, "user", "nobody", "u0", "u0", *(f"x{n}" for n in range(11)))
    ids(tmp_path, "item", "i9", "i0", "gone", "i20")
    options = "--out new/a.parquet --users user-ids.csv --only item-ids.csv --k 3"
    run = CliRunner().invoke(app, ["recommend", "shop.toml", *options.split()])
    assert run.exit_code == 0 and "38 rows for 13 users" in run.stdout, run.exception
    assert "12 ('nobody', 'x0'," in run.stderr and "and 2 more" in run.stderr
    assert "1 ('gone')" in run.stderr and "fewer than 3 items left to list: 1" in run.stderr
    found = lists_in("new/a.parquet")
    assert list(found)[:2] == ["nobody", "u0"] and found["u0"] == ["i9", "i20"]
    trained = [item for _, item, time in walks() if time < START + 10 * DAY]
    popular = pl.read_parquet("new/a.parquet").filter(user="nobody")
    assert popular["score"].to_list() == [trained.count(item) for item in popular["item"]]

    strangers = api.recommend(path, "b.parquet", users=ids(tmp_path, "user", "nobody"))
    assert strangers.unknown_users == ["nobody"] and strangers.rows == 10
    with pytest.raises(SeqbenchError, match=r"no item is left.*'gone'"):
        api.recommend(path, "b.parquet", only=ids(tmp_path, "item", "gone"))


def test_ids_stay_as_they_are_and_a_spreadsheet_runs_none(tmp_path):
    users = {"u0": "007", "u1": "7", "u2": "=1+1", "u3": "-5", "u4": 'ä,"b"'}
    rows = [(users.get(user, user), f"0{item[1:]}", time) for user, item, time in walks()]
    crowned(write_benchmark(tmp_path, rows, protocol=LAST_EVENT, models=[MARKOV]))
    with (wanted := tmp_path / "users.csv").open("w", encoding="cp1252") as file:
        csv.writer(file).writerows([["User ID"], *([user] for user in users.values())])
    text, exact = (
        api.recommend(tmp_path / "shop.toml", tmp_path / name, k=1, users=wanted, encoding="cp1252")
        for name in ("a.CSV", "a.parquet")
    )
    assert list(lists_in(exact.path)) == list(users.values()) and not exact.notes
    header, *written = csv.reader(text.path.read_text("utf-8").splitlines())
    assert header == ["user", "rank", "item", "score"] and written[0][:3] == ["007", "1", "09"]
    assert [row[0] for row in written] == ["007", "7", "'=1+1", "-5", 'ä,"b"']
    assert text.guarded_cells == 1


def test_a_failure_leaves_the_earlier_file_and_nothing_else(path, tmp_path, monkeypatch):
    out = tmp_path / "out" / "a.csv"
    before = api.recommend(path, out).path.read_bytes()
    out.chmod(0o600)

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(SeqbenchError, match=r"a\.csv: No space"):
        patch.setattr(os, "fsync", full)
        api.recommend(path, out, k=1)
    with pytest.raises(SeqbenchError, match="markov, has no item vectors"):
        api.recommend(path, out, k=1, item_vectors=out.with_name("vectors.csv"))
    write_events(tmp_path / "events.csv", [(u, f"sku-{i}", t) for u, i, t in walks()])
    with pytest.raises(SeqbenchError, match="knows no item of today's events"):
        api.recommend(path, out, k=1)
    assert list(out.parent.iterdir()) == [out] and out.read_bytes() == before

    write_events(tmp_path / "events.csv", walks())
    assert api.recommend(path, out, k=1).path.read_bytes() != before
    assert out.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("events", "options", "message"),
    [
        ("events.csv", {"out": "events.csv"}, "among the files of the dataset 'shop'"),
        ("events.csv", {"out": "link.csv"}, "among the files"),
        (".", {"out": "new/lists.csv"}, "would be read as one"),
        ("*.csv", {"out": "lists.csv"}, "would be read as one"),
        ("**/*.csv", {"out": "a/b/lists.csv"}, "would be read as one"),
        ("*.csv", {"out": "a/lists.csv"}, "no champion on shop / caser; run the benchmark first"),
        ("events.csv", {"out": "a.csv", "users": "a.csv"}, "is an input"),
        ("events.csv", {"out": "a.csv", "item_vectors": "a.csv"}, "cannot both go"),
        ("events.csv", {"out": "a.xlsx"}, "must end in .parquet or .csv"),
        ("events.csv", {"out": "s3://lists/a.csv"}, "a file on a disk"),
        ("events.csv", {"out": "a.csv", "k": 0}, "k"),
    ],
)
def test_bad_options_are_refused_before_any_work(tmp_path, monkeypatch, events, options, message):
    monkeypatch.chdir(tmp_path)
    path = write_benchmark(tmp_path)
    path.write_text(path.read_text().replace("events.csv", events))
    (tmp_path / "link.csv").symlink_to("events.csv")
    with pytest.raises(SeqbenchError, match=message):
        api.recommend(path, **options)


def test_each_split_has_its_own_champion_and_a_reranked_one_gives_no_scores(tmp_path):
    reranked = f'{MARKOV}\nprotocols = ["caser"]\nrerank = {{ name = "mmr", candidates = 12 }}'
    models = [reranked, f'{POP}\nprotocols = ["leave-one-out"]']
    protocols = f'name = "caser"\n[[protocols]]\n{LAST_EVENT}'
    path, out = with_genres(tmp_path, models=models, protocol=protocols), tmp_path / "a.parquet"
    result = crowned(path)
    with pytest.raises(SeqbenchError, match="shop / caser, shop / leave-one-out; choose one"):
        api.recommend(path, out)
    assert api.recommend(path, out, protocols="leave-one-out").champion.model == "pop"
    found = lists_in(api.recommend(path, out, protocols="caser").path)
    histories = [{"items": [i for u, i, _ in walks() if u == user]} for user in found]
    assert list(found.values()) == shop.served(result, tmp_path)(histories, 10)
    assert pl.read_parquet(out)["score"].is_null().all()
    with pytest.raises(SeqbenchError, match="12 items are re-ranked"):
        api.recommend(path, out, k=13, protocols="caser")


def test_a_model_that_was_packed_without_the_call_for_it_recommends(path, tmp_path, monkeypatch):
    expected, load = pl.read_parquet(api.recommend(path, tmp_path / "a.parquet").path), packed.load

    def without_it(entry, *rest):
        del entry.load, entry.Loaded
        return load(entry, *rest)

    monkeypatch.setattr(packed, "load", without_it)
    assert_frame_equal(pl.read_parquet(api.recommend(path, tmp_path / "b.parquet").path), expected)
    with pytest.raises(SeqbenchError, match="too old to give item vectors"):
        api.recommend(path, tmp_path / "b.parquet", item_vectors=tmp_path / "c.parquet")


def test_a_rolling_champion_lists_the_newest_items_and_what_is_popular_now(tmp_path):
    """Only the last two days have the item `hit`, and only a fit on them knows it."""
    rows = walks() + [(f"u{user}", "hit", START + 11 * DAY + 99) for user in range(9)]
    protocol = 'name = "rolling"\ntest_days = 2'
    crowned(write_benchmark(tmp_path, rows, protocol=protocol, models=[MARKOV]))
    wanted = ids(tmp_path, "user", "nobody")
    outcome = api.recommend(tmp_path / "shop.toml", tmp_path / "a.parquet", k=1, users=wanted)
    assert lists_in(outcome.path) == {"nobody": ["hit"]}


def test_a_list_model_decodes_within_the_items_that_are_allowed(tmp_path):
    path = with_genres(tmp_path, models=['name = "idsr"\nepochs = 1\ndim = 8'])
    crowned(path)
    only = [f"i{item}" for item in range(0, 30, 3)]
    outcome = api.recommend(path, tmp_path / "a.parquet", only=ids(tmp_path, "item", *only))
    for user, listed in lists_in(outcome.path).items():
        assert sorted(listed) == sorted(set(only) - {i for u, i, _ in walks() if u == user})
    assert outcome.short_lists == outcome.users == 40

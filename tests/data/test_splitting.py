import random
from collections import Counter
from datetime import UTC, datetime
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from pipeline import api
from pipeline.data import event_writer, splitting
from pipeline.data.database import database
from pipeline.data.split import NO_GAP
from pipeline.data.split_files import SplitFiles
from pipeline.datasets.ml_1m import Ml1m
from pipeline.errors import SeqbenchError
from pipeline.protocols.caser import CaserProtocol
from pipeline.store.outputs import Draft
from tests.examples import START, figure
from tests.protocols.splits import (
    benchmark_with,
    catalogue,
    parts,
    random_rows,
    sequences,
    split_with,
    visits,
)


def moment(seconds):
    return datetime.fromtimestamp(START + seconds, UTC)


def test_the_cold_filter_repeats_until_nothing_changes(tmp_path):
    # z goes, then w, then y, then v.
    rows = visits("t", "ab") + visits("u", "ab") + visits("v", "ay") + visits("w", "yz")
    assert parts(split_with(tmp_path, rows, "caser", least=2)) == {"t": "ab||", "u": "ab||"}


def test_a_filter_that_leaves_nothing_says_so_with_the_counts(tmp_path):
    message = "leaves nothing: 5 events of 2 users and 3 items, .* min_user_events = 3 and"
    with pytest.raises(SeqbenchError, match=message):
        split_with(tmp_path, visits("u", "abc") + visits("v", "ab"), "caser", least=3)


def test_a_catalogue_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(splitting, "MAX_CATALOGUE", 2)
    with pytest.raises(SeqbenchError, match="3 items exceed the limit of 2"):
        split_with(tmp_path, visits("u", "abc"), "caser")


def test_ties_keep_the_sources_order_whatever_the_ids(tmp_path):
    rows = visits("first", "729") + [("u", item, 5) for item in "927"]
    assert parts(split_with(tmp_path, rows, "leave-one-out", 'ties = "source"'))["u"] == "9|2|7"


def test_shuffled_ties_are_seeded_even_and_stay_within_their_time(tmp_path):
    rows = [
        (f"u{n}", item, time)
        for n in range(600)
        for item, time in zip("xaaby", (0, 1, 1, 1, 2), strict=True)
    ]

    def shuffled(rows, seed):
        return parts(split_with(tmp_path, rows, "caser", f'ties = "shuffled"\ntie_seed = {seed}'))

    first = shuffled(rows, 1)
    orders = Counter(first.values())
    assert set(orders) == {"xaab||y", "xaba||y", "xbaa||y"}
    assert min(orders.values()) > 160
    assert shuffled(rows, 2) != first
    assert shuffled(rows[50:], 1).items() <= first.items()


@pytest.mark.parametrize("ties", ["source", "shuffled"])
def test_threads_change_nothing(tmp_path, monkeypatch, ties):
    # Enough rows, in enough row groups, for DuckDB to share them out.
    users, items, times = np.random.default_rng(0).integers(0, [9000, 300, 4], (300_000, 3)).T
    events = pl.DataFrame({"user": users, "item": items}).cast(pl.String)
    events = events.with_columns(time=pl.Series(times).cast(pl.Datetime("ns")))
    events.write_parquet(tmp_path / "events.parquet", row_group_size=20_000)
    drafts = [Draft(tmp_path / str(threads), "") for threads in (1, 4)]
    for draft in drafts:
        draft.folder.mkdir()
        monkeypatch.setenv("SEQBENCH_THREADS", draft.folder.name)
        with database(tmp_path) as db:
            splitter = splitting.Splitter(
                db, Ml1m(min_user_events=25), CaserProtocol(ties=ties), None
            )
            draft.digest, draft.info = splitter.write(
                {"events.parquet": tmp_path / "events.parquet"}, draft.folder, {}
            )
    assert drafts[0].digest == drafts[1].digest
    assert pl.DataFrame.equals(*(pl.read_parquet(d.folder / "events.parquet") for d in drafts))

    # Gaps and parts are worked out in batches, and must not notice where one ends.
    files = SplitFiles(SimpleNamespace(path=draft.folder.joinpath, info=draft.info))
    user, place = pl.col("user"), pl.int_range(pl.len())
    expected = (
        files.scan()
        .collect()
        .with_columns(
            gap=pl.col("time").cast(int).diff().over(user) / 1e9,
            tested=(place * 5 >= pl.len() * 4).over(user),
        )
    )
    assert np.allclose(files.split.log.gaps, expected["gap"].fill_null(NO_GAP), atol=0)
    assert (expected["part"] == "test").equals(expected["tested"])


@pytest.mark.parametrize("protocol", ["caser", "global-time"])
@pytest.mark.parametrize("events_at_once", [1, 40])
def test_sorting_in_blocks_changes_nothing(tmp_path, monkeypatch, protocol, events_at_once):
    rows = random_rows(4)
    whole = split_with(tmp_path, rows, protocol).output
    monkeypatch.setenv("SEQBENCH_STORE", str(tmp_path / "another store"))
    monkeypatch.setattr(event_writer, "EVENTS_AT_ONCE", events_at_once)
    in_blocks = split_with(tmp_path, rows, protocol).output
    assert in_blocks.attempt != whole.attempt
    assert (in_blocks.digest, in_blocks.info) == (whole.digest, whole.info)
    assert whole.info["repeats"] == len(rows) - len({row[:2] for row in rows})


def test_the_fingerprint_follows_content_and_settings_only(tmp_path):
    rows = visits("u", "abcde") + visits("v", "abcde")

    def fingerprint(rows, settings="", **options):
        return split_with(tmp_path, rows, "caser", settings, **options).output.digest

    assert fingerprint(rows) == fingerprint([*rows, ("cold", "z", 0)], least=2)
    others = [
        fingerprint(rows),
        fingerprint(rows, 'seen = "ranked"'),
        fingerprint(rows, "test_from = 0.79"),
        fingerprint([*rows[:-1], ("v", "e", 9)]),
        fingerprint([*rows[:-1], ("v", "f", 4)]),
        fingerprint(visits("u", "abcde") + visits("w", "abcde")),
    ]
    assert len(set(others)) == len(others)


@pytest.mark.parametrize(
    ("protocol", "settings"), [("caser", ""), ("global-time", ""), ("idsr", 'ties = "source"')]
)
def test_later_events_change_no_earlier_fingerprint(tmp_path, protocol, settings):
    rows = random_rows(1)
    earlier = [row for row in rows if row[2] < 40]
    assert any(time == 40 for *_, time in rows)
    then = split_with(tmp_path, earlier, protocol, settings, least=3)
    now = split_with(tmp_path, rows, protocol, settings, as_of=moment(40), least=3)
    assert now.output.digest == then.output.digest


def test_a_date_before_all_events_is_named(tmp_path):
    with pytest.raises(SeqbenchError, match="no events before 2023-11-14T22:13:20"):
        split_with(tmp_path, visits("u", "abc"), "caser", as_of=moment(0))


@pytest.mark.parametrize("ties", ["source", "shuffled"])
def test_the_test_period_changes_nothing_that_is_fitted(tmp_path, ties):
    def fitted(rows):
        settings = (
            f"validation_from = {moment(35).isoformat()}\ntest_from = {moment(45).isoformat()}"
        )
        files = split_with(tmp_path, rows, "global-time", f'{settings}\nties = "{ties}"', least=4)
        split, log = files.split, files.split.fitted("test")
        arrays = (log.items, log.gaps, log.offsets, *vars(split.queries["validation"]).values())
        return split.task, catalogue(files), [np.asarray(array).tolist() for array in arrays]

    rows = random_rows(2)
    future = [(user, item, 45 + time) for user, item, time in random_rows(3)]
    random.Random(0).shuffle(future)
    assert fitted(future + [row for row in rows if row[2] < 45]) == fitted(rows)


def test_first_keeps_the_earliest_of_repeats_not_the_first_row(tmp_path):
    rows = [("u", "a", 9), ("u", "b", 5), ("u", "a", 1), ("v", "a", 9)]
    files = split_with(tmp_path, rows, "caser", dataset='repeats = "first"')
    assert sequences(files) == {
        "u": [("a", 1, "train"), ("b", 5, "train")],
        "v": [("a", 9, "train")],
    }
    assert files.split.task.hide_seen


@pytest.mark.parametrize(("settings", "recall"), [("", 1), ('seen = "hidden"', 0)])
def test_a_repeat_can_be_hit_unless_hiding_is_asked_for(
    tmp_path, mlflow_client, capsys, settings, recall
):
    results = api.run(benchmark_with(tmp_path, visits("u", "AABA"), "leave-one-out", settings))
    assert figure(results, "pop", "recall_at_10") == recall
    assert ("seen items are ranked" in capsys.readouterr().err) == bool(recall)


def test_an_item_outside_the_catalogue_is_a_miss(tmp_path, mlflow_client):
    rows = visits("u", "abc") + visits("v", "cbX") + visits("w", "cab")
    settings = f"validation_from = {moment(1).isoformat()}\ntest_from = {moment(2).isoformat()}"
    results = api.run(benchmark_with(tmp_path, rows, "global-time", settings))
    assert figure(results, "pop", "recall_at_10") == pytest.approx(2 / 3)
    assert "X" not in results.lists().collect()["item"]

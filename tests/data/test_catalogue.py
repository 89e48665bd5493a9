"""With vectors, items that have no training event can be ranked, if they existed."""

import re
from datetime import UTC, datetime

import polars as pl
import pytest

from pipeline import api
from pipeline.api.audits import audit
from tests.datasets.reading import split_of
from tests.examples import START, figure
from tests.protocols.splits import benchmark_with, catalogue, given, queries, short, visits
from tests.text_model import write_text_model

CUTS = "validation_from = 2023-11-14T22:13:22Z\ntest_from = 2023-11-14T22:13:23Z\n"  # 2 s and 3 s.
DATE = datetime.fromtimestamp(START + 10, UTC)
ROWS = visits("u", "abcNa") + visits("v", "bcaXU")
# When each first existed: N and Q in the test period, L after the date. X has no row.
SINCE = {"a": -9, "b": -9, "c": None, "N": 3, "Q": 4, "L": 10, "U": None}
VECTORS = 'vectors = { path = "vectors.parquet", column = "embedding" }'
ITEMS = f'items = {{ path = "items.parquet", since = "since", available = "stock", {VECTORS} }}'


def describe(folder, since=SINCE, stock=True, shift=0.0):
    ids, dates = list(since), [None if one is None else START + one for one in since.values()]
    table = pl.DataFrame({"item": ids, "since": dates, "stock": stock, "genre": ids})
    table.write_parquet(folder / "items.parquet")
    vectors = pl.DataFrame({"item": ids, "embedding": [[ord(one) + shift, 100.0] for one in ids]})
    vectors.write_parquet(folder / "vectors.parquet")


def split(folder, rows=ROWS, protocol="global-time", date=DATE, dataset=ITEMS, **options):
    settings = CUTS + 'queries = "each-event"' if protocol == "global-time" else ""
    return split_of(
        benchmark_with(folder, rows, protocol, settings, dataset=dataset, **options), date
    )


def new_items(files):
    return "".join(sorted(catalogue(files)[files.items["fitted"].sum() :]))


def test_a_new_item_is_ranked_and_is_part_of_a_history(tmp_path):
    describe(tmp_path)
    files = split(tmp_path)
    assert (sorted(catalogue(files)[:3]), new_items(files)) == (list("abc"), "NQ")
    assert short(queries(files, "test"))[:2] == [("u", "abc", "N"), ("u", "abcN", "a")]
    vectors = files.split.task.vectors
    assert "".join(chr(round(100 * x / y)) for x, y in vectors) == "".join(catalogue(files))


def test_a_new_item_can_be_hit(tmp_path, mlflow_client):
    describe(tmp_path)
    path = benchmark_with(tmp_path, visits("u", "abcN"), "global-time", CUTS, dataset=ITEMS)
    figures = audit(path).splits["shop", "global-time"].figures
    assert figures["After filtering"]["New items in the catalogue"] == 2
    assert figures["Test"]["Share of targets unreachable"] == 0
    (tmp_path / "theirs.csv").write_text("user,item,rank\nu,N,1\n")
    assert figure(api.score(path, tmp_path / "theirs.csv", "theirs"), "theirs", "mrr_at_10") == 1


@pytest.mark.parametrize(
    ("protocol", "date", "expected"),
    [("global-time", None, "NQU"), ("leave-one-out", None, "LQ"), ("leave-one-out", DATE, "Q")],
)
def test_which_items_existed(tmp_path, protocol, date, expected):
    describe(tmp_path)
    assert new_items(split(tmp_path, protocol=protocol, date=date)) == expected


def test_without_vectors_no_item_is_added(tmp_path):
    describe(tmp_path)
    files = split(tmp_path, dataset='items = { path = "items.parquet", since = "since" }')
    assert (new_items(files), files.split.task.vectors) == ("", None)


def test_an_item_that_the_filter_drops_existed(tmp_path):
    describe(tmp_path)
    assert new_items(split(tmp_path, [*ROWS, ("v", "U", -1)], least=2)) == "NQU"


@pytest.mark.parametrize("ties", ["source", "shuffled"])
def test_held_out_events_move_no_item_of_the_catalogue(tmp_path, ties):
    describe(tmp_path, SINCE | dict.fromkeys("ABCDEFGH", 0))
    found = []
    for tested in ("A", "HGUL", "QCX"):
        rows, settings = visits("u", "abc" + tested), f'{CUTS}ties = "{ties}"'
        path = benchmark_with(tmp_path, rows, "global-time", settings, dataset=ITEMS)
        found.append(catalogue(split_of(path, DATE)))
    assert found[0] == found[1] == found[2]


def test_stock_and_later_products_change_no_fingerprint(tmp_path):
    def digests(**changes):
        describe(tmp_path, **changes)
        output = split(
            tmp_path, dataset=ITEMS.replace("since =", 'attributes = ["genre"], since =')
        ).output
        return output.digest, output.info["without_attributes"], output.info["item_digests"]

    whole, bare, aspects = digests()
    assert digests(stock=False) == (whole, bare, aspects)
    assert digests(since={"Y": 11, "Z": None} | SINCE) == (whole, bare, aspects)
    assert digests(since=SINCE | {"Y": 9})[1] != bare
    moved = digests(shift=0.5)
    assert (moved[0] != whole, moved[1], moved[2]["attributes"]) == (
        True,
        bare,
        aspects["attributes"],
    )
    assert moved[2]["vectors"] != aspects["vectors"]


def test_an_items_row_is_its_latest_before_the_cut(tmp_path):
    def found(*rows):
        path = benchmark_with(
            tmp_path,
            ROWS,
            "global-time",
            CUTS,
            dataset='items = { path = "events.csv", attributes = ["tag"] }',
        )
        lines = [f"{user},{item},{START + time},old\n" for user, item, time in ROWS]
        lines += [f"w,a,{START + time},{tag}\n" for time, tag in rows]
        (tmp_path / "events.csv").write_text("user,item,time,tag\n" + "".join(lines))
        files = split_of(path, DATE)
        return files.output.digest, files.items.filter(id="a")["attributes"].item().to_list()

    digest, (attribute,) = found((2.5, "new"), (3, "tested"), (20, "later"))
    assert attribute.endswith("new")
    assert found((2.5, "new"), (3, "other"), (20, "other")) == (digest, [attribute])


def test_under_given_a_test_event_describes_no_item_into_the_catalogue(tmp_path):
    describe(tmp_path, dict.fromkeys("abN", 0))
    items = f'items = {{ path = "t*.csv", title = "item", {VECTORS} }}'
    rows = {"train": visits("u", "ab") + visits("v", "ab", 8), "test": visits("u", "NX", 4)}
    assert new_items(split_of(given(tmp_path, dataset=items, **rows))) == "N"


def test_nor_does_it_in_parts_without_times(tmp_path):
    write_text_model(tmp_path / "model")
    items = 'items = { path = "t*.csv", text = ["item"], text_model = "model" }'
    rows = {"train": visits("u", "ab") + visits("v", "ab"), "test": visits("u", "NX")}
    path = given(tmp_path, dataset=items, **rows)
    path.write_text(re.sub(r"columns = .*", "columns = { time = false }", path.read_text()))
    assert new_items(split_of(path)) == ""

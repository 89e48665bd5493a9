from unittest.mock import Mock

import duckdb
import polars as pl
import pytest

from pipeline.errors import SeqbenchError
from tests.data.reading.samples import CLEAN, EVENTS, events, load, put

ACTIONS = "user,item,time,Kind,stars\nu,a,1,buy,5\nu,b,-,view,\nu,c,3,Buy ,3.5\nu,d,4,cart,4.0\n"


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ({"kind": "buy"}, "ac"),
        ({"kind": ["cart", "buy"]}, "acd"),
        ({"stars": [4, 5]}, "ad"),
        ({"stars": {"min": 4}, "kind": ["cart", "buy"]}, "ad"),
    ],
)
def test_the_row_filter(tmp_path, capfd, where, kept):
    assert "".join(row[1] for row in events(tmp_path, ACTIONS, where=where)) == kept
    assert f"keeps {len(kept)} of 4 rows" in capfd.readouterr().err


def test_ids_that_look_damaged_are_kept_and_pointed_out(tmp_path, capfd):
    rows = events(tmp_path, "user,item,time\nu,7,1\nu,7.0,2\nu,NULL,3\nu,8.0,4\n")
    assert [row[1] for row in rows] == ["7", "7.0", "NULL", "8.0"]
    assert "item ids such as '7.0', 'NULL' look damaged" in capfd.readouterr().err


def test_a_filter_that_keeps_nothing_shows_what_the_column_holds(tmp_path):
    with pytest.raises(
        SeqbenchError, match=r"keeps 0 of 4 rows; .* 'kind' is 'Buy', 'buy', 'cart'"
    ):
        events(tmp_path, ACTIONS, where={"kind": "x' OR '1'='1"})


@pytest.mark.parametrize("time", ["1700000000", "2023-11-14 22:13:20"])
def test_a_file_of_a_folder_may_have_no_row_that_is_kept(tmp_path, time):
    put(tmp_path, "in/1.csv", f"user,item,time,kind\nu,a,{time},view\n")
    put(tmp_path, "in/2.csv", f"user,item,time,kind\nu,b,{time},buy\n")
    assert load(tmp_path, "in", where={"kind": "buy"})[0] == [("u", "b", 17 * 10**17)]


def test_a_range_drops_no_row_for_lack_of_a_number(tmp_path):
    with pytest.raises(SeqbenchError, match="line 3, column 'stars': the cell is empty"):
        events(tmp_path, ACTIONS.replace("-", "2"), where={"stars": {"min": 4}})


def test_rows_without_times_keep_their_order(tmp_path):
    rows = events(tmp_path, "user,item\nu,b\nu,a\n", columns={"time": False})
    assert rows == [("u", "b", None), ("u", "a", None)]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"encoding": "klingon"}, "is no encoding"),
        ({"encoding": "zlib"}, "is no encoding"),
        ({"time_zone": "Mars"}, "is no time zone"),
        ({"time_format": "dd/mm/yyyy"}, "give a pattern"),
        ({"time_format": "%Y-%m-%d %H"}, "cannot be used"),
        ({"columns": {"user": "a", "item": "a"}}, "different columns"),
        ({"columns": {"user": 1}}, "every column by its place"),
        ({"separator": ",", "quote": ","}, "QUOTE must not appear"),
        ({"format": "pairs", "where": {"a": 1}}, "has no columns"),
    ],
)
def test_bad_settings_are_named(tmp_path, settings, message):
    with pytest.raises(SeqbenchError, match=message):
        events(tmp_path, CLEAN, **settings)


def described(folder, name, content=None, **settings):
    put(folder, "events.csv", CLEAN)
    if content:
        put(folder, name, content)
    return load(folder, "events.csv", items={"path": name} | settings)[1].rows()


def test_items_in_each_format(tmp_path, capfd):
    expected = [("007", "Bond", ["a", "b"]), ("7", None, [])]
    table = pl.DataFrame(expected, ["item", "name", "tags"], orient="row")
    table.write_parquet(tmp_path / "items.parquet")
    for name, content in {
        "items.parquet": None,
        "items.jsonl": table.write_ndjson(),
        "items.csv": "ID;Name;Tags\n007;Bond;b| a\n7;;\n007;Bond;a|b\n",
        "items.item": "item_id:token\tname:token_seq\ttags:token_seq\n007\tBond\ta b\n7\t\t\n",
    }.items():
        assert described(tmp_path, name, content, title="name", attributes=["tags"]) == expected
    assert "1 of 3 items, such as 'é x', are not in items.csv" in capfd.readouterr().err


def test_equal_values_in_two_columns_are_two_attributes(tmp_path):
    rows = described(tmp_path, "i.csv", "item,a,b\n7,x,x\n007,,y\n", attributes=["a", "b"])
    assert [row[2] for row in rows] == [["a=x", "b=x"], ["b=y"]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("item,a\n7,x\n7,y\n", "i.csv, line 3, column 'item': '7' was already described"),
        ("item,a\n7.0,x\n", "describes none of the events' items, such as '007'; it has '7.0'"),
    ],
)
def test_items_that_do_not_fit_are_refused(tmp_path, content, message):
    with pytest.raises(SeqbenchError, match=message):
        described(tmp_path, "i.csv", content, attributes=["a"])


def test_the_items_may_lie_among_the_events(tmp_path):
    put(tmp_path, "in/events.csv", CLEAN)
    put(tmp_path, "in/items.csv", "item\n7\n")
    assert len(load(tmp_path, "in", items={"path": "in/items.csv"})[0]) == 3


def test_reading_keeps_to_the_threads_setting(tmp_path, monkeypatch):
    monkeypatch.setenv("SEQBENCH_THREADS", "3")
    monkeypatch.setattr(duckdb, "connect", connect := Mock(wraps=duckdb.connect))
    assert events(tmp_path, CLEAN) == EVENTS
    assert connect.call_args.kwargs["config"]["threads"] == 3


def test_one_id_in_two_spellings_of_an_accent_is_pointed_out(tmp_path, capfd):
    assert len({row[1] for row in events(tmp_path, "user,item,time\nu,\xe9,1\nu,e\u0301,2\n")}) == 2
    assert "look damaged" in capfd.readouterr().err

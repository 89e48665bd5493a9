import random

import polars as pl
import pytest

from pipeline.data.item_rows import item_rows
from pipeline.datasets.files import Files
from pipeline.errors import SeqbenchError
from pipeline.settings import Settings
from tests.data.reading.samples import SECOND, load, put

EVENTS = "user,item,time\nu,a,1700000000\nu,b,1700000060\n"
MARCH_4 = 1709510400 * SECOND


def items(folder, content, dataset=None, **settings):
    put(folder, "events.csv", EVENTS)
    put(folder, "i.csv", content)
    return load(folder, "events.csv", items={"path": "i.csv"} | settings, **dataset or {})[1]


def vectors(folder, name, content):
    put(folder, "in/events.csv", EVENTS)
    if isinstance(content, pl.DataFrame):
        content.write_parquet(folder / "in" / name)
    else:
        put(folder, f"in/{name}", content)
    table = load(folder, "in", items={"vectors": {"path": f"in/{name}", "column": "v"}})[1]
    return dict(table.select("item", "vector").rows())


def test_text_joins_its_columns_and_may_be_missing(tmp_path):
    content = 'item,name,note\na, Red  shoe,"for\r\nrain"\nb,NA,hat\nc,,\n'
    table = items(tmp_path, content, {"missing": ["NA"]}, text=["name", "note"])
    assert table["text"].to_list() == ["Red shoe for rain", "hat", None]


def test_stock_is_a_word_or_a_count(tmp_path):
    cells = ["TRUE", "yes", "1 200", "In stock", "1.0", "false", "N", "0", "-2", "out_of_stock"]
    content = "item,s\n" + "".join(map("{},{}\n".format, "abcdefghij", cells))
    assert items(tmp_path, content, available="s")["available"].to_list() == [1] * 5 + [0] * 5
    for cell in ("soon", ""):
        with pytest.raises(SeqbenchError, match=r"i\.csv, line 3, column 's'"):
            items(tmp_path, f"item,s\na,1\nb,{cell}\n", available="s")


@pytest.mark.parametrize(
    ("cell", "dataset", "settings"),
    [
        ("2024-03-04", {}, {}),
        ("1709510400000", {"time_format": "seconds"}, {}),
        ("2024-03-04 01:00", {"time_zone": "Europe/Berlin"}, {}),
        ("04/03/2024", {}, {"time_format": "day-first"}),
    ],
)
def test_since_is_read_like_any_time(tmp_path, cell, dataset, settings):
    table = items(tmp_path, f"item,on\na,\nb,{cell}\n", dataset, since="on", **settings)
    assert table["since"].to_list() == [None, MARCH_4]


@pytest.mark.parametrize("cell", ["04/03/2024", "2031", "soon"])
def test_a_doubtful_since_is_refused(tmp_path, cell):
    with pytest.raises(SeqbenchError, match=r"i\.csv, line 3, column 'on'.*time_format"):
        items(tmp_path, f"item,on\na,\nb,{cell}\n", since="on")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"title": "name", "vectors": {"path": "v.csv", "column": "v"}}, "needs path"),
        ({"path": "i.csv", "text_model": "model"}, "needs the columns to embed"),
        ({"path": "events.csv", "item": "user"}, "leave out its `item`"),
    ],
)
def test_settings_that_would_do_nothing_are_refused(tmp_path, table, message):
    put(tmp_path, "events.csv", EVENTS)
    with pytest.raises(SeqbenchError, match=message):
        load(tmp_path, "events.csv", items=table)


def test_a_row_of_totals_is_no_item(tmp_path):
    with pytest.raises(SeqbenchError, match="line 4, column 'item': 'Total' looks like"):
        items(tmp_path, "item,s\na,1\nb,2\nTotal,3\n", available="s")


def test_a_fault_in_a_later_product_stops_no_earlier_date(tmp_path):
    put(tmp_path, "events.csv", EVENTS)
    put(tmp_path, "i.csv", "item,s,on\na,1,\nunsold,1,2024-03-03\nnext,?,2024-03-04\n")
    table = {"path": "i.csv", "available": "s", "since": "on"}
    source = Files.parse({"path": "events.csv", "items": table}, "shop")
    files = source.locate(Settings(), tmp_path, tmp_path)
    assert source.read_before(files, tmp_path, MARCH_4).items["item"].to_list() == ["a", "unsold"]
    with pytest.raises(SeqbenchError, match="line 4, column 's'"):
        source.read_before(files, tmp_path, MARCH_4 + 1)


def test_a_file_that_is_taken_for_items_is_named(tmp_path, capfd):
    put(tmp_path, "in/1.csv", EVENTS)
    put(tmp_path, "in/2.csv", "user,item,time\nv,a,1700000120\n")
    assert len(load(tmp_path, "in", items={"path": "in/2.csv"})[0]) == 2
    assert "not read as events, as `items` names them: in/2.csv" in capfd.readouterr().err


def test_vectors_in_each_format_and_with_no_other_table(tmp_path):
    expected = {"b": [1, -0.5], "new": [0, 2]}
    table = pl.DataFrame({"item": ["b", "new", "a"], "v": [[1.0, -0.5], [0.0, 2.0], None]})
    for place, (name, content) in enumerate(
        [
            ("v.parquet", table),
            ("v.parquet", table.cast({"v": pl.Array(pl.Float32, 2)})),
            ("v.jsonl", table.write_ndjson()),
            ("v.csv", 'id,v\nb,"[1.0, -0.5]"\nnew,"{0,2}"\na,\n'),
            ("v.csv", 'id,v\nb,"[ 1.\n -5e-1 ]"\nnew,0|2\n'),
            ("v.item", "item_id:token\tv:float_seq\nb\t1 -0.5\nnew\t0 2\n"),
        ]
    ):
        assert vectors(tmp_path / str(place), name, content) == expected


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("1 2 3", "a length of 3, and the others of 2"),
        ("[]", "a length of 0"),
        ("1 nan", "entry 2"),
        ("1e99 1", "entry 1"),
        ("1 x", "entry 2"),
        ("0,1 0,2", "entry 2"),
        ("[1,,2]", "entry 2"),
    ],
)
def test_a_bad_vector_names_its_row(tmp_path, cell, message):
    with pytest.raises(SeqbenchError, match=f"v.csv, line 2, column 'v': .*{message}"):
        vectors(tmp_path, "v.csv", f'item,v\nc,"{cell}"\na,1 2\nb,3 4\n')


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([[1.0, 2.0], [1.0, None]], "row 2, column 'v': entry 2"),
        ([[[1.0]], [[2.0]]], "not a flat list"),
        ([1.0, 2.0], "a whole list"),
        ([None, None], "describes none"),
    ],
)
def test_bad_typed_vectors_are_refused(tmp_path, cells, message):
    with pytest.raises(SeqbenchError, match=message):
        vectors(tmp_path, "v.parquet", pl.DataFrame({"item": ["a", "b"], "v": cells}))


def test_an_item_has_one_vector(tmp_path):
    with pytest.raises(SeqbenchError, match="line 4, column 'item': 'a' was already described"):
        vectors(tmp_path, "v.csv", "item,v\na,1 2\na,1 2\na,1 3\n")


LINES = ["u,a,1,x,1", "v,a,2,x,1", "u,a,3,y,1", "u,a,4,x,1", "u,a,5,z,0"]
LINES += ["u,b,2,p,1", "v,b,2,q,1", "v,b,3,q,1"]


def from_events(folder, lines, **settings):
    for part in range(2):
        put(folder, f"in/{part}.csv", "\n".join(["user,item,time,name,n", *lines[part::2], ""]))
    return load(folder, "in", where={"n": 1}, items={"path": "in", "text": ["name"]} | settings)


@pytest.mark.parametrize("seed", range(4))
def test_the_events_describe_an_item_at_each_change_in_any_order(tmp_path, seed):
    events, table, _ = from_events(tmp_path, random.Random(seed).sample(LINES, len(LINES)))
    assert len(events) == 7
    changes = [("a", "x", 1), ("a", "y", 3), ("a", "x", 4), ("b", "q", 2)]
    assert table.select("item", "text", pl.col("time") // SECOND).rows() == changes


def test_the_latest_row_before_a_time_counts(tmp_path):
    put(tmp_path, "v.csv", "item,v\nb,1 2\n")
    table = from_events(tmp_path, LINES, vectors={"path": "v.csv", "column": "v"})[1]
    table.write_parquet(path := tmp_path / "items.parquet")

    def before(time):
        return item_rows(path, time).select("item", "text", "vector").rows()

    assert before(2 * SECOND) == [("a", "x", None), ("b", None, [1, 2])]
    assert before(4 * SECOND) == [("a", "y", None), ("b", "q", [1, 2])]
    assert before(None) == [("a", "x", None), ("b", "q", [1, 2])]


def test_events_without_times_must_agree_on_an_item(tmp_path):
    settings = {"columns": {"time": False}, "items": {"path": "e.csv", "attributes": ["tag"]}}
    put(tmp_path, "e.csv", "user,item,tag\nu,a,x\nv,a,x\n")
    assert load(tmp_path, "e.csv", **settings)[1].rows() == [("a", None, ["x"])]
    put(tmp_path, "e.csv", "user,item,tag\nu,a,x\nv,a,y\n")
    with pytest.raises(SeqbenchError, match="line 3, column 'item': 'a' was already described"):
        load(tmp_path, "e.csv", **settings)


def test_a_baskets_list_describes_no_item(tmp_path):
    put(tmp_path, "e.jsonl", '{"user": 1, "item": [1, 2], "time": 1, "tag": ["x", "y"]}\n')
    with pytest.raises(SeqbenchError, match="a row of several items"):
        load(tmp_path, "e.jsonl", items={"path": "e.jsonl", "attributes": ["tag"]})


@pytest.mark.parametrize("word", ["NaN", "-Infinity"])
def test_what_python_writes_into_json_for_no_number_names_its_line(tmp_path, word):
    content = f'{{"item": "a", "v": [1, 2]}}\n{{"item": "b", "v": [1, {word}]}}\n'
    with pytest.raises(SeqbenchError, match=r"v\.jsonl, line 2, column 'v': .*entry 2"):
        vectors(tmp_path, "v.jsonl", content)

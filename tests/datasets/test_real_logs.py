"""Small logs with the traits of public ones. Most hold the same six events."""

import bz2
import gzip
import io
import json
import lzma
import zipfile
from datetime import date, datetime

import polars as pl
import pyarrow as pa
import pytest

from pipeline.errors import SeqbenchError
from tests.data.reading.samples import SECOND, events, load, put

START = 1_700_000_000
ROWS = [
    (user, item, START + step)
    for user, items in (("u1", "abc"), ("u2", "bca"))
    for step, item in enumerate(items)
]
SIX = [(user, item, time * SECOND) for user, item, time in ROWS]
CSV = "user,item,time\n" + "".join(f"{user},{item},{time}\n" for user, item, time in ROWS)
TABLE = pl.DataFrame(ROWS, ["user", "item", "time"], orient="row")


def titled(separator, titles):
    lines = zip(CSV.splitlines(), ["title", *titles], strict=True)
    return "".join(f"{line},{title}\n" for line, title in lines).replace(",", separator)


@pytest.mark.parametrize("separator", ["\t", ","])
@pytest.mark.parametrize("closing", [2, 4])
def test_two_stray_quotes_swallow_no_rows(tmp_path, separator, closing):
    titles = ["x", '"Open', "x", "x", "x", "x"]
    titles[closing] = 'Mix 12"'
    with pytest.raises(SeqbenchError, match=r'line 3: .* set quote = ""'):
        events(tmp_path, titled(separator, titles))
    assert events(tmp_path, titled(separator, titles), quote="") == SIX
    assert len(events(tmp_path, titled(separator, titles), quote='"')) == 7 - closing


@pytest.mark.parametrize("first", ["u1,a\nu1,b\n", "A title\n"])
def test_without_a_header_no_short_row_is_a_title(tmp_path, first):
    with pytest.raises(SeqbenchError, match="line 1 has no column"):
        events(tmp_path, f"{first}u1,c,3\nu1,d,4\n", columns={"user": 1, "item": 2, "time": 3})


def test_a_file_without_a_header_is_told_so(tmp_path):
    body = CSV.partition("\n")[2]
    with pytest.raises(SeqbenchError, match=r"no header.*user = 1"):
        events(tmp_path, body)
    assert (
        events(tmp_path, body.replace(",", " "), columns={"user": 1, "item": 2, "time": 3}) == SIX
    )


def test_spaces_separate_only_if_nothing_else_does(tmp_path):
    assert events(tmp_path, CSV.replace(",", " ")) == SIX
    assert events(tmp_path, "By user item and time\n" + CSV) == SIX


def zipped(**members):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


def parquet(table):
    table.write_parquet(content := io.BytesIO())
    return content.getvalue()


PACKED = {
    "a.csv.bz2": bz2.compress(CSV.encode()),
    "a.csv.xz": lzma.compress(CSV.encode()),
    "a.jsonl.zst": pa.compress(TABLE.write_ndjson().encode(), "zstd", asbytes=True),
    "a.zip": zipped(
        **{"x/": "", "x/a.jsonl": TABLE.write_ndjson(), "__MACOSX/._a": "", "README": ""}
    ),
    "part-00000": gzip.compress(CSV.encode()),
    "part-00001": parquet(TABLE),
    "a.parquet.gz": gzip.compress(parquet(TABLE)),
}


@pytest.mark.parametrize("name", PACKED)
def test_packed_files_are_read(tmp_path, name):
    assert events(tmp_path, PACKED[name], name) == SIX


def test_an_archive_of_several_files_is_refused(tmp_path):
    with pytest.raises(SeqbenchError, match=r"a\.zip: it holds 2 files, not one; unpack it"):
        events(tmp_path, zipped(a=CSV, b=CSV), "a.zip")


@pytest.mark.parametrize("shape", [("item", "time"), (pl.struct("item", "time").alias("events"),)])
def test_a_row_may_hold_a_list_of_events(tmp_path, shape):
    table = TABLE.group_by("user", maintain_order=True).agg(*shape)
    assert events(tmp_path, parquet(table), "a.parquet") == SIX
    assert events(tmp_path, table.write_ndjson(), "a.jsonl") == SIX


def test_a_basket_shares_its_time(tmp_path):
    line = '{"user": 1, "item": [7, 8], "time": 5}\n{"user": 2, "item": [], "time": 5}'
    assert events(tmp_path, line, "a.jsonl") == [("1", "7", 5 * SECOND), ("1", "8", 5 * SECOND)]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"item": [1, 2], "time": [1]}, "'time': .* is not as long as the list of items"),
        ({"e": [{"item": 1}, {"time": 1, "item": 2}]}, "'time': the cell is empty"),
        ({"item": [[1]], "time": 1}, "'item': .* is not one value"),
        ({"item": [1, {"a": 1}], "time": 1}, "'item': .* is not one value"),
        ({"item": 1, "time": [1, 2]}, "'time': .* is not one value"),
    ],
)
def test_lists_that_do_not_line_up_are_refused(tmp_path, row, message):
    with pytest.raises(SeqbenchError, match=f"line 1, column {message}"):
        events(tmp_path, json.dumps({"user": "u"} | row) + "\n", "a.jsonl")


def test_pythons_syntax_is_named(tmp_path):
    with pytest.raises(SeqbenchError, match=r"line 1, .*Python's syntax"):
        events(tmp_path, "{'user': 'u', 'item': 'i', 'time': 1}\n", "a.json")


@pytest.mark.parametrize("marker", ["NA", "\\N", "null", "-1", "(not set)"])
def test_a_marker_of_no_user_never_becomes_the_busiest_user(tmp_path, marker):
    put(tmp_path, "a.csv", CSV + f"{marker},a,{START}\n" * 4)
    with pytest.raises(SeqbenchError, match=r"line 8, .* more rows than any other user.*missing"):
        load(tmp_path, "a.csv")
    with pytest.raises(SeqbenchError, match=r"line 8, .* means no id.*without_id"):
        load(tmp_path, "a.csv", missing=[marker])
    assert load(tmp_path, "a.csv", missing=[marker], without_id="drop")[::2] == (SIX, {"no_id": 4})
    assert len(load(tmp_path, "a.csv", missing=[])[0]) == 10


def test_rows_without_an_id_can_be_left_out(tmp_path, capfd):
    put(tmp_path, "a.csv", CSV + ",a,never\nu1, ,1\n")
    put(tmp_path, "i.jsonl", '{"id": "a"}\n{"name": "b"}\n')
    with pytest.raises(SeqbenchError, match=r'line 8, .* empty; .* without_id = "drop"'):
        load(tmp_path, "a.csv")
    rows, items, left_out = load(tmp_path, "a.csv", without_id="drop", items={"path": "i.jsonl"})
    assert (rows, items["item"].to_list(), left_out) == (SIX, ["a"], {"no_id": 2})
    assert "1 rows of i.jsonl have no id" in capfd.readouterr().err


def test_a_session_stands_in_for_a_missing_user_and_is_no_other_user(tmp_path):
    content = "user,item,time,visit\n7,a,0,\nNA,b,0,7\n,c,0,NA\n"
    settings = {"columns": {"session": "visit"}, "missing": ["NA"], "without_id": "session"}
    assert events(tmp_path, content, **settings) == [
        ("7", "a", 0, None),
        ("session:7", "b", 0, "7"),
    ]


ORDERS = """user,item,time,invoice,shipped
u,a,2024-03-01 23:30,C1,2024-02-29
u,b,2024-03-02 00:00,c2,2024-03-01
u,c,2024-03-02 23:59:59.999999999,3,2024-03-05
u,d,2024-03-03 00:00,,2024-03-09
"""


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ({"invoice": {"not": ["c1", 3]}}, "bd"),
        ({"invoice": {"not": ""}}, "abc"),
        ({"invoice": {"prefix": "C"}}, "ab"),
        ({"invoice": {"prefix": ["C", "3"], "not": "C2"}}, "ac"),
        ({"invoice": {"not": {"prefix": "C"}}}, "cd"),
        ({"time": {"min": date(2024, 3, 2), "max": date(2024, 3, 2)}}, "bc"),
        ({"time": {"max": datetime(2024, 3, 2)}}, "ab"),
        ({"time": {"min": "2024-03-02T00:00:00Z"}}, "cd"),
        ({"shipped": {"min": "2024-03-01", "max": "2024-03-05"}}, "bc"),
    ],
)
def test_where_takes_not_prefixes_and_dates(tmp_path, where, kept):
    rows = events(tmp_path, ORDERS, where=where, time_zone="Europe/Berlin")
    assert "".join(row[1] for row in rows) == kept


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_folders_become_columns(tmp_path, ending):
    table = pl.DataFrame({"user": ["u"], "item": ["i"]})
    for folder in ("dt=1970-01-02/shop=a%20b", "dt=1970-01-03/shop=a%20b", "dt=1970-01-04/shop=c"):
        put(
            tmp_path,
            f"in/{folder}/0.{ending}",
            table.write_csv() if ending == "csv" else parquet(table),
        )
    rows, _, left_out = load(tmp_path, "in", columns={"time": "dt"}, where={"shop": "a b"})
    assert ([row[2] // SECOND for row in rows], left_out) == ([86_400, 172_800], {"where": 1})


def test_a_files_own_column_outranks_its_folders(tmp_path):
    put(tmp_path, "in/item=z/a.csv", CSV)
    assert load(tmp_path, "in")[0] == SIX


def attributes(folder, name, content, **settings):
    put(folder, "a.csv", CSV)
    put(folder, name, content)
    items = {"path": name, "attributes": ["tags"]} | settings
    return load(folder, "a.csv", items=items)[1]["attributes"].to_list()


@pytest.mark.parametrize(
    ("cell", "values"),
    [
        ("['y', 'x']", ["x", "y"]),
        ("['y' 'x']", ["x", "y"]),
        ("""[["Top", "a, b"], ["Top", "it's"], null]""", ["Top", "a, b", "it's"]),
        ("[Sci Fi, Drama]", ["Drama", "Sci Fi"]),
        ("{x,y}", ["x", "y"]),
        ("[ 1 20]", ["1", "20"]),
        ("[]", []),
        ("Paris, France", ["Paris, France"]),
        ("[a]|[b]", ["[a]", "[b]"]),
    ],
)
def test_a_cell_may_hold_a_written_list(tmp_path, cell, values):
    content = pl.DataFrame({"item": ["a"], "tags": [cell]}).write_csv()
    assert attributes(tmp_path, "i.csv", content) == [values]


def test_nested_lists_are_flattened(tmp_path):
    table = pl.DataFrame({"item": ["a", "b"], "tags": [[["Top", "é"], ["Top"]], []]})
    assert attributes(tmp_path, "i.parquet", parquet(table)) == [["Top", "é"], []]
    lines = "".join(json.dumps(row) + "\n" for row in table.to_dicts())
    assert attributes(tmp_path, "i.jsonl", lines) == [["Top", "é"], []]


@pytest.mark.parametrize(("mark", "other"), [(",", "y, x"), (",", "x"), (";", "y")])
def test_another_separator_of_values_is_asked_for(tmp_path, mark, other):
    content = pl.DataFrame({"item": ["a", "b"], "tags": [f"x{mark} y", other]}).write_csv()
    with pytest.raises(SeqbenchError, match=f'line 2, .* split_on = "{mark}"'):
        attributes(tmp_path, "i.csv", content)
    assert attributes(tmp_path, "i.csv", content, split_on=mark)[0] == ["x", "y"]
    assert attributes(tmp_path, "i.csv", content, split_on="")[0] == [f"x{mark} y"]

import gzip
import json
from datetime import date

import polars as pl
import pytest

from pipeline.errors import SeqbenchError
from tests.data.reading.samples import EVENTS, SECOND, events, load

JSON_LINES = "".join(
    json.dumps({"User": user, "item": item, "time": time // SECOND}) + "\n"
    for user, item, time in EVENTS
)


def parquet(folder, **columns):
    pl.DataFrame({"user": ["u"], "item": ["i"], "time": [1]} | columns).write_parquet(
        folder / "events.parquet"
    )
    return load(folder, "events.parquet")[0][0]


def test_json_lines(tmp_path):
    assert events(tmp_path, JSON_LINES, "events.jsonl") == EVENTS
    saved = "\ufeff" + JSON_LINES.replace("\n", "\r\n \r\n")
    assert events(tmp_path, gzip.compress(saved.encode()), "events.jsonl.gz") == EVENTS


def test_json_numbers_lose_no_digit(tmp_path):
    line = '{"user": 12345678901234567890123, "item": 7, "time": 1700000000.123456789}\n'
    expected = ("12345678901234567890123", "7", 1700000000123456789)
    assert events(tmp_path, line, "events.jsonl") == [expected]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"User": "u", "item": "i", "ti', "line 5, column 28"),
        ('{"User": "u", "item": "i"}', "line 5, column 'time': the cell is empty"),
        ('{"User": "u", "item": null, "time": 1}', "line 5, column 'item': the cell is empty"),
        ('{"User": "u", "item": ["a"], "time": 1}', "line 5, column 'item': .* is not one value"),
    ],
)
def test_a_bad_json_line_is_an_error(tmp_path, line, message):
    with pytest.raises(SeqbenchError, match=f"events.jsonl, {message}"):
        events(tmp_path, f"{JSON_LINES}\n{line}\n", "events.jsonl")


@pytest.mark.parametrize("indent", [None, 1])
def test_a_json_array_is_refused_with_the_rule(tmp_path, indent):
    with pytest.raises(SeqbenchError, match="one whole object on each line"):
        events(tmp_path, json.dumps([{"user": 1}], indent=indent) + "\n", "events.json")


@pytest.mark.parametrize(
    ("time", "expected"),
    [
        (pl.Series([1700000000123456789]).cast(pl.Datetime("ns")), 1700000000123456789),
        (pl.Series([-1]).cast(pl.Datetime("ns")), -1),
        (pl.Series([1700000000123]).cast(pl.Datetime("ms", "Asia/Tokyo")), 1700000000123000000),
        ([date(1970, 1, 2)], 86_400 * SECOND),
        ([1700000000.5], 1700000000500000000),
        ([1.7e18], 1700000000 * SECOND),
        (["1970-01-01T00:00:01Z"], SECOND),
    ],
)
def test_parquet_times(tmp_path, time, expected):
    assert parquet(tmp_path, time=time)[2] == expected


def test_parquet_ids_become_text(tmp_path):
    assert parquet(tmp_path, user=[2**62 + 1], item=[7.0])[:2] == (str(2**62 + 1), "7")


@pytest.mark.parametrize(
    "columns",
    [
        {"item": [7.5]},
        {"item": [1e17]},
        {"item": [float("nan")]},
        {"user": [[1]]},
        {"item": [None]},
        {"time": [date(9999, 1, 1)]},
        {"time": pl.Series([2**31 - 1], dtype=pl.Int32).cast(pl.Date)},
        {"time": [True]},
    ],
)
def test_a_bad_parquet_cell_is_an_error(tmp_path, columns):
    with pytest.raises(
        SeqbenchError, match=f"events.parquet, row 1, column '{next(iter(columns))}'"
    ):
        parquet(tmp_path, **columns)


def test_recbole_files_need_no_settings(tmp_path):
    content = 'user_id:token\titem_id:token\ttimestamp:float\n1\t"a\t5.0\n'
    assert events(tmp_path, content, "shop.inter") == [("1", '"a', 5 * SECOND)]


@pytest.mark.parametrize(
    ("form", "content"), [("pairs", "u 02 1\nu 1 1\n"), ("sequences", "u 02 1\n")]
)
def test_research_formats_keep_the_order(tmp_path, form, content):
    assert events(tmp_path, content, "a.txt", format=form) == [("u", "02", None), ("u", "1", None)]


def test_a_workbook_is_refused_unopened(tmp_path):
    with pytest.raises(SeqbenchError, match=r"\.xlsx files are not read"):
        events(tmp_path, b"PK\x03\x04", "events.xlsx")


@pytest.mark.parametrize("kind", [pl.String, pl.Categorical, pl.Enum(["", "u"]), pl.Binary])
def test_an_empty_id_is_refused_whatever_its_type(tmp_path, kind):
    rows = pl.DataFrame({"user": pl.Series(["u", ""]).cast(kind), "item": "i", "time": 1})
    rows.write_parquet(tmp_path / "events.parquet")
    with pytest.raises(SeqbenchError, match="row 2, column 'user': the cell is empty"):
        load(tmp_path, "events.parquet")

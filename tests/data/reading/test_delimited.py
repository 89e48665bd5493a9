import csv
import gzip
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.data.reading import text
from pipeline.errors import SeqbenchError
from tests.data.reading.samples import CLEAN, EVENTS, events, load, put

HEADER, BODY = CLEAN.split("\n", 1)
SAVED = {
    "clean": CLEAN,
    **{f"separator {mark!r}": CLEAN.replace(",", mark) for mark in ("\t", ";", "|", "::", ", ")},
    "spaces in the header only": "user, item, time\n" + BODY,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed endings": CLEAN.replace("\n", "\r\n", 2),
    "no last ending": CLEAN.rstrip(),
    "header case and spaces": " User ID ,ITEM,  Timestamp\n" + BODY,
    "empty rows": "\n" + CLEAN.replace("\n", '\n\n,,\n \t\n"","",""\n'),
    "titles": 'sep=,\nSales "by user, 2023",,\n\n' + CLEAN,
    "all quoted": '"' + CLEAN.rstrip().replace(",", '","').replace("\n", '"\n"') + '"\n',
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in the rows only": f"{HEADER}\n" + BODY.replace("\n", ",\n"),
    "other columns": f"{HEADER},note\n" + BODY.replace("\n", ',"a, b\nc"\n'),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_result(tmp_path, way):
    assert events(tmp_path, SAVED[way]) == EVENTS


def test_gzip_and_odd_names(tmp_path):
    assert events(tmp_path, gzip.compress(CLEAN.encode()), "it's [1] *.TSV.gz") == EVENTS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named_not_guessed(tmp_path, encoding):
    with pytest.raises(
        SeqbenchError, match=r"events.csv, line [14], column [14]: not utf-8.*`encoding`"
    ):
        events(tmp_path, CLEAN.encode(encoding))
    assert events(tmp_path, CLEAN.encode(encoding), encoding=encoding) == EVENTS


def test_columns_by_place_need_no_header(tmp_path):
    assert events(tmp_path, BODY, columns={"user": 1, "item": 2, "time": 3}) == EVENTS


def test_column_names_stay_text(tmp_path):
    names = {"user": "^u.*$", "item": "*", "time": "t'); DROP TABLE x; --"}
    assert events(tmp_path, ",".join(names.values()) + "\n" + BODY, columns=names) == EVENTS


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.lists(st.text('01aé,;"\\#. NULL', min_size=1).filter(str.strip), min_size=1, max_size=6))
def test_ids_are_kept_exactly_as_written(tmp_path_factory, ids):
    ids = [*ids, "NULL", "nan", "1e3", "1.0", "#1"]
    content = io.StringIO()
    csv.writer(content).writerows([("user", "item", "time"), *((one, one, 1) for one in ids)])
    rows = events(tmp_path_factory.mktemp("ids"), content.getvalue(), id_spaces="keep", missing=[])
    assert [row[:2] for row in rows] == [(one, one) for one in ids]


def test_ids_that_differ_only_by_spaces_are_ambiguous(tmp_path):
    content = CLEAN.replace("ann,7", "ann ,7")
    with pytest.raises(SeqbenchError, match=r"line 3, column 'user': 'ann ' .*id_spaces"):
        events(tmp_path, content)
    assert events(tmp_path, content, id_spaces="strip") == EVENTS
    assert events(tmp_path, content, id_spaces="keep")[1][0] == "ann "


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("u,i,-", "line 3, column 'time': '-' is not a time"),
        ("u,i,", "line 3, column 'time': the cell is empty"),
        (",i,1700000000", "line 3, column 'user': the cell is empty"),
        ("u, ,1700000000", "line 3, column 'item': the cell is empty"),
        ("u,i", "line 3, column 'time': the row is cut off"),
        ("u,i,1700000000,x", "line 3, column 4: the row has 4 cells, not 3"),
        ('u,"i,1700000000', "line 3: a quoted cell is not closed"),
        ('"u,i,1700000000', "line 3: a quoted cell is not closed"),
        ('u,i,"1700000000', "line 3: a quoted cell is not closed"),
        ('u,i,1700000000,"', "line 3: a quoted cell is not closed"),
        ("user,item,time", "line 3, column 'time': 'time' is not a time"),
    ],
)
def test_a_bad_row_is_an_error_with_file_line_and_column(tmp_path, row, message):
    with pytest.raises(SeqbenchError, match=f"^events.csv, {message}"):
        events(tmp_path, f"{HEADER}\nu,i,1700000000\n{row}\n{BODY}")


def test_lines_are_counted_as_an_editor_shows_them(tmp_path):
    content = f'Title\n\n{HEADER}\n,,\n\nu,"two\nlines",1\n \nu,i,x\n'
    with pytest.raises(SeqbenchError, match="line 9, column 'time'"):
        events(tmp_path, content)


def test_a_missing_column_is_named_beside_those_there_are(tmp_path):
    with pytest.raises(
        SeqbenchError, match=r"no column 'sku'; its columns are 'user', 'item', 'ti"
    ):
        events(tmp_path, "Title\n" + CLEAN.replace(",", ";"), columns={"item": "sku"})


def test_two_columns_of_one_name_are_ambiguous(tmp_path):
    with pytest.raises(SeqbenchError, match="2 columns named 'item'"):
        events(tmp_path, "user,item,item,time\nu,a,b,1\n")


def test_a_long_line_is_refused(tmp_path):
    with pytest.raises(SeqbenchError, match="line 5: longer than the limit"):
        events(tmp_path, CLEAN + "u," + "i" * text.MAX_LINE + ",1\n")


def test_a_file_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "_ALWAYS_UNPACKED", 1000)
    with pytest.raises(SeqbenchError, match="unpacks to more than the limit"):
        events(tmp_path, gzip.compress((CLEAN + "\n" * 3_000_000).encode()), "events.csv.gz")


def test_rows_are_whole_across_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr("pipeline.data.reading.text.MAX_LINE", 100)
    assert events(tmp_path, CLEAN + (BODY + ",,\n").replace("\n", "\r\n") * 50) == EVENTS * 51


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("customer,item,time\nann,a,1\n", 'columns = { user = "..." }$'),
        ("user,item\nann,a\n", 'columns = { time = "..." }, or time = false'),
    ],
)
def test_a_missing_column_names_the_setting_for_it(tmp_path, text, advice):
    with pytest.raises(SeqbenchError, match=advice):
        events(tmp_path, text)


def test_a_file_of_one_column_may_have_empty_rows(tmp_path):
    put(tmp_path, "events.csv", CLEAN)
    put(tmp_path, "items.csv", "item\n007\n\n7\n\n")
    items = load(tmp_path, "events.csv", items={"path": "items.csv"})[1]
    assert items["item"].to_list() == ["007", "7"]

"""Kinds, sessions, values and a second time, from the files to the split; and the rows left out."""

import random

import numpy as np
import polars as pl
import pytest

from pipeline import api
from pipeline.api.audits import audit
from pipeline.data import details, event_writer
from pipeline.errors import SeqbenchError
from tests.data.reading.samples import events, put
from tests.datasets.reading import UNFILTERED, split_of
from tests.protocols.splits import parts

COLUMNS = 'columns = { kind = "action", session = "visit", values = ["price"] }\n'
HEADER = "user,item,time,action,visit,price\n"


def shop(folder, files, settings=COLUMNS + UNFILTERED, protocol=""):
    for old in folder.glob("in/*"):
        old.unlink()
    for number, content in enumerate(files):
        put(folder, f"in/{number}.csv", content)
    return put(
        folder,
        "shop.toml",
        f'[[datasets]]\nname = "shop"\npath = "in"\n{settings}\n'
        f'[[protocols]]\nname = "leave-one-out"\n{protocol}',
    )


def test_the_export_has_each_events_columns(tmp_path):
    rows = "u,c,3,buy,s2,2.5\nu,a,1,view,s1,\nu,b,2,view,,1\n"
    (path,) = api.split(shop(tmp_path, [HEADER + rows]), tmp_path / "out")
    table = pl.read_parquet(path).drop("time")
    assert table.columns == ["user", "item", "part", "kind", "session", "value:price"]
    assert table.rows() == [
        ("u", "a", "train", "view", "s1", None),
        ("u", "b", "validation", "view", None, 1),
        ("u", "c", "test", "buy", "s2", 2.5),
    ]


def test_the_fingerprint_covers_each_column(tmp_path):
    def fingerprint(last):
        return split_of(shop(tmp_path, [f"{HEADER}u,a,1,view,s,1\nu,b,2,{last}\n"])).output.digest

    assert (
        len(set(map(fingerprint, ["view,s,1", "buy,s,1", "view,t,1", "view,s,2", "view,s,"]))) == 5
    )


@pytest.mark.parametrize("repeats", ["keep", "first"])
def test_a_view_and_a_purchase_in_one_second_are_two_events_in_any_order(tmp_path, repeats):
    rng, settings = random.Random(0), f'{COLUMNS}{UNFILTERED}repeats = "{repeats}"'
    rows = [
        f"u{user},{item},{time},{kind},s{price},{price}\n"
        for user in range(40)
        for item, time, price in (("a", 1, 1), ("a", 1, 2), ("b", 2, 1))
        for kind in ("view", "buy")
    ]
    found = []
    for files in (1, 2, 5):
        rng.shuffle(rows)
        contents = [HEADER + "".join(rows[file::files]) for file in range(files)]
        found.append(split_of(shop(tmp_path, contents, settings)))
    assert len({files.output.digest for files in found}) == 1
    table = found[0].scan().collect()
    assert len(table) == {"keep": 240, "first": 160}[repeats]
    assert 10 < len(table.filter(part="test", kind="buy")) < 30


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (",s,1", "'action': the cell is empty"),
        ("view,s,free", "'price': 'free' is not a number"),
        ("view,s,inf", "'price': 'inf' is not a number"),
        ('view,s,"1,500"', "'price': '1,500' is not a number"),
    ],
)
def test_a_bad_kind_or_value_is_named(tmp_path, cells, message):
    with pytest.raises(SeqbenchError, match=f"line 2, column {message}"):
        events(
            tmp_path, f"{HEADER}u,a,1,{cells}\n", columns={"kind": "action", "values": ["price"]}
        )


@pytest.mark.parametrize(
    "offsets",
    [("900", "1000", "20000"), ("9:05", "10:00:00", "23:00"), tuple(2**60 + n for n in range(3))],
)
def test_a_second_time_orders_the_firsts_ties(tmp_path, offsets):
    rows = [f"s{n},{'abc'[at]},2020-05-09,{offsets[at]}\n" for n in range(9) for at in (2, 0, 1)]
    files = ["user,item,time,offset\n" + "".join(rows)]
    with pytest.raises(SeqbenchError, match=r"9 of 9 users .* time = \["):
        split_of(shop(tmp_path, files, UNFILTERED))
    settings = UNFILTERED + 'columns = { time = ["time", "offset"] }'
    for ties in ("auto", "source"):
        split = split_of(shop(tmp_path, files, settings, f'ties = "{ties}"'))
        assert set(parts(split).values()) == {"a|b|c"}


def test_every_row_is_kept_or_counted(tmp_path, capfd):
    first = "user,item,time,n\nu,a,1,1\nu,b,2,1\nu,a,3,1\nu,c,4,0\n,c,4,1\n,d,4,1\n"
    second = "user,item,time,n\nu,b,2,1\nv,a,1,1\nu,c,5,1\nu,d,99,1\n"
    settings = """where = { n = { min = 1 } }\nwithout_id = "drop"\nrepeats = "first"
        min_user_events = 2\nmin_item_events = 1"""
    found = audit(shop(tmp_path, [first, second, second], settings), as_of="1970-01-01T00:01:00")
    assert found.splits["shop", "leave-one-out"].figures["Rows"] == {
        "Read": 14,
        "Left out in copies of a file": 4,
        "Left out by `where`": 1,
        "Left out without an id": 2,
        "Left out also in an earlier file": 1,
        "Left out at or after the date": 1,
        "Left out as repeats": 1,
        "Left out by the cold filter": 1,
        "Kept": 3,
    }
    assert "3 of 14 rows are kept. Left out: 4 in copies of a file; 1 by" in capfd.readouterr().err


@pytest.mark.parametrize("cell", ["1250.5", "1250,5", "1,250.50", "1.250,5", "1\xa0250,50"])
def test_a_value_may_be_written_in_any_unambiguous_way(tmp_path, cell):
    rows = events(tmp_path, f'{HEADER}u,a,1,view,s,"{cell}"\n', columns={"values": ["price"]})
    assert rows[0][-1] == 1250.5


def test_blocks_of_users_change_no_events_columns(tmp_path, monkeypatch):
    rng = random.Random(0)
    rows = [
        (f"u{rng.randrange(30)}", "a", n, "view", f"s{n}", n) for n in rng.sample(range(99), 99)
    ]
    path = shop(
        tmp_path, [HEADER + "".join(",".join(map(str, row)) + "\n" for row in rows)], COLUMNS
    )
    whole = split_of(path).output
    monkeypatch.setenv("SEQBENCH_STORE", str(tmp_path / "another store"))
    monkeypatch.setattr(event_writer, "EVENTS_AT_ONCE", 7)
    monkeypatch.setattr(details, "ROWS_AT_ONCE", 10)
    files = split_of(path)
    assert (files.output.digest, bool(whole.info["left_out"]["cold"])) == (whole.digest, True)
    for time, session, price in (
        files.scan().select("time", "session", "value:price").collect().rows()
    ):
        assert (session, price) == (f"s{time.timestamp():.0f}", time.timestamp())


def test_models_get_each_events_columns(tmp_path):
    rows = "u,a,1,view,s1,\nu,b,2,buy,s1,1\nu,c,3,view,s2,2.5\nu,d,4,return,s2,3\nv,a,9,view,s2,4\n"
    split = split_of(shop(tmp_path, [HEADER + rows], protocol='ties = "source"')).split
    task, log = split.task, split.log
    assert (task.kinds, task.values, task.has_sessions) == (("buy", "view"), ("price",), True)
    assert log.kinds.tolist() == [1, 0, 1, 2, 1]
    assert log.session_starts.tolist() == [True, False, True, False, True]
    np.testing.assert_array_equal(log.values, [[np.nan], [1], [2.5], [3], [4]])
    assert (log.times // 10**9).tolist() == [1, 2, 3, 4, 9]
    assert [asked.target_kinds.tolist() for asked in split.queries.values()] == [[1], [2]]

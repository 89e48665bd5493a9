import bz2
import gzip
import io
import os
import random

import polars as pl
import pyarrow as pa
import pytest

from pipeline.config import parse_moment
from pipeline.definition.benchmark import load_benchmark
from pipeline.definition.plan import plan_splits
from pipeline.errors import NotEnoughDataError, SeqbenchError, UnavailableError
from pipeline.steps.job import Job
from pipeline.steps.walking import walk
from tests.data.reading.samples import CLEAN, EVENTS, load, put
from tests.examples import DAY, START, walks, write_benchmark

HEADER = "user,item,time\n"


def deliver(folder, name, rows, minute):
    """Written long ago, at this minute."""
    content = rows if isinstance(rows, str | bytes) else HEADER + lines(rows)
    os.utime(put(folder, f"in/{name}", content), (minute * 60, minute * 60))


def lines(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def items(folder, **settings):
    return "".join(row[1] for row in load(folder, "in", **settings)[0])


@pytest.mark.parametrize("path", ["in", "in/", "in/*", "in/**/*.csv", "in/day=*"])
def test_temporary_files_and_notes_are_no_data(tmp_path, path, capfd):
    put(tmp_path, "in/day=1/a.csv", CLEAN)
    others = ".b.csv b.csv.tmp b.tmp.csv b.csv.part ~$b.csv _SUCCESS _temporary/0/b.csv README.md"
    for name in others.split():
        put(tmp_path, f"in/day=1/{name}", HEADER + "x,y,17")
    assert load(tmp_path, path)[0] == EVENTS
    assert "temporary names: day=1/_temporary/0/b.csv" in capfd.readouterr().err


def test_files_are_read_in_the_order_of_their_numbers(tmp_path):
    for minute, (number, item) in enumerate([(10, "c"), (2, "b"), (1, "a")]):
        deliver(tmp_path, f"part-{number}.csv", [("u", item, 1)], minute)
    deliver(tmp_path, "part-3.csv", "", 5)
    deliver(tmp_path, "part-4.csv", HEADER, 5)
    assert items(tmp_path) == "abc"


def test_an_empty_folder_has_too_little_data_and_a_missing_one_is_a_mistake(tmp_path):
    (tmp_path / "in").mkdir()
    with pytest.raises(NotEnoughDataError, match="no file matches"):
        load(tmp_path, "in")
    with pytest.raises(SeqbenchError, match="there is no file or folder"):
        load(tmp_path, "out/*.csv")


def _parquet():
    content = io.BytesIO()
    pl.read_csv(CLEAN.encode()).write_parquet(content)
    return content.getvalue()


CUT = {
    "a.parquet": _parquet()[:-9],
    "empty.parquet": b"",
    "a.csv.gz": gzip.compress(CLEAN.encode())[:-9],
    "in-the-time.csv": CLEAN[:-2],
    "before-the-last-cell.csv": "user,time,item\nu,1700000000,i\nu,17000",
    "in-a-letter.csv": CLEAN.encode()[: CLEAN.index("é") + 1],
    "in-a-quote.csv": HEADER + 'u,"i',
    "a.csv.zst": pa.compress(CLEAN.encode(), "zstd", asbytes=True)[:-9],
    "a.csv.bz2": bz2.compress(CLEAN.encode())[:-9],
    "a.jsonl": '{"user": "u", "item": "i", "time": 17',
}


@pytest.mark.parametrize("name", CUT)
def test_a_half_written_file_is_waited_for_and_later_refused(tmp_path, name):
    deliver(tmp_path, "whole.csv", CLEAN, 0)
    put(tmp_path, f"in/{name}", CUT[name])
    with pytest.raises(UnavailableError, match=f"in/{name}.*cut off"):
        load(tmp_path, "in")
    deliver(tmp_path, name, CUT[name], 1)
    with pytest.raises(SeqbenchError, match=f"in/{name}"):
        load(tmp_path, "in")


def test_a_last_row_with_all_its_cells_needs_no_line_ending(tmp_path):
    put(tmp_path, "short/a.csv", "time,user,item\n1,u,123\n2,u,456\n3,u,45")
    assert [row[1] for row in load(tmp_path, "short")[0]] == ["123", "456", "45"]
    put(tmp_path, "in/a.csv", CLEAN.rstrip())
    assert load(tmp_path, "in")[0] == EVENTS


def test_a_named_file_cut_in_its_last_cell_is_refused(tmp_path):
    put(tmp_path, "a.csv", CLEAN[:-2])
    with pytest.raises(SeqbenchError, match=r"a.csv, line 4, column 'time': '170000012' is far"):
        load(tmp_path, "a.csv")


def test_a_short_typed_file_needs_no_last_line_ending(tmp_path):
    put(tmp_path, "a.csv", "user,time,item\nu,1,comedy\nu,2,action\nu,3,war")
    assert load(tmp_path, "a.csv")[0][-1][1] == "war"


def test_overlapping_exports_count_once_and_true_repeats_stay(tmp_path, capfd):
    a, b, c = (("u", item, time) for time, item in enumerate("abc"))
    deliver(tmp_path, "1.csv", [a, a, b], 0)
    deliver(tmp_path, "2.csv", [a, b, b, c], 1)
    assert items(tmp_path) == "aabbc"
    assert "2 events are also in an earlier file" in capfd.readouterr().err
    assert items(tmp_path, overlaps="keep") == "aababbc"


def test_files_without_times_must_be_numbered(tmp_path):
    deliver(tmp_path, "part-1.txt", "u a\n", 0)
    deliver(tmp_path, "part-2.txt", "u a\nu b\n", 1)
    assert items(tmp_path, format="pairs") == "aab"
    deliver(tmp_path, "test.txt", "u c\n", 2)
    with pytest.raises(SeqbenchError, match=r"the order of .* is unknown"):
        items(tmp_path, format="pairs")


@pytest.mark.parametrize("ties", ["source", "shuffled"])
def test_no_new_or_repeated_delivery_changes_an_earlier_fingerprint(tmp_path, ties):
    path = write_benchmark(tmp_path, protocol=f'name = "caser"\nties = "{ties}"')
    path.write_text(path.read_text().replace("events.csv", "in"))

    def fingerprint():
        job = Job(load_benchmark(path), parse_moment("2023-11-22"))
        steps = plan_splits(job.benchmark)
        return job.store.get(walk(job, steps).refs[steps.ids("split")[0]]).digest

    # Ties in time, and rows in no order, so that any change of order shows.
    rows = [(user, item, time - time % (2 * DAY)) for user, item, time in walks()]
    random.Random(0).shuffle(rows)
    early = [row for row in rows if row[2] < START + 9 * DAY]
    deliver(tmp_path, "m.csv", early[::2], 0)
    deliver(tmp_path, "n.csv", early[1::2], 1)
    first = fingerprint()

    deliver(tmp_path, "a-later.csv", [row for row in rows if row not in early], 2)
    deliver(tmp_path, "b-copy.csv", early[1::2], 3)
    deliver(tmp_path, "c-everything.csv", rows[::-1], 4)
    assert fingerprint() == first

    deliver(tmp_path, "late.csv", [("u1", "i1", START)], 5)
    assert fingerprint() != first

import pytest

from pipeline.datasets.files import Files
from pipeline.definition.entries import DatasetEntry
from pipeline.errors import SeqbenchError
from tests.data.reading.samples import load, put


def parts(folder, header="user,item,time", settings=None, **rows):
    for part, lines in rows.items():
        put(folder, f"{part}.csv", "\n".join([header, *lines.split(), ""]))
    paths = {part: f"{part}.csv" for part in rows}
    return [(row[1], row[-1]) for row in load(folder, None, parts=paths, **settings or {})[0]]


def test_each_event_keeps_its_part_even_at_equal_times(tmp_path):
    found = parts(tmp_path, test="u,d,2", validation="u,c,2", train="u,a,1 u,b,2 v,e,9")
    assert found == [*((item, "train") for item in "abe"), ("c", "validation"), ("d", "test")]


def test_a_table_with_parts_is_a_dataset_of_your_own():
    entry = DatasetEntry(name="ml-100k", parts={"train": "a.csv", "test": "b.csv"})
    assert entry.load().has_parts()
    assert not DatasetEntry(name="shop", path="a.csv").load().has_parts()
    with pytest.raises(SeqbenchError, match="either `path` or `parts`"):
        Files.parse(entry.settings | {"path": "a.csv"}, "shop")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (
            {"train": "u,a,1 u,b,2", "validation": "v,c,1", "test": "u,c,3 u,b,2"},
            r"'u', train.csv, line 3 \(train\) is the same event as test.csv, line 3 \(test\)$",
        ),
        (
            {"train": "u,a,1 u,b,5 u,e,6", "test": "u,c,7 u,d,4"},
            r"train.csv, line 3 \(train\) is later than test.csv, line 3 \(test\); so with 1 more",
        ),
        (
            {"train": "u,a,1", "validation": "u,b,5", "test": "u,c,4"},
            r"validation.csv, line 2 \(validation\) is later than test.csv, line 2",
        ),
    ],
)
def test_parts_that_overlap_name_the_rows(tmp_path, rows, message):
    with pytest.raises(SeqbenchError, match=message):
        parts(tmp_path, **rows)


def test_a_part_with_only_a_header_is_refused(tmp_path):
    with pytest.raises(SeqbenchError, match=r"validation\.csv is empty"):
        parts(tmp_path, train="u,a,1", validation="", test="u,b,2")


def test_kinds_and_a_second_time_column_tell_events_apart(tmp_path):
    settings = {"columns": {"kind": "kind"}}
    assert parts(tmp_path, "user,item,time,kind", settings, train="u,a,1,view", test="u,a,1,buy")
    header, settings = "user,item,day,step", {"columns": {"time": ["day", "step"]}}
    assert parts(tmp_path, header, settings, train="u,a,1,99 u,a,2,9", test="u,a,2,10")
    with pytest.raises(SeqbenchError, match="is later than"):
        parts(tmp_path, header, settings, train="u,a,2,10", test="u,b,2,9")


def test_without_times_equal_rows_are_no_overlap_but_one_file_is(tmp_path):
    settings = {"columns": {"time": False}}
    found = parts(tmp_path, "user,item", settings, train="u,a", test="u,a")
    assert found == [("a", "train"), ("a", "test")]
    (tmp_path / "link.txt").symlink_to("test.csv")
    for train in ("*.csv", "./test.csv", "link.txt"):
        with pytest.raises(SeqbenchError, match=r"test\.csv is in both train and test"):
            load(tmp_path, None, parts={"train": train, "test": "test.csv"}, **settings)


def test_exports_are_merged_within_each_part(tmp_path):
    for part, time in (("train", 1), ("test", 3)):
        put(tmp_path, f"{part}/1.csv", f"user,item,time\nu,a,{time}\n")
        put(tmp_path, f"{part}/2.csv", f"user,item,time\nu,a,{time}\nu,b,{time + 1}\n")
    rows, _, left_out = load(tmp_path, None, parts={"train": "train", "test": "test"})
    assert [row[1] + row[-1] for row in rows] == ["atrain", "btrain", "atest", "btest"]
    assert left_out == {"overlaps": 2}

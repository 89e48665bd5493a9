"""A fault in a row matters only to the dates after that row."""

import pytest

from pipeline.config import parse_moment
from pipeline.definition.benchmark import load_benchmark
from pipeline.errors import SeqbenchError
from pipeline.steps.fetch import fetch
from pipeline.steps.job import Job
from pipeline.steps.prepare import prepare
from tests.datasets.reading import split_of
from tests.examples import DAY, START, walks, write_benchmark

DATE = parse_moment("2023-11-24T22:13:20")
AT_THE_DATE = START + 10 * DAY


def shop(folder, last_row=""):
    path = write_benchmark(folder, dataset="where = { stars = { min = 1 } }")
    rows = "".join(f"{time},{user},{item},5\n" for user, item, time in walks())
    (folder / "events.csv").write_text(f"time,user,item,stars\n{rows}{last_row}\n")
    return path


@pytest.mark.parametrize(
    "cells", [",i1,5", "u1,,5", "u1,i1,many", "u1,i1,", "u1 ,i1,5", "u1", "u1,i1,0,a,b,c"]
)
def test_o2_a_bad_row_fails_only_the_dates_after_it(tmp_path, cells):
    sound = split_of(shop(tmp_path), DATE).output.digest
    path = shop(tmp_path, f"{AT_THE_DATE},{cells}")
    assert split_of(path, DATE).output.digest == sound
    for date in (None, parse_moment("2023-11-24T22:13:21")):
        with pytest.raises(SeqbenchError, match="line 482"):
            split_of(path, date)


def test_o2_a_row_whose_time_cannot_be_read_fails_every_date(tmp_path):
    with pytest.raises(SeqbenchError, match="line 482, column 'time'"):
        split_of(shop(tmp_path, "soon,u1,i1,5"), DATE)


def test_o2_only_a_fault_gives_a_date_its_own_events(tmp_path):
    def prepared(path, date):
        job = Job(load_benchmark(path), date)
        (dataset,) = job.benchmark.datasets
        return prepare(job, dataset, fetch(job, dataset))

    path = shop(tmp_path)
    assert prepared(path, DATE).ref == prepared(path, None).ref
    assert "before" not in prepared(path, DATE).info
    path = shop(tmp_path, f"{AT_THE_DATE},,i1,5")
    assert prepared(path, DATE).info["before"] == AT_THE_DATE * 10**9


def test_o2_a_fault_in_a_later_item_fails_only_the_later_dates(tmp_path):
    path = shop(tmp_path, f"{AT_THE_DATE},u1,new,5")
    items = 'items = { path = "items.csv", attributes = ["colour"] }\nwhere'
    path.write_text(path.read_text().replace("where", items))
    (tmp_path / "items.csv").write_text("item,colour\ni1,red\nnew,red\nnew,blue\n")
    assert split_of(path, DATE).split.task.attributes.sum() == 1
    with pytest.raises(SeqbenchError, match="already described"):
        split_of(path)

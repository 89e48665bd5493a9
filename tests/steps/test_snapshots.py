"""A date's digest changes with what its split can know of items, and with nothing else."""

from datetime import UTC, datetime

import pytest

from pipeline.definition.benchmark import load_benchmark
from pipeline.steps import snapshots
from pipeline.steps.fetch import fetch
from pipeline.steps.job import Job
from pipeline.steps.prepare import prepare
from tests.examples import write_benchmark

DATE = datetime(2024, 3, 10, tzinfo=UTC)
EVENTS = """user,item,time,tag,stock
u,a,2024-03-01,x,1
u,a,2024-03-02,x,1
u,a,2024-03-03,z,1
u,later,2024-03-10,x,1
u,a,2024-03-11,w,1
"""
ITEMS = """item,tag,v,stock,on
a,x,1 2,1,
unsold,x,3 4,1,2024-03-05
later,x,5 6,1,2024-03-10
"""


def digest(folder, items, *edit):
    path = write_benchmark(folder, dataset=f'items = {{ attributes = ["tag"], {items} }}')
    for name, content in (("events.csv", EVENTS), ("items.csv", ITEMS)):
        (folder / name).write_text(content.replace(*edit) if edit else content)
    job = Job(load_benchmark(path))
    (dataset,) = job.benchmark.datasets
    return snapshots.digest(job, prepare(job, dataset, fetch(job, dataset)), DATE, "order")


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ("1 2", "1 3", True),
        ("3 4", "3 5", True),
        ("unsold,x", "unsold,y", True),
        ("03-05", "03-06", True),
        ("6,1,2024-03-10", "6,1,2024-03-09", True),
        ("1 2,1", "1 2,0", False),
        ("1 2,1,", "1 2,1,2024-03-20", False),
        ("later,x,5 6", "later,y,5 7", False),
        ("later,x,5", "undated,x,7 8,1,\nlater,x,5", False),
    ],
)
def test_a_table_of_items(tmp_path, old, new, counts):
    items = 'path = "items.csv", available = "stock", since = "on", '
    items += 'vectors = { path = "items.csv", column = "v" }'
    assert (digest(tmp_path, items) != digest(tmp_path, items, old, new)) == counts


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ("03,z", "03,y", True),
        ("02,x", "02,z", True),
        ("02,x,1", "02,x,0", False),
        ("11,w", "11,v", False),
        ("10,x", "10,y", False),
    ],
)
def test_events_that_describe_the_items(tmp_path, old, new, counts):
    items = 'path = "events.csv", available = "stock"'
    assert (digest(tmp_path, items) != digest(tmp_path, items, old, new)) == counts


def test_attributes_alone_keep_the_digest_that_ledgers_hold(tmp_path):
    assert digest(tmp_path, 'path = "items.csv"') == "700dbfda04fc71da1cf802ebba7c7fb7"

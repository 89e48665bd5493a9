import shutil

import pytest

from pipeline.definition.benchmark import load_benchmark
from pipeline.errors import UnavailableError
from pipeline.steps.fetch import fetch
from pipeline.steps.job import Job
from tests.examples import walks, write_benchmark


@pytest.fixture
def job(tmp_path):
    return Job(load_benchmark(write_benchmark(tmp_path, walks())))


def add_a_row(path):
    with path.open("a") as file:
        file.write("late,row,1700000000\n")


def test_a_later_edit_of_the_users_file_leaves_the_store_as_it_was(job, tmp_path):
    content = (tmp_path / "events.csv").read_bytes()
    output = fetch(job, job.benchmark.datasets[0])
    add_a_row(tmp_path / "events.csv")
    assert output.path("events-000000").read_bytes() == content


def test_a_file_that_changes_while_it_is_read_is_not_stored(job, monkeypatch):
    copy = shutil.copyfile

    def change_and_copy(source, destination):
        add_a_row(source)
        copy(source, destination)

    monkeypatch.setattr(shutil, "copyfile", change_and_copy)
    with pytest.raises(UnavailableError, match=r"events\.csv changed while it was being read"):
        fetch(job, job.benchmark.datasets[0])
    assert job.store.listing() == []

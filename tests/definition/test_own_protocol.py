import copy

import polars as pl
import pytest

from pipeline import api
from pipeline.definition.benchmark import load_benchmark
from pipeline.errors import SeqbenchError
from pipeline.orchestration.roster import read_roster
from pipeline.steps.dag_runner import Request
from tests.data.reading.samples import put
from tests.examples import write_benchmark

LATE = """\
from pipeline.data.protocol import Protocol
from shares import VALIDATION

class Late(Protocol):
    test_from: float = 0.75

    def cuts(self, database, instants):
        shares = {"validation_from": VALIDATION, "test_from": self.test_from}
        return database.query("cut_by_share.sql", **shares)
"""


@pytest.fixture
def shop(tmp_path):
    put(tmp_path, "late.py", LATE)
    put(tmp_path, "shares.py", "VALIDATION = 0.5")
    return write_benchmark(tmp_path, protocol='name = "late.py:Late"')


def parts(path):
    (file,) = api.split(path, path.parent / "out")
    assert file.name == "Late.parquet"
    rows = pl.read_parquet(file).filter(user="u0")
    return [len(rows.filter(part=part)) for part in ("train", "validation", "test")]


def test_its_settings_and_its_code_decide_the_split(shop, tmp_path):
    assert parts(shop) == [6, 3, 3]
    put(tmp_path, "shares.py", "VALIDATION = 0.25")
    assert parts(shop) == [3, 6, 3]
    write_benchmark(tmp_path, protocol='name = "late.py:Late"\ntest_from = 0.5')
    assert parts(shop) == [3, 3, 6]


def test_it_is_found_beside_the_file_in_a_dag_and_in_its_tasks(shop, tmp_path, monkeypatch):
    monkeypatch.setenv("SEQBENCH_BENCHMARKS", str(tmp_path))
    roster = read_roster("shop")
    ((benchmark, steps),) = roster.planned(roster.benchmarks)
    assert copy.deepcopy(steps["split__shop__Late"]).arguments["protocol"].load().test_from == 0.75

    narrowed = benchmark.narrowed(protocols=["Late"])
    request = Request(without_models=narrowed, models=(), as_of=None, force=False, whole=False)
    (protocol,) = Request.model_validate_json(request.model_dump_json()).benchmark.protocols
    assert protocol.load().test_from == 0.75

    put(tmp_path, "shares.py", "VALIDATION = half")
    (problem,) = read_roster("shop").problems
    assert "shares.py, line 1: NameError" in problem


@pytest.mark.parametrize(
    ("table", "old", "new", "message"),
    [
        ('name = "late.py"', "", "", 'with its class, as "late.py:Class"'),
        ('name = "lat.py:Late"', "", "", r"No such file.*lat\.py.*the protocol 'lat\.py:Late'"),
        ('name = "late.py:Lat"', "", "", "Did you mean 'Late'"),
        ('name = "late.py:Late"\ntest_form = 0.5', "", "", "Did you mean 'test_from'"),
        ('name = "late.py:Late"', "(Protocol)", "", "must subclass"),
        ('name = "late.py:Late"', ": float", "", r"late\.py, line 4: .*annotat"),
    ],
)
def test_a_fault_is_named_before_any_work(shop, tmp_path, table, old, new, message):
    put(tmp_path, "late.py", LATE.replace(old, new))
    with pytest.raises(SeqbenchError, match=message):
        load_benchmark(write_benchmark(tmp_path, protocol=table))

import json
import subprocess
import sys

import pytest

from pipeline.definition.benchmark import benchmark_files, load_benchmark
from pipeline.definition.plan import plan
from pipeline.orchestration import roster
from pipeline.orchestration.roster import PARTS, STEPS_IN_A_PART, most_steps, read_roster
from pipeline.settings import bundled
from pipeline.steps.dag_runner import private_airflow
from tests.examples import write_benchmark

# With a hundredth of the budget, as Airflow is slow to build thousands of tasks.
PARSE = """
import json, sys
from airflow.dag_processing.dagbag import DagBag
from pipeline.orchestration import roster
roster.STEPS_IN_A_PART = 50
roster.benchmark_files = lambda all=roster.benchmark_files: {
    name: path for name, path in all().items() if name.startswith("own")
}
bag = DagBag(sys.argv[1])
files = {name: dag.fileloc.rpartition("/")[2] for name, dag in bag.dags.items()}
print(json.dumps([files, list(bag.import_errors.values())]))
"""


@pytest.fixture
def add(tmp_path, monkeypatch):
    monkeypatch.setenv("SEQBENCH_BENCHMARKS", str(tmp_path))

    def add(name, seeds):
        written = write_benchmark(tmp_path, top=f"seeds = {list(range(seeds))}")
        return written.rename(tmp_path / f"{name}.toml")

    return add


def names():
    return [[benchmark.name for benchmark in part] for part in read_roster().parts]


def test_o8_large_benchmarks_get_files_of_their_own_and_push_out_no_smaller_one(add):
    built_in = set(benchmark_files())
    add("small", 1)
    large = [f"large-{number}" for number in range(PARTS - 1)]
    for name in large:
        add(name, 1200)
    shared, *own = before = names()
    assert set(shared) == {*built_in, "small"}
    assert own == [[name] for name in large]

    add("a-larger", 1300)
    assert names() == before
    [problem] = read_roster().problems
    assert "a-larger.toml: there is no room for its 3,908 steps" in problem


def test_o8_many_middling_benchmarks_overfill_no_file_and_none_is_planned_for_that(
    add, monkeypatch
):
    for number in range(12):
        add(f"middling-{number}", 300 + 40 * number)
    with monkeypatch.context() as patch:
        patch.delattr(roster, "plan")
        found = read_roster()
    assert {benchmark.name for benchmark in found.benchmarks} == set(benchmark_files())
    assert max(sum(len(plan(one)) for one in part) for part in found.parts) <= STEPS_IN_A_PART


def test_o8_a_benchmark_of_too_many_steps_is_refused_by_name(add):
    add("huge", 2000)
    [problem] = roster.problems()
    assert "huge.toml: the benchmark has more than 5,000 steps" in problem


def test_o8_airflow_finds_each_part_in_a_file_and_the_refusal_among_its_errors(add, tmp_path):
    for number in range(PARTS + 1):
        add(f"own-{number}", 10)
    command = [sys.executable, "-c", PARSE, bundled("dags")]
    printed = subprocess.check_output(command, env=private_airflow(tmp_path / "airflow"))
    own = [f"own-{number}" for number in range(PARTS)]
    files, [error] = json.loads(printed.splitlines()[-1])
    assert files.pop(f"own-{PARTS}") == "benchmarks.py"  # It only shows the cause.
    assert files.keys() == {"seqbench_new_data", "seqbench_lookout", *own}
    assert len(set(files.values())) == len(files)
    assert f"own-{PARTS}.toml: there is no room" in error


@pytest.mark.parametrize(
    ("protocol", "gated"), [("caser", "gate = {}"), ("rolling", 'schedule = "weekly"')]
)
def test_no_plan_has_more_steps_than_its_budget_counts(tmp_path, protocol, gated):
    everything = write_benchmark(
        tmp_path,
        protocol=f'name = "{protocol}"',
        models=[
            'name = "markov"\nrerank = { name = "mmr" }',
            'name = "blend"\nof = ["repeat", "pop"]',
            'name = "repeat"',
            'name = "pop"\ntune = false',
        ],
        top=gated + '\nseeds = [0, 1]\ntuning = { trials = 3 }\nrecommend = { out = "a.csv" }',
    )
    assert most_steps(load_benchmark(everything)) == len(plan(load_benchmark(everything)))
    for benchmark in map(load_benchmark, benchmark_files()):
        assert most_steps(benchmark) >= len(plan(benchmark))

import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from pipeline.config import parse_moment
from pipeline.definition.benchmark import benchmark_files, load_benchmark
from pipeline.definition.plan import Plan, plan
from pipeline.errors import SeqbenchError, UnavailableError
from pipeline.orchestration import tasks
from pipeline.orchestration.roster import problems, read_roster
from pipeline.settings import bundled
from pipeline.steps.dag_runner import private_airflow
from tests.examples import write_benchmark

PARSE = """
import json, runpy, sys
from airflow.serialization.serialized_objects import DagSerialization
dags = runpy.run_path(sys.argv[1])["dags"]
for dag in dags:
    dag.check_cycle()
    dag.task_group.topological_sort()
    DagSerialization.to_dict(dag)
assert not {"torch", "polars", "duckdb"} & sys.modules.keys()
from pipeline.orchestration.roster import problems
print(json.dumps(problems()))
print(json.dumps({
    dag.dag_id: {
        task.task_id: [
            (task.queue, task.pool) == ("gpu", "cards"),
            task.max_active_tis_per_dag == 1,
            task.execution_timeout and task.execution_timeout.total_seconds(),
        ]
        for task in dag.tasks
    }
    for dag in dags
}))
"""


def test_every_benchmark_parses_to_a_dag_without_torch(tmp_path, monkeypatch):
    monkeypatch.setenv("SEQBENCH_BENCHMARKS", str(tmp_path))
    for name, asset in [("bad", "airflow://orders"), ("loop", "seqbench/loop/verdict")]:
        write_benchmark(tmp_path, top=f'wake_on = "{asset}"').rename(tmp_path / f"{name}.toml")
    model = 'name = "pop"\nlabel = "Größe 1: a=b"'
    weekly = 'tuning = { trials = 2 }\nrecommend = { out = "a.csv" }\nschedule = "weekly"'
    rolling = {"protocol": 'name = "rolling"', "models": ['name = "markov"'], "top": weekly}
    write_benchmark(tmp_path, **rolling).rename(tmp_path / "weekly.toml")
    monkeypatch.setenv("SEQBENCH_GPU_POOL", "cards")
    steps = plan(load_benchmark(write_benchmark(tmp_path, models=[model], top="timeout_hours = 2")))
    command = [sys.executable, "-c", PARSE, bundled("dags") / "benchmarks.py"]
    printed = subprocess.check_output(command, env=private_airflow(tmp_path / "airflow"))
    (bad, loop), dags = map(json.loads, printed.splitlines()[-2:])

    assert "bad.toml: wake_on: " in bad and "would wake itself" in loop
    assert dags.keys() == benchmark_files().keys()
    assert dags["bad"].keys() == dags["loop"].keys() == {"mend_the_file"}
    assert dags["shop"].keys() == {*steps, "check_settings", "all_succeeded", "tell_verdict"}
    on_gpu = {task for task, (wants, *_) in dags["shop"].items() if wants}
    assert on_gpu == {*steps.ids("train"), *steps.ids("rank"), "judge"}
    assert {(alone, timeout) for _, alone, timeout in dags["shop"].values()} == {(False, 7200)}
    weekly = {task.partition("__")[0]: traits for task, traits in dags["weekly"].items()}
    assert {name for name in weekly if weekly[name][0]} == {"tune", "fit", "answer", "judge"}
    assert {name for name in weekly if weekly[name][1]} == {"tune", "fit"}
    assert {"period", "recommend"} < weekly.keys()


def test_a_broken_file_leaves_the_others_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("SEQBENCH_BENCHMARKS", str(tmp_path))
    write_benchmark(tmp_path)
    (tmp_path / "broken.toml").write_text("seeds = [")
    [problem] = problems()
    assert "broken.toml is not TOML" in problem
    assert [benchmark.name for benchmark in read_roster("shop").benchmarks] == ["shop"]


def test_a_woken_run_takes_the_latest_scheduled_date(tmp_path):
    weekly = load_benchmark(write_benchmark(tmp_path, top='schedule = "0 3 * * 1"'))
    for woken, date in [
        ("2024-01-08T02:59:59.9", "2024-01-01T03:00"),
        ("2024-01-08T03:00", "2024-01-08T03:00"),
        ("2024-01-14T12:00", "2024-01-08T03:00"),
    ]:
        assert tasks.woken_date(weekly, parse_moment(woken)) == parse_moment(date)
    assert tasks.woken_date(load_benchmark(write_benchmark(tmp_path)), parse_moment(woken)) is None


def test_a_runs_date(tmp_path):
    tick, asked = parse_moment("2024-01-01"), "2023-06-01T02:00+02:00"
    unscheduled = load_benchmark(write_benchmark(tmp_path))
    scheduled = load_benchmark(write_benchmark(tmp_path, top='schedule = "daily"'))
    assert tasks.run_date(scheduled, None, tick) == tick
    assert tasks.run_date(scheduled, asked, tick) == parse_moment("2023-06-01")
    assert tasks.run_date(scheduled, None, None) is None
    assert tasks.run_date(unscheduled, None, tick) is None


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (SeqbenchError(), [False, False, False]),
        (RuntimeError(), [True, True, False]),
        (UnavailableError(), [True, True, True]),
    ],
)
def test_retries_follow_the_kind_of_fault(error, expected, tmp_path):
    benchmark = load_benchmark(write_benchmark(tmp_path, top="retries = 2"))
    assert [tasks.deserves_retry(benchmark, error, made) for made in range(3)] == expected


def test_failures_that_a_gathering_step_would_hide_are_watched():
    steps = Plan()
    train = steps.add("train")
    score = steps.add("score", trained=train)
    summary = steps.add("summarise", results=(score,))
    last = steps.add("announce", summary=summary, results=(score,))
    assert tasks.unwatched(steps) == [score, summary, last]


def test_a_date_far_ahead_is_refused_by_name_and_today_in_any_zone_is_not(tmp_path):
    benchmark = load_benchmark(write_benchmark(tmp_path))
    with pytest.raises(SeqbenchError, match="2111-11-14 is in the future"):
        tasks.run_date(benchmark, "2111-11-14", None)
    soon = datetime.now(UTC) + timedelta(hours=14)
    assert tasks.run_date(benchmark, soon.isoformat(), None) == soon

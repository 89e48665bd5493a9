"""Steps side by side. The tests that start real workers are marked `stack`."""

import os
import signal
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

import psutil
import pytest

from pipeline import api
from pipeline.api.stored_results import only
from pipeline.definition.benchmark import load_benchmark
from pipeline.definition.plan import plan
from pipeline.errors import SeqbenchError
from pipeline.settings import Settings
from pipeline.steps import hardware, pool, walking
from pipeline.steps.job import Job
from tests.examples import DAY, START, write_benchmark

# `fit` notes its process, waits until `company` fits have begun, and may then be killed.
MEETING = """
import os, time
from pathlib import Path
from pipeline.models import Config
from pipeline.models.pop import Pop

class Settings(Config):
    folder: str
    tag: str
    company: int = 1
    deaths: int = 0

class Meeting(Pop):
    Settings = Settings

    def fit(self, events):
        own, folder = self.settings, Path(self.settings.folder)
        (folder / f"{own.tag}-{os.getpid()}-{time.time_ns()}").touch()
        for _ in range(1200):
            if len(list(folder.iterdir())) >= own.company:
                break
            time.sleep(0.05)
        else:
            raise TimeoutError("no other fit began")
        if len(list(folder.glob(f"{own.tag}-*"))) <= own.deaths:
            os.kill(os.getpid(), 9)
        super().fit(events)
"""


def meetings(folder, top="", **entries):
    (folder / "own.py").write_text(MEETING)
    (met := folder / "met").mkdir(exist_ok=True)
    models = [
        f'name = "own.py:Meeting"\nlabel = "{tag}"\ntag = "{tag}"\nfolder = "{met}"\n{keys}'
        for tag, keys in entries.items()
    ]
    return write_benchmark(folder, top=top, protocol='name = "leave-one-out"', models=models)


def fits(folder):
    return sorted(tuple(one.name.split("-")[:2]) for one in (folder / "met").iterdir())


def scored(path, jobs, dates=(None,), **settings):
    """The job and the plan up to the scores, and each date's walk."""
    benchmark, settings = load_benchmark(path), Settings(jobs=jobs, threads=1, **settings)
    steps = plan(benchmark)
    steps = only(steps, steps.ids("score"))
    dated = [Job(benchmark, date, settings=settings) for date in dates]
    return dated[0], steps, list(walking.walk_dates(dated, steps))


@pytest.mark.stack
def test_trials_seeds_and_dates_give_the_same_outputs_side_by_side(tmp_path, mlflow_client):
    models = ('name = "markov"', 'name = "fmc"\ndim = 8\nepochs = 2')
    top, protocol = "seeds = [0, 1]\ntuning = { trials = 5 }", 'name = "rolling"\ntest_days = 2'
    path = write_benchmark(tmp_path, top=top, protocol=protocol, models=models)
    dates = [datetime.fromtimestamp(START + days * DAY, UTC) for days in (10, 12)]
    found = []
    for jobs in (1, 2):
        job, steps, walks = scored(path, jobs, dates, store=str(tmp_path / f"store-{jobs}"))
        assert [done.failures for done in walks] == [{}, {}]
        ranked = (job.store.get(done.refs[one]) for done in walks for one in steps.ids("answer"))
        found.append([one.digest for one in ranked])
    assert found[0] == found[1]
    assert len(set(found[0])) > 2


@pytest.mark.stack
def test_two_fits_meet_and_a_killed_one_runs_again_alone(tmp_path, mlflow_client, capfd):
    path = meetings(tmp_path, a="company = 2", b="company = 2\ndeaths = 1", c="deaths = 9")
    _, steps, (done,) = scored(path, 2)
    why = "its process ended with status -9, perhaps for lack of memory"
    assert done.failures_by_title(steps) == {"train shop / leave-one-out / c / seed-0": why}
    assert [one in done for one in steps.ids("score")] == [True, True, False]
    assert [tag for tag, _ in fits(tmp_path)] == ["a", "b", "b", "c", "c"]
    assert capfd.readouterr().err.count("it runs again, alone") == 2
    assert not any(psutil.pid_exists(int(pid)) for _, pid in fits(tmp_path))


@pytest.mark.stack
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_leaves_no_worker_and_keeps_what_finished(tmp_path, mlflow_client, stop):
    path = meetings(tmp_path, quick="", slow="company = 4", slower="company = 4")
    command = [sys.executable, "-m", "pipeline", "run", str(path), "--jobs", "2"]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as run:
        while len(fits(tmp_path)) < 3:
            assert run.poll() is None, run.stderr.read()
            time.sleep(0.05)
        workers = psutil.Process(run.pid).children()
        run.send_signal(stop)
        assert "Traceback" not in run.stderr.read()  # It ends when the workers have closed it too.
    assert len(workers) == 2
    _, left = psutil.wait_procs(workers, timeout=1)
    assert all(one.status() == psutil.STATUS_ZOMBIE for one in left)
    _, _, (done,) = scored(path, 1)
    assert not done.failures
    assert [tag for tag, _ in fits(tmp_path)] == ["quick", "slow", "slow", "slower", "slower"]


def test_cached_or_tiny_work_starts_no_worker(tmp_path, mlflow_client, monkeypatch):
    path = meetings(tmp_path, a="", b="")
    monkeypatch.setattr(pool, "Worker", None)
    monkeypatch.delenv("SEQBENCH_JOBS")
    monkeypatch.setattr(walking, "_SECONDS_WORTH_A_WORKER", float("inf"))
    monkeypatch.setattr(hardware, "crew", lambda one: hardware.Crew(one, 2, []))
    for jobs in (None, 2):
        assert not scored(path, jobs)[2][0].failures
    assert fits(tmp_path) == [(tag, str(os.getpid())) for tag in "ab"]


@pytest.mark.parametrize(("declares", "count"), [("", 3), ("    uses_seed = False\n", 1)])
def test_an_own_model_is_fitted_for_each_seed_unless_it_says(tmp_path, declares, count):
    path = meetings(tmp_path, top="seeds = [0, 1, 2]", a="")
    Path(tmp_path, "own.py").write_text(MEETING + declares)
    assert not scored(path, 1)[2][0].failures
    assert len(fits(tmp_path)) == count


def test_a_counting_model_is_fitted_once_for_all_seeds(tmp_path, mlflow_client):
    models = ('name = "markov"', 'name = "fmc"\nepochs = 1')
    _, steps, (done,) = scored(write_benchmark(tmp_path, top="seeds = [1, 2]", models=models), 1)
    refs = [done.refs[one] for one in steps.ids("train")]
    assert (refs[0] == refs[2], refs[1] == refs[3]) == (True, False)


@pytest.mark.parametrize("jobs", [0, -1, 1.5, "2", True])
def test_jobs_must_be_a_count(tmp_path, jobs):
    with pytest.raises(SeqbenchError, match="jobs must be a whole number"):
        api.run(write_benchmark(tmp_path), jobs=jobs)

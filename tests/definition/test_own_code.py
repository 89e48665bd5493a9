import pytest

from pipeline import api
from pipeline.definition.benchmark import load_benchmark
from pipeline.definition.components import check, load_trained
from pipeline.definition.plan import plan
from pipeline.errors import SeqbenchError
from pipeline.steps.job import Job
from pipeline.steps.walking import walk
from tests.data.reading.samples import put
from tests.documents import write_files_of
from tests.examples import figure, seqbench, walks, write_benchmark, write_events

COUNTING = """
import torch
from pipeline.models import Model
from weights import POWER

class Counting(Model):
    def __init__(self, settings, task):
        super().__init__(settings, task)
        self.counts = torch.nn.Buffer(torch.zeros(task.items))

    def fit(self, events):
        self.counts += events.item_counts**POWER

    def score(self, history):
        return self.counts.expand(len(history), -1)
"""
MODELS = ('name = "pop"', 'name = "counting.py:Counting"')


@pytest.fixture
def shop(tmp_path, mlflow_client):
    put(tmp_path, "counting.py", COUNTING)
    put(tmp_path, "weights.py", "POWER = 1")
    write_files_of("reference/extending.md", tmp_path)
    return write_benchmark(tmp_path, models=MODELS)


def run(path):
    """Up to the scores. Gives the job and how the steps ended."""
    job = Job(load_benchmark(path))
    steps = plan(job.benchmark)
    check(job.benchmark)
    for step in list(steps.values()):
        if step.action not in ("fetch", "prepare", "split", "train", "rank", "score"):
            del steps[step.id]
    return job, walk(job, steps)


def redone(path, before):
    """The action and the model of each step whose output is new."""
    done = run(path)[1]
    assert not done.failures
    new = [step.split("__") for step, ref in done.refs.items() if ref not in before.values()]
    before.update(done.refs)
    return {" ".join([parts[0], *parts[3:4]]) for parts in new}


def test_the_example_of_the_docs_is_short_and_learns(tmp_path, mlflow_client):
    files = write_files_of("reference/extending.md", tmp_path)
    assert len(files["average.py"].splitlines()) + len(files["hits.py"].splitlines()) < 40
    write_events(tmp_path / "events.csv", walks())
    results = api.run(tmp_path / "shop.toml")
    assert not results.failures
    assert figure(results, "Average", "hit_rate_at_5") > 0.9
    assert figure(results, "pop", "hit_rate_at_5") < 0.6


def test_an_edit_repeats_only_the_work_that_it_touches(shop, tmp_path):
    refs, own = {}, {"train Counting", "rank Counting", "score Counting"}
    assert redone(shop, refs) > own
    assert redone(shop, refs) == set()

    put(tmp_path, "weights.py", "POWER = 2")
    assert redone(shop, refs) == own
    put(tmp_path, "counting.py", COUNTING.replace("+=", "-="))
    assert redone(shop, refs) == own

    write_benchmark(tmp_path, models=MODELS, top='metrics = ["hits.py:HitRate_at_5"]')
    assert redone(shop, refs) == {"score pop", "score Counting"}
    put(tmp_path, "hits.py", (tmp_path / "hits.py").read_text().replace("> 0", "> 1"))
    assert redone(shop, refs) == {"score pop", "score Counting"}


def test_the_cache_follows_a_files_contents(shop, tmp_path):
    refs = {}
    assert "train pop" in redone(shop, refs)
    write_events(tmp_path / "events.csv", walks())
    assert redone(shop, refs) == set()
    write_events(tmp_path / "events.csv", [*walks(), ("u0", "i3", 1_800_000_000)])
    assert {"fetch", "prepare", "split", "train pop"} <= redone(shop, refs)


def test_weights_are_never_run_with_code_that_was_edited_since(shop, tmp_path):
    job, done = run(shop)
    trained = job.store.get(done.refs["train__shop__caser__Counting__seed-0"])
    assert load_trained("counting.py:Counting", trained, tmp_path)[0].__name__ == "Counting"
    put(tmp_path, "weights.py", "POWER = 2")
    with pytest.raises(SeqbenchError, match="not what it was trained with"):
        load_trained("counting.py:Counting", trained, tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("torch.nn.Buffer(torch.zeros(task.items))", "torch.zeros(task.items)", "differently"),
        (
            "self.counts += ",
            "self.spare = torch.nn.Linear(1, 1); self.counts += ",
            "cannot be rebuilt",
        ),
    ],
)
def test_a_model_that_forgets_what_it_learnt_fails_alone(shop, tmp_path, old, new, message):
    put(tmp_path, "counting.py", COUNTING.replace(old, new))
    failures = run(shop)[1].failures
    assert list(failures) == ["train__shop__caser__Counting__seed-0"]
    assert message in next(iter(failures.values()))


def test_a_model_that_scores_at_random_passes_the_saving_check(shop, tmp_path):
    scores = "torch.tensor(__import__('numpy').random.rand(len(history), self.task.items))"
    put(tmp_path, "counting.py", COUNTING.replace("self.counts.expand(len(history), -1)", scores))
    assert not run(shop)[1].failures


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("(Model)", "", "must subclass"), ("def score", "def scores", "must define score")],
)
def test_a_class_that_is_no_model_is_refused_before_any_work(shop, tmp_path, old, new, message):
    put(tmp_path, "counting.py", COUNTING.replace(old, new))
    with pytest.raises(SeqbenchError, match=message):
        api.run(shop)


@pytest.mark.stack
def test_own_code_gives_the_same_figures_in_the_command_and_through_airflow(tmp_path, monkeypatch):
    write_files_of("reference/extending.md", tmp_path)
    write_events(tmp_path / "events.csv", walks())
    figures = []
    for way, options in {"command": [], "airflow": ["--airflow"]}.items():
        monkeypatch.setenv("SEQBENCH_HOME", str(tmp_path / way))
        done = seqbench("run", tmp_path / "shop.toml", "--out", tmp_path / f"{way}-out", *options)
        assert done.returncode == 0, done.stderr
        rows = (tmp_path / f"{way}-out" / "results.csv").read_text().splitlines()
        figures.append([row for row in rows if "_at_" in row])
    assert figures[0] == figures[1]
    assert any("Average,0,test,hit_rate_at_5" in row for row in figures[0])

"""What the steps' keys cover, held against what the steps run."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pipeline import api
from pipeline.definition import plugins
from pipeline.steps.job import Job
from pipeline.store.definitions import definitions_of
from pipeline.store.imports import PACKAGE, Sources
from pipeline.store.keys import with_members
from pipeline.store.reach import Reach
from tests.data.reading.samples import put
from tests.examples import write_benchmark
from tests.verdicts import with_genres
from tests.verdicts import without_charts as without_charts

pytestmark = pytest.mark.slow

OWN = """
import torch
from pipeline.models import Model
from parts import reach

class Ahead(Model):
    def score(self, history):
        wanted = (history.last(1) + reach()) % self.task.items
        return -(torch.arange(self.task.items) - wanted).abs().float()

class Further(Ahead):
    def score(self, history):
        return super().score(history).roll(1, 1)

class Apart(Model):
    def score(self, history):
        return torch.zeros(len(history), self.task.items)
"""
# The steps are called one by one, which keeps MLflow out of the way.
STEPS = """
import json, sys
from pathlib import Path
from pipeline.definition.benchmark import load_benchmark
from pipeline.steps import fetch, pack, prepare, rank, split, train
from pipeline.steps.job import Job

job = Job(load_benchmark(Path(sys.argv[1])))
[(dataset, protocol)] = job.benchmark.splits
prepared = prepare.prepare(job, dataset, fetch.fetch(job, dataset))
cut = split.split(job, dataset, protocol, prepared)
refs = {"split": cut.ref}
labels = dict.fromkeys(["dataset", "protocol", "model"], "any")
train.live_curve = lambda *_: __import__("contextlib").nullcontext(lambda curve: None)
for model in job.benchmark.models:
    trained = train.train(job, model.name, model.settings, 0, labels, cut)
    ranked = rank.rank(job, model.name, protocol, None, cut, trained)
    packed = pack.pack(job, model.name, 10, {"split": cut, "trained": trained, "ranked": ranked})
    refs[model.label] = [trained.ref, ranked.ref, packed.ref]
print(json.dumps([pack.__file__, refs]))
"""


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_comments_and_moves_repeat_nothing_and_an_edit_only_what_it_touches(tmp_path):
    for name in ("pipeline", "sql"):
        ignore = shutil.ignore_patterns("*.pyc")
        shutil.copytree(PACKAGE.parent / name, tmp_path / name, ignore=ignore)
    put(tmp_path, "mine.py", OWN)
    put(tmp_path, "parts.py", "def reach():\n    return 1\n")
    own = [f'name = "mine.py:{name}"' for name in ("Ahead", "Further", "Apart")]
    trained = [f'name = "{name}"\nepochs = 1\ndim = 4' for name in ("caser", "bpr")]
    path, refs = write_benchmark(tmp_path, models=['name = "pop"', *trained, *own]), {}

    def repeated():
        command = [sys.executable, "-B", "-c", STEPS, path]
        printed = subprocess.check_output(command, cwd=tmp_path, text=True)
        file, now = json.loads(printed.splitlines()[-1])
        assert Path(file).is_relative_to(tmp_path)
        changed = {label for label in now if now[label] != refs.get(label)}
        refs.update(now)
        return changed

    assert len(repeated()) == 7

    for file in tmp_path.rglob("*.py"):
        text = re.sub(r'^( *)"""(?=\w)', r'\1"""Reworded. ', file.read_text(), count=1)
        text = text.replace("pipeline.training.ranker", "pipeline.data.ranks")
        text = text.replace("from pipeline.training import loop, ranker", MOVED_RANKER)
        file.write_text(f"# A comment.\n{text}")
    (tmp_path / "pipeline/training/ranker.py").rename(tmp_path / "pipeline/data/ranks.py")
    for file in tmp_path.glob("sql/*.sql"):
        file.write_text("-- A comment.\n" + file.read_text().replace("\nFROM", "\n\n  FROM"))
    (tmp_path / "lab").mkdir()
    (tmp_path / "parts.py").rename(tmp_path / "lab/pieces.py")
    edit(tmp_path / "mine.py", "from parts", "from pieces")
    (tmp_path / "mine.py").rename(tmp_path / "lab/models.py")
    edit(path, "mine.py", "lab/models.py")
    assert repeated() == set()

    edit(tmp_path / "lab/pieces.py", "return 1", "return 2")
    edit(tmp_path / "pipeline/models/caser.py", "    def encode(", "    new = 1\n\n    def encode(")
    assert repeated() == {"Ahead", "Further", "caser"}

    edit(tmp_path / "lab/models.py", "roll(1, 1)", "roll(2, 1)")
    edit(tmp_path / "sql/drop_cold.sql", "WHERE", "WHERE true AND")
    assert repeated() == {"Further", "split"}


MOVED_RANKER = "from pipeline.training import loop\nfrom pipeline.data import ranks as ranker"


def test_no_model_covers_a_plug_in_that_it_is_not_built_on():
    from pipeline.steps.train import train

    reach = Reach([train, plugins.load("model", "caser")])
    families = ("dataset", "protocol", "model", "reranker", "metric")
    files = {path for family in families for path in plugins.files(family).values()}
    covered = {statement.source.path for statement in reach.statements}
    assert covered & files == {plugins.files("model")["caser"]}


@pytest.fixture
def uncovered(monkeypatch):
    """The functions of ours that a step's keyed code calls, though its key leaves them out."""
    missed, cached = set(), Job.cached

    def watched(job, kind, recipe, build, code=(), libraries=(), unused=()):
        code, unused = list(code), list(unused)
        lines = {
            (str(one.source.path), line)
            for one in Reach([build, *with_members(code)], unused).statements
            for line in range(one.node.lineno, one.node.end_lineno + 1)
        }

        def covered(frame):
            return (frame.f_code.co_filename, frame.f_lineno) in lines

        def on_call(frame, event, _):
            module, name = frame.f_globals.get("__name__", ""), frame.f_code.co_qualname
            if event == "call" and module.startswith("pipeline.") and covered(frame.f_back):
                last = max(line or 0 for *_, line in frame.f_code.co_lines())
                file = frame.f_code.co_filename
                if file.endswith(".py") and (file, last) not in lines:
                    missed.add((kind, module, name))

        def watched_build(draft):
            sys.setprofile(on_call)
            try:
                build(draft)
            finally:
                sys.setprofile(None)

        watched_build.__module__, watched_build.__qualname__ = build.__module__, build.__qualname__
        return cached(job, kind, recipe, watched_build, code, libraries, unused)

    monkeypatch.setattr(Job, "cached", watched)
    return lambda: {one for one in missed if definitions_of(Sources([]).find(one[1])).keyed}


def test_each_steps_key_covers_all_that_it_runs(tmp_path, mlflow_client, uncovered):
    models = [
        'name = "markov"\nrerank = { name = "expected-hit", max_recall_loss = 0.2 }',
        'name = "sasrec"\nepochs = 1\ndim = 8',
        'name = "pop"',
        'name = "blend"\nof = ["sasrec", "pop"]',
    ]
    path = with_genres(tmp_path, models=models, top="tuning = { trials = 2 }")
    results = api.run(path)
    assert not results.failures
    results.lists().filter(model="markov").collect().write_parquet(tmp_path / "lists.parquet")
    api.score(path, lists=tmp_path / "lists.parquet", name="other")
    assert uncovered() == set()

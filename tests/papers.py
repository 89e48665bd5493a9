"""A small benchmark with a model of the user's own, and a quick way to its results."""

from pipeline.api.stored_results import only
from pipeline.config import parse_moment
from pipeline.definition.benchmark import load_benchmark
from pipeline.definition.plan import plan
from pipeline.steps.job import Job
from pipeline.steps.walking import walk
from tests.examples import walks, write_benchmark

MODEL = '''"""Written by Ada Example."""
import torch

from lib.steps import STEP  # Ada's idea
from pipeline.models import Config, Model

__author__ = "Ada Example"


class NoisySettings(Config):
    noise: float = 0.3


class Noisy(Model):
    """See Ada's thesis."""

    Settings = NoisySettings

    def __init__(self, settings, task):
        super().__init__(settings, task)
        self.table = torch.nn.Buffer(torch.rand(task.items + 1, task.items) * settings.noise)

    def fit(self, events):
        items, users = events.items[:-1].long(), events.users[:-1]
        same = users[:-STEP] == users[STEP:]
        self.table[items[:-STEP][same], items[STEP:][same]] += 0.1

    def score(self, history):
        return self.table[history.last(1)[:, 0]]


if __name__ == "__main__":
    print("/home/ada/scratch")
'''
OURS = 'name = "mine.py:Noisy"\nlabel = "ours"\n'


def write_paper_files(folder, models=('name = "pop"', OURS), top="seeds = [0, 1]", **options):
    (folder / "lib").mkdir(parents=True, exist_ok=True)
    (folder / "lib" / "steps.py").write_text("STEP = 1\n")
    (folder / "mine.py").write_text(MODEL)
    options = {"protocol": 'name = "leave-one-out"'} | options
    return write_benchmark(folder, walks(users=60), models=models, top=top, **options)


def run_unpublished(file, as_of=None):
    """A run as far as the ledger. The report and MLflow would take most of the time."""
    benchmark = load_benchmark(file)
    steps = plan(benchmark)
    wanted = only(steps, [*steps.ids("score"), *steps.ids("audit"), "record"])
    return walk(Job(benchmark, parse_moment(as_of), whole=True), wanted).failures


def edit(file, old, new):
    text = file.read_text()
    assert old in text
    file.write_text(text.replace(old, new, 1))


def trainings(home):
    return sorted(home.glob("store/train/*"))

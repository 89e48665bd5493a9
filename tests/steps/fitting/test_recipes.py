import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pipeline
from pipeline.definition import plugins
from pipeline.training.loop import build
from pipeline.training.model import create
from tests.examples import write_benchmark
from tests.splits import CPU, leave_one_out, planted, suited
from tests.steps.fitting.steps import ACTIONS, fitted

pytestmark = pytest.mark.slow

HORIZON = 'name = "horizon"\nepochs = 1\ndim = 8\nlayers = 1'
OWN = """
from pipeline.models import Config
from pipeline.models.pop import Pop


class Switch(Config):
    described: bool = False


class Mine(Pop):
    Settings = Switch
    search_space = {"described": (False, True)}

    @classmethod
    def reads_attributes(cls, settings):
        return settings.described


class Other(Mine):
    pass
"""


def keys_of(path):
    outputs, failures = fitted(path)
    assert not failures
    return {place: output.key for place, output in outputs.items()}


def redone_for_one_category(folder, models, protocol='name = "caser"'):
    def keys(category):
        rows = [f"i{item},{'ab'[item % 2] if item else category}\n" for item in range(30)]
        (folder / "items.csv").write_text("item,category\n" + "".join(rows))
        items = 'items = { path = "items.csv", attributes = ["category"] }'
        top = "tuning = { trials = 2 }"
        return keys_of(
            write_benchmark(folder, models=models, protocol=protocol, dataset=items, top=top)
        )

    before, after = keys("a"), keys("b")
    return {place for place in before if before[place] != after[place]}


def test_o3_one_products_category_retrains_only_the_models_that_read_it(tmp_path):
    blind = f'{HORIZON}\nattributes = false\nlabel = "blind"'
    redone = redone_for_one_category(tmp_path, ['name = "markov"', HORIZON, blind])
    assert redone == {(action, "horizon") for action in ACTIONS}


def test_o3_a_metric_that_picks_by_attributes_retrains_every_model(tmp_path):
    protocol = 'name = "caser"\nselect_by = "ild_at_5"'
    redone = redone_for_one_category(tmp_path, ['name = "markov"'], protocol)
    assert redone == {(action, "markov") for action in ACTIONS}


def test_o3_a_search_that_may_switch_attributes_on_is_keyed_by_them(tmp_path):
    (tmp_path / "mine.py").write_text(OWN)
    assert ("tune", "Mine") in redone_for_one_category(tmp_path, ['name = "mine.py:Mine"'])


@pytest.mark.parametrize("name", plugins.files("model"))
def test_o3_a_model_is_given_attributes_only_if_its_key_covers_them(name):
    kind = plugins.load("model", name)
    task = suited(kind, leave_one_out(planted(users=4), 60)).task
    settings = kind.Settings()
    model = build(kind, settings, task, create(kind, settings, task).state_dict(), CPU)
    assert (model.task.attributes is not None) == kind.reads_attributes(settings)


def test_a_model_is_keyed_by_its_code_and_class_and_not_by_its_path(tmp_path):
    def trained(name):
        path = write_benchmark(tmp_path, models=[f'name = "{name}"\nlabel = "own"'])
        return fitted(path)[0]["train", "own"]

    (tmp_path / "lab").mkdir()
    for file in ("mine.py", "lab/moved.py"):
        (tmp_path / file).write_text(OWN)
    first = trained("mine.py:Mine")
    assert first.info["model"] == "mine.py:Mine"
    assert trained("lab/moved.py:Mine").key == first.key != trained("mine.py:Other").key


def test_an_edit_of_the_gradient_loop_retrains_only_the_models_that_use_it(tmp_path):
    path = write_benchmark(tmp_path, models=['name = "pop"', 'name = "fmc"\nepochs = 1'])
    before, copy = keys_of(path), tmp_path / "copy"
    for name in ("pipeline", "sql", "tests/steps/fitting"):
        source = Path(pipeline.__file__).parents[1] / name
        shutil.copytree(source, copy / name, ignore=shutil.ignore_patterns("*.pyc"))
    edited = copy / "pipeline/training/optimizer.py"
    edited.write_text(edited.read_text().replace("fused=True", "fused=True, eps=1e-7"))
    script = (
        "import runpy, sys; fitted = runpy.run_path('tests/steps/fitting/steps.py')['fitted'];"
        "print([output.key for output in fitted(sys.argv[1])[0].values()])"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, path], cwd=copy, text=True)
    assert {model for (_, model), key in before.items() if key not in printed} == {"fmc"}

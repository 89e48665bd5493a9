"""The docs' contrastive model, with stages, from its benchmark file to its logged model."""

import mlflow.pyfunc
import numpy as np
import pytest

from pipeline import api
from pipeline.definition.components import load_model
from pipeline.errors import SeqbenchError
from pipeline.store import keys
from tests.documents import write_files_of
from tests.examples import write_benchmark
from tests.recommender.packing import QUESTIONS, saved
from tests.verdicts import LAST_EVENT, runs, without_charts  # noqa: F401

STAGED = """
from contrast import Contrast
from pipeline.models import Stage

class Staged(Contrast):
    search_space = {"contrast": (0.1, 0.3)}

    def training_stages(self):
        return [Stage("pretrain", 2, frozen=[self.items]), Stage("finetune")]
"""
NAME, FILE = "lab/staged.py:Staged", "data/shop.npz"


def write_vectors(folder, seed=0):
    vectors = np.random.default_rng(seed).random((30, 3))
    np.savez(folder / FILE, ids=[f"i{item}" for item in range(30)], vectors=vectors)


@pytest.fixture
def folder(tmp_path):
    for name in ("lab", "data"):
        (tmp_path / name).mkdir()
    write_files_of("reference/extending.md", tmp_path / "lab")
    (tmp_path / "lab/staged.py").write_text(STAGED)
    write_vectors(tmp_path)
    return tmp_path


def test_it_is_tuned_shows_its_curves_and_serves_without_its_file(folder, mlflow_client):
    model = f'name = "{NAME}"\npretrained = "{FILE}"\ndim = 8\nlayers = 1\nepochs = 1'
    path = write_benchmark(folder, protocol=LAST_EVENT, models=[model], top="tuning.trials = 2")
    results = api.run(path)
    assert not results.failures
    (run,) = runs(mlflow_client)
    assert FILE in run.data.params.values()
    for section, epochs in (("train-pretrain", [1, 2]), ("train", [1])):
        names = [f"{section}/loss{term}" for term in ("", ".next", ".contrast")]
        curves = [mlflow_client.get_metric_history(run.info.run_id, name) for name in names]
        assert [sorted(point.step for point in curve) for curve in curves] == [epochs] * 3
        whole, *terms = (run.data.metrics[name] for name in names)
        assert whole == pytest.approx(sum(terms))

    logged = saved(results, folder / "logged")
    (folder / FILE).unlink()
    elsewhere = (folder / "logged").rename(f"{logged}-moved")
    lists = mlflow.pyfunc.load_model(str(elsewhere)).predict(QUESTIONS, {"k": 3})["items"]
    assert list(map(len, lists)) == [3, 3]


def test_a_settings_file_is_in_the_key_and_must_exist(folder):
    def digest():
        return keys.source_digest([load_model(NAME, {"pretrained": FILE}, folder)[0]])

    first = digest()
    assert digest() == first
    write_vectors(folder, seed=1)
    assert digest() != first
    with pytest.raises(SeqbenchError, match=r"pretrained: there is no file .*vectors\.npz"):
        load_model(NAME, {}, folder)

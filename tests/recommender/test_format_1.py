import json
from importlib.util import find_spec

import mlflow.pyfunc
import numpy as np
import pytest
from mlflow.models import Model, ModelSignature
from mlflow.types import ParamSchema, ParamSpec
from safetensors.numpy import save_file

import pipeline
from tests.data.reading.samples import put

MINE = """
import pipeline.ranking
import torch
from pipeline.models import Model
from pipeline.split import Task
from pipeline.training.gru import Gru
from pipeline.training.layers import Table, scoring_product
from parts.reach import REACH

class Ahead(Model):
    def score(self, history):
        from pipeline import split

        assert self.task.attributes is not None
        wanted = history.last(1) + REACH + pipeline.ranking.NO_ITEM - split.NO_GAP
        return -(torch.arange(self.task.items) - wanted).abs().float()
"""
MMR = {"relevance_weight": 0.1, "max_recall_loss": None, "cutoff": 3, "candidates": 4}


def logged(folder, model, weights, rerank=None):
    """A model of five items, as format 1 has it."""
    task = {"users": 1, "items": 5, "hide_seen": True, "max_history": None}
    card = {
        "model": model,
        "settings": {},
        "task": task | {"targets_per_query": 1.0, "events_per_item": 3.0},
        "rerank": rerank,
        "length": 3,
        "users": ["u"],
        "items": list("abcde"),
    }
    data = folder / "recommender"
    put(data, "recommender.json", json.dumps(card))
    put(data, "code/mine.py", MINE)
    put(data, "code/parts/reach.py", "REACH = 2.9")
    attributes = np.array([[1, 0], [1, 0], [0, 1], [1, 0], [1, 0]], np.uint8)
    catalogue = {"attributes": attributes, "item_counts": np.array([1, 4, 2, 3, 5])}
    save_file(catalogue, data / "catalogue.safetensors")
    save_file(weights, data / "weights.safetensors")
    mlflow.pyfunc.save_model(
        folder / "model",
        loader_module="pipeline.recommender",
        data_path=str(data),
        mlflow_model=Model(
            signature=ModelSignature(params=ParamSchema([ParamSpec("k", "long", 3)]))
        ),
        pip_requirements=[],
    )
    return mlflow.pyfunc.load_model(str(folder / "model"))


COUNTS = {"counts": np.array([1, 4, 2, 3, 5], np.float32)}


@pytest.mark.parametrize(
    ("model", "weights", "rerank", "expected"),
    [
        ("pop", COUNTS, None, "ebd"),
        ("pop", COUNTS, {"name": "mmr", "settings": MMR, "calibration": []}, "ecb"),
        ("mine:Ahead", {}, None, "dce"),
    ],
)
def test_a_model_of_format_1_loads_and_answers(tmp_path, model, weights, rerank, expected):
    answers = logged(tmp_path, model, weights, rerank).predict([{"items": ["a"]}, {"items": ["z"]}])
    assert ["".join(items) for items in answers["items"]] == [expected, "ebd"]
    assert not find_spec("pipeline.split") and not hasattr(pipeline, "split")

"""Packs a result's model, with all it needs of the split, as an MLflow model."""

import json
import shutil
from pathlib import Path
from typing import Any

import mlflow.pyfunc
import numpy as np
from mlflow.models import Model, ModelSignature
from mlflow.types import ParamSchema, ParamSpec
from safetensors.numpy import save_file

from pipeline.data.split_files import SplitFiles
from pipeline.definition import plugins
from pipeline.definition.components import load_trained
from pipeline.store import keys, own_code
from pipeline.store.outputs import Output
from pipeline.store.result import Result

FOLDER = "model"
# Not seqbench itself: a tool that installs these would look its name up in a public index.
_REQUIREMENTS = ("mlflow", "numpy", "pandas", "pydantic", "safetensors", "torch")


def save_model(result: Result, benchmark_folder: Path, scratch: Path) -> Path:
    """Writes the model that answered the test part under `scratch`, and returns its folder."""
    data = scratch / "recommender"
    data.mkdir()
    files, trained = SplitFiles(result.sources["split"]), result.sources["trained"]
    split, length = files.split, result.sources["scored"].recipe["length"]
    fitted_for = "test" if split.refit else "validation"
    shutil.copyfile(
        result.path("trained", f"{fitted_for}.safetensors"), data / "weights.safetensors"
    )
    task = vars(split.task)
    arrays = {name: value for name, value in task.items() if isinstance(value, np.ndarray)}
    save_file(arrays | {"item_counts": split.item_counts("test")}, data / "catalogue.safetensors")
    card = {
        "model": _with_code(trained, benchmark_folder, data / "code"),
        "settings": trained.recipe["settings"],
        "task": {name: value for name, value in task.items() if name not in arrays},
        "rerank": _reranker(result),
        "length": length,
        "users": files.users["id"].head(split.task.users).to_list(),
        "items": files.items["id"].head(split.task.items).to_list(),
    }
    (data / "recommender.json").write_text(json.dumps(card), encoding="utf-8")
    versions = keys.library_versions(_REQUIREMENTS)
    mlflow.pyfunc.save_model(
        scratch / FOLDER,
        loader_module="pipeline.recommender",
        data_path=str(data),
        # No input schema: it would refuse ids that are given as numbers.
        mlflow_model=Model(
            signature=ModelSignature(params=ParamSchema([ParamSpec("k", "long", length)]))
        ),
        pip_requirements=[f"{name}=={version}" for name, version in versions.items()],
    )
    return scratch / FOLDER


def _reranker(result: Result) -> dict[str, Any] | None:
    if not (reranked := result.sources.get("reranked")):
        return None
    settings = reranked.recipe["reranker"] | {
        "relevance_weight": reranked.info["relevance_weight"],
        "max_recall_loss": None,
    }
    name = settings.pop("name")
    return {"name": name, "settings": settings, "calibration": reranked.info["calibration"]}


def _with_code(trained: Output, folder: Path, target: Path) -> str:
    """Copies a user's model file and those it imports from beside it. Returns its name there."""
    name = trained.recipe["model"]
    if not plugins.is_own(name):
        return name
    module = load_trained(name, trained, folder)[0].__module__
    if not (reading := own_code.reading_of(module)):  # It is in an installed package.
        return name
    for source in reading.sources.values():
        parts = [*source.name.split("."), *(["__init__"] if source.is_package else [])]
        copy = target.joinpath(*parts).with_suffix(".py")
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(source.content)
    return f"{module.partition('.')[2]}:{name.rpartition(':')[2]}"

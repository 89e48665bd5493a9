"""Writes a packed model as an MLflow model."""

import shutil
import tempfile
from pathlib import Path

import mlflow.pyfunc
from mlflow.models import Model, ModelSignature
from mlflow.types import ColSpec, DataType, ParamSchema, ParamSpec, Schema
from mlflow.types.schema import AnyType, Array

from pipeline.store.outputs import Output

FOLDER = "model"
_OUTPUTS = Schema([ColSpec(AnyType(), "user"), ColSpec(Array(DataType.string), "items")])


def save_model(package: Output, target: Path) -> None:
    """`target` must be empty or not exist."""
    info = package.info
    with tempfile.TemporaryDirectory() as scratch:
        data, code = Path(scratch, "recommender"), Path(scratch, "code")
        package.link_into(data)  # MLflow copies what a link leads to.
        (data / info["code"]).unlink()
        shutil.unpack_archive(package.path(info["code"]), code)
        mlflow.pyfunc.save_model(
            target,
            loader_module=info["loader"],
            data_path=str(data),
            code_paths=list(map(str, code.iterdir())),
            # No input schema: it would refuse ids that are given as numbers.
            mlflow_model=Model(
                signature=ModelSignature(
                    outputs=_OUTPUTS, params=ParamSchema([ParamSpec("k", "long", info["length"])])
                )
            ),
            pip_requirements=info["requirements"],
        )

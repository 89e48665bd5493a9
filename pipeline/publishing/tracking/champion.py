"""Makes the registry's `champion` alias point to the ledger's champion."""

from collections.abc import Container
from contextlib import suppress

from mlflow import MlflowClient
from mlflow.entities import Run
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from pipeline.ledger.champion import ALIAS
from pipeline.publishing.bulletin import Holder
from pipeline.publishing.tracking.models import FOLDER
from pipeline.publishing.tracking.tags import CONTENT


def crown(client: MlflowClient, holder: Holder, run: Run, folder: str = FOLDER) -> None:
    """`folder` holds the model, among the run's artifacts."""
    name, version = holder.name, _version(client, holder, run, folder)
    tags = {
        "model": holder.model,
        "as_of": holder.as_of.isoformat() if holder.as_of else "",
        f"validation/{holder.metric}": str(holder.validation),
        "reason": holder.reason,
    }
    for tag, value in tags.items() - version.tags.items():
        client.set_model_version_tag(name, version.version, tag, value)
    if (held := aliased(client, name)) is None or int(held.version) != int(version.version):
        client.set_registered_model_alias(name, ALIAS, version.version)


def uncrown(client: MlflowClient, name: str, known: Container[str]) -> None:
    if (held := aliased(client, name)) and held.tags.get(CONTENT) in known:
        client.delete_registered_model_alias(name, ALIAS)


def aliased(client: MlflowClient, name: str) -> ModelVersion | None:
    for model in client.search_registered_models(f"name = '{name}'"):
        if ALIAS in model.aliases:
            return client.get_model_version(name, model.aliases[ALIAS])
    return None


def _version(client: MlflowClient, holder: Holder, run: Run, folder: str) -> ModelVersion:
    def registered() -> list[ModelVersion]:
        found = client.search_model_versions(f"name = '{holder.name}' and run_id = '{run_id}'")
        ours = (one for one in found if one.tags.get(CONTENT) == holder.identity)
        ours = (one for one in ours if str(one.source).endswith(f"/{folder}"))
        return sorted(ours, key=lambda one: int(one.version))

    run_id = run.info.run_id
    if found := registered():
        return found[0]
    with suppress(MlflowException):  # It exists, or the next call says what is wrong.
        client.create_registered_model(holder.name)
    source, tags = f"{run.info.artifact_uri}/{folder}", {CONTENT: holder.identity}
    made = client.create_model_version(holder.name, source, run_id, tags)
    first = registered()[0]
    if int(first.version) != int(made.version):  # Another process was quicker.
        client.delete_model_version(holder.name, made.version)
    return first

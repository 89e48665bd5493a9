"""Makes the registry's `champion` alias point to the ledger's champion."""

import json
from collections.abc import Container
from contextlib import suppress

import polars as pl
from mlflow import MlflowClient
from mlflow.entities import Run
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from pipeline.ledger.champion import ALIAS
from pipeline.publishing.bulletin import Holder
from pipeline.publishing.descriptions import as_text, our_part, rewritten
from pipeline.publishing.tracking.experiment import LONGEST_DESCRIPTION
from pipeline.publishing.tracking.tags import CONTENT
from pipeline.store.names import heading, occasion
from pipeline.store.result import Result


def crown(
    client: MlflowClient, holder: Holder, run: Run, folder: str, result: Result | None
) -> None:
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
    text = rewritten(version.description, _description(holder, result), LONGEST_DESCRIPTION)
    if text != version.description:
        client.update_model_version(name, version.version, text)
    if (held := aliased(client, name)) is None or int(held.version) != int(version.version):
        client.set_registered_model_alias(name, ALIAS, version.version)
        if held:
            _retire(client, held, f"version {version.version} took the alias")


def uncrown(client: MlflowClient, name: str, known: Container[str]) -> None:
    if (held := aliased(client, name)) and held.tags.get(CONTENT) in known:
        client.delete_registered_model_alias(name, ALIAS)
        _retire(client, held, "its result was withdrawn")


def aliased(client: MlflowClient, name: str) -> ModelVersion | None:
    for model in client.search_registered_models(f"name = '{name}'"):
        if ALIAS in model.aliases:
            return client.get_model_version(name, model.aliases[ALIAS])
    return None


def _description(holder: Holder, result: Result | None) -> list[str]:
    """The inputs are in no signature, as MLflow would drop a misspelt column and garble ids."""
    items = ["first-id", "second-id"]
    if result:
        lists = pl.scan_parquet(result.path("scored", "lists.parquet"), glob=False)
        items = lists.head(3).collect()["item"].to_list()
    data = (
        f"from before {occasion(holder.as_of)}"
        if holder.as_of
        else "as the files had it, with no date"
    )
    figure = f" Its validation {heading(holder.metric)} is {holder.validation or 0:.4f}."
    return [
        as_text(holder.sentence),
        as_text(f"Its data is {data}." + figure * (holder.validation is not None)),
        "**Inputs:** a row for each history, with `items`, its ids from the oldest on. Optional: "
        "`user`, and a list as long as `items` in `times`, `kinds`, `sessions` or `value:NAME`.",
        "**Outputs:** `user`, and `items`: the `k` ids to recommend, the best first.",
        "**Example:**",
        f"    model = mlflow.pyfunc.load_model({json.dumps(holder.uri)})\n"
        f'    model.predict({json.dumps([{"items": items}])}, params={{"k": 5}})',
    ]


def _retire(client: MlflowClient, version: ModelVersion, why: str) -> None:
    rest = our_part(version.description).partition("\n\n")[2]
    blocks = [f"This is no longer the champion: {why}.", rest]
    text = rewritten(version.description, blocks, LONGEST_DESCRIPTION)
    client.update_model_version(version.name, version.version, text)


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

"""Registers the best model on validation, and keeps the `champion` alias on the newest date's."""

import json
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from pipeline.ledger.contest import ALIAS, Contender
from pipeline.publishing.tracking.experiment import Experiment
from pipeline.publishing.tracking.models import FOLDER
from pipeline.publishing.tracking.receipts import CONTENT


def crown(experiment: Experiment, contender: Contender) -> None:
    client, name, as_of = experiment.client, contender.registry_name, experiment.job.as_of
    runs = experiment.find(CONTENT, contender.identity)
    if not runs:  # Its publishing failed; the run that makes up for that comes here again.
        return
    with suppress(MlflowException):  # It exists, or the next call says what is wrong.
        client.create_registered_model(name)
    now = datetime.now(UTC)
    tags = {
        "model": contender.model,
        "as_of": experiment.job.date or "",
        f"validation/{contender.metric}": str(contender.value),
        "seqbench.absent": json.dumps(contender.absent),
        CONTENT: contender.identity,
    }
    same_date = [one for one in _versions(client, name) if one.tags["as_of"] == tags["as_of"]]
    if not same_date or not tags.items() <= same_date[-1].tags.items():
        # A run with no date, or with one still to come, knows the events up to now.
        tags["seqbench.known_until"] = min(as_of or now, now).isoformat()
        run = runs[0].info
        client.create_model_version(name, f"{run.artifact_uri}/{FOLDER}", run.run_id, tags)
    # Another date may register meanwhile. Whoever sets the alias last looks again, so it settles.
    aliased = None
    while (holder := _holder(_versions(client, name)).version) != aliased:
        client.set_registered_model_alias(name, ALIAS, aliased := holder)


def _versions(client: MlflowClient, name: str) -> list[ModelVersion]:
    """Ours, in the order of registration."""
    versions = client.search_model_versions(f"name = '{name}'")
    return sorted((one for one in versions if CONTENT in one.tags), key=lambda v: int(v.version))


def _holder(versions: Sequence[ModelVersion]) -> ModelVersion:
    holder = versions[0]
    for challenger in versions[1:]:
        until, held_until = (one.tags["seqbench.known_until"] for one in (challenger, holder))
        # A model that failed, or was left out with --models, has not been beaten.
        faced_it = holder.tags["model"] not in json.loads(challenger.tags["seqbench.absent"])
        if faced_it and datetime.fromisoformat(until) >= datetime.fromisoformat(held_until):
            holder = challenger
    return holder

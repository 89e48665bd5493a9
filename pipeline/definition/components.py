"""Turns a benchmark's names into models and metrics, and checks that they go together."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.config import Config
from pipeline.definition import plugins
from pipeline.definition.benchmark import Benchmark, noting_misplaced_keys
from pipeline.definition.entries import DatasetEntry, ModelEntry, ProtocolEntry
from pipeline.definition.metric_loading import load_metric
from pipeline.errors import SeqbenchError, running_users_code
from pipeline.metrics import Metric, cutoff_of, metric_name
from pipeline.store import keys
from pipeline.store.data_files import with_files_of

if TYPE_CHECKING:
    from pipeline.store.outputs import Output
    from pipeline.training.model import Model

KEYED = False

LEAST_LIST_LENGTH = 10


def load_model(name: str, settings: dict[str, Any], folder: Path) -> tuple[type["Model"], Config]:
    from pipeline.definition.saving_check import with_saving_check
    from pipeline.training.model import Model

    kind = plugins.load("model", name, folder)
    if not issubclass(kind, Model):
        raise SeqbenchError(f"the model '{name}' must subclass pipeline.models.Model")
    if missing := ", ".join(sorted(kind.__abstractmethods__)):
        raise SeqbenchError(f"the model '{name}' must define {missing}")
    if not (isinstance(kind.Settings, type) and issubclass(kind.Settings, Config)):
        raise SeqbenchError(f"the Settings of '{name}' must subclass pipeline.models.Config")
    config = kind.Settings.parse(settings, f"model '{name}'", ModelEntry.own_keys())
    checked = with_saving_check(kind) if plugins.is_own(name) else kind
    return with_files_of(config, checked, folder), config


def load_trained(name: str, trained: "Output", folder: Path) -> tuple[type["Model"], Config]:
    """The model that a `train` output's weights belong to."""
    kind, config = load_model(name, trained.recipe["settings"], folder)
    if trained.recipe["code"] != keys.source_digest([kind]):
        raise SeqbenchError(
            f"the code of '{name}' is not what it was trained with. If it was edited during the "
            "run, run again; on workers, give them all the same files"
        )
    return kind, config


def load_metrics(benchmark: Benchmark, protocol: ProtocolEntry) -> dict[str, Metric]:
    """The protocol's metrics and the benchmark's extra ones, by name, the deciding one first."""
    references = {metric_name(one): one for one in benchmark.metric_references(protocol)}
    if len(references) < len(set(benchmark.metric_references(protocol))):
        raise SeqbenchError(
            f"two of these metrics would share a name: {', '.join(benchmark.metrics)}"
        )
    return {name: load_metric(one, benchmark.folder) for name, one in references.items()}


def list_length(benchmark: Benchmark, protocol: ProtocolEntry) -> int:
    return max(LEAST_LIST_LENGTH, *map(cutoff_of, benchmark.metric_references(protocol)))


@running_users_code()
def check_metrics(benchmark: Benchmark) -> None:
    for dataset, protocol in benchmark.splits:
        load_metrics(benchmark, protocol)
        for metric in (protocol.load().select_by, *benchmark.metrics):
            if load_metric(metric, benchmark.folder).needs_attributes:
                _require_attributes(dataset, f"the metric '{metric}'")


@running_users_code()
@noting_misplaced_keys()
def check(benchmark: Benchmark) -> None:
    """Refuses, before any work, what could only fail later."""
    check_metrics(benchmark)
    for dataset, protocol in benchmark.splits:
        for model in benchmark.models_for(dataset, protocol):
            _check_model(benchmark, dataset, protocol, model)


def _check_model(
    benchmark: Benchmark, dataset: DatasetEntry, protocol: ProtocolEntry, model: ModelEntry
) -> None:
    kind, _ = load_model(model.name, model.settings, benchmark.folder)
    if kind.needs_attributes:
        _require_attributes(dataset, f"the model '{model.label}'")
    if not model.rerank:
        return
    _require_attributes(dataset, f"the re-ranker of '{model.label}'")
    reranker = model.rerank.load()
    length = max(list_length(benchmark, protocol), reranker.cutoff)
    if reranker.candidates < length:
        raise SeqbenchError(
            f"'{model.label}' re-ranks {reranker.candidates} candidates, but lists hold {length}"
        )


def _require_attributes(dataset: DatasetEntry, user: str) -> None:
    if not dataset.load().describes_items():
        raise SeqbenchError(
            f"{user} measures the distance between items' attributes, "
            f"and the dataset '{dataset.label}' has no item attributes"
        )

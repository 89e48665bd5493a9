"""Turns a benchmark's names into models and metrics, and checks that they go together."""

import itertools
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline import plugins
from pipeline.benchmark import Benchmark, DatasetEntry, ModelEntry, ProtocolEntry
from pipeline.config import Config
from pipeline.errors import SeqbenchError
from pipeline.metrics import Metric, cutoff_of, load_metric, metric_name

if TYPE_CHECKING:
    from pipeline.training.model import Model

_LEAST_LIST_LENGTH = 10


def load_model(name: str, settings: dict[str, Any], folder: Path) -> tuple[type["Model"], Config]:
    from pipeline.training.model import Model

    kind = plugins.load("model", name, folder)
    if not issubclass(kind, Model):
        raise SeqbenchError(f"the model '{name}' must subclass pipeline.models.Model")
    return kind, kind.Settings.parse(settings, f"model '{name}'")


def _references(benchmark: Benchmark, protocol: ProtocolEntry) -> tuple[str, ...]:
    loaded = protocol.load()
    return (loaded.select_by, *loaded.metrics, *benchmark.metrics)


def load_metrics(benchmark: Benchmark, protocol: ProtocolEntry) -> dict[str, Metric]:
    """The protocol's metrics and the benchmark's extra ones, by name, the deciding one first."""
    references = {metric_name(one): one for one in _references(benchmark, protocol)}
    if len(references) < len(set(_references(benchmark, protocol))):
        raise SeqbenchError(
            f"two of these metrics would share a name: {', '.join(benchmark.metrics)}"
        )
    return {name: load_metric(one, benchmark.folder) for name, one in references.items()}


def list_length(benchmark: Benchmark, protocol: ProtocolEntry) -> int:
    return max(_LEAST_LIST_LENGTH, *map(cutoff_of, _references(benchmark, protocol)))


def check(benchmark: Benchmark) -> None:
    """Refuses, before any work, what could only fail later."""
    for dataset, protocol in itertools.product(benchmark.datasets, benchmark.protocols):
        load_metrics(benchmark, protocol)
        for metric in (protocol.load().select_by, *benchmark.metrics):
            if load_metric(metric, benchmark.folder).needs_attributes:
                _require_attributes(dataset, f"the metric '{metric}'")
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

"""Checks that each name in a benchmark file stands for one thing that exists."""

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING

from pipeline.definition import plugins
from pipeline.definition.entries import DatasetEntry, Entry, ProtocolEntry
from pipeline.errors import SeqbenchError, did_you_mean, unknown_name
from pipeline.metrics import metric_name

if TYPE_CHECKING:
    from pipeline.definition.benchmark import Benchmark

KEYED = False


def check_plugins(benchmark: "Benchmark") -> None:
    for dataset in benchmark.datasets:
        dataset.load()
    for protocol in benchmark.protocols:
        protocol.load()
        require_entries(benchmark, "dataset", protocol.datasets, labels_of(benchmark.datasets))
    for dataset, protocol in benchmark.splits:
        protocol.load().require_fit(dataset.load(), pair_name(dataset, protocol))
    for model in benchmark.models:
        plugins.require("model", model.name)
        require_entries(benchmark, "dataset", model.datasets, labels_of(benchmark.datasets))
        require_entries(benchmark, "protocol", model.protocols, labels_of(benchmark.protocols))
        if model.rerank:
            model.rerank.load()


def check_references(benchmark: "Benchmark") -> None:
    for dataset, protocol in benchmark.splits:
        for model in benchmark.models_for(dataset, protocol):
            benchmark.inheritance(dataset, protocol, model)
            benchmark.members(dataset, protocol, model)
            if model.search_space is not None and not benchmark.tuning:
                raise SeqbenchError(
                    f"model '{model.label}' has a search_space, so the file needs [tuning] with "
                    "its number of trials"
                )
    if benchmark.recommend:
        benchmark.recommend.split_among(benchmark.splits)
    for paper in benchmark.published:
        _require_known("[[published]] dataset", [paper.dataset], labels_of(benchmark.datasets))
        _require_known("[[published]] protocol", [paper.protocol], labels_of(benchmark.protocols))
        _require_known("[[published]] model", paper.figures, labels_of(benchmark.models))
        for protocol in benchmark.protocols:
            if protocol.label == paper.protocol:
                for figures in paper.figures.values():
                    _require_known("[[published]] metric", figures, _metrics(benchmark, protocol))
    if benchmark.gate and benchmark.gate.metric:
        for protocol in benchmark.protocols:
            _require_known(
                "[gate] metric", [benchmark.gate.metric], benchmark.gate_metrics(protocol)
            )


def _metrics(benchmark: "Benchmark", protocol: ProtocolEntry) -> set[str]:
    return set(map(metric_name, benchmark.metric_references(protocol)))


def pair_name(dataset: DatasetEntry, protocol: ProtocolEntry) -> str:
    return f"dataset '{dataset.label}' under protocol '{protocol.label}'"


def labels_of(entries: Iterable[Entry]) -> list[str]:
    return [entry.label for entry in entries]


def refuse_repeats(kind: str, names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"the {kind} '{name}' is used {count} times; each must differ")


def require_entries(
    benchmark: "Benchmark", family: plugins.Family, wanted: Iterable[str] | None, labels: list[str]
) -> None:
    for name in wanted or ():
        if name not in labels:
            advice = (
                f" To run it, add a [[{family}s]] table to the file, or to a copy of it."
                if name in plugins.offered(family)
                else did_you_mean(name, labels)
            )
            raise SeqbenchError(
                f"the benchmark '{benchmark.name}' has no {family} '{name}'.{advice} "
                f"It has: {', '.join(dict.fromkeys(labels)) or 'none'}"
            )


def _require_known(kind: str, wanted: Iterable[str], valid: Iterable[str]) -> None:
    for name in wanted:
        if name not in valid:
            raise SeqbenchError(unknown_name(kind, name, valid))

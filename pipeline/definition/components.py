"""Turns a benchmark's names into models and metrics, and checks that they go together."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.config import Config
from pipeline.definition import plugins
from pipeline.definition.benchmark import Benchmark, noting_misplaced_keys
from pipeline.definition.entries import DatasetEntry, ModelEntry, ProtocolEntry
from pipeline.definition.metric_loading import load_metric
from pipeline.definition.search_space import (
    Axis,
    Point,
    Space,
    given_space,
    own_space,
    valid_configs,
)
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
    kind = load_model_class(name, folder)
    config = kind.Settings.parse(settings, f"model '{name}'", ModelEntry.own_keys())
    return with_files_of(config, kind, folder), config


def load_model_class(name: str, folder: Path) -> type["Model"]:
    """Without the data files that its settings name."""
    from pipeline.definition.saving_check import with_saving_check
    from pipeline.training.model import Model

    kind = plugins.load("model", name, folder)
    if not issubclass(kind, Model):
        raise SeqbenchError(f"the model '{name}' must subclass pipeline.models.Model")
    if missing := ", ".join(sorted(kind.__abstractmethods__)):
        raise SeqbenchError(f"the model '{name}' must define {missing}")
    if not (isinstance(kind.Settings, type) and issubclass(kind.Settings, Config)):
        raise SeqbenchError(f"the Settings of '{name}' must subclass pipeline.models.Config")
    return with_saving_check(kind) if plugins.is_own(name) else kind


def load_space(
    kind: type["Model"], settings: dict[str, Any], given: dict[str, Axis] | None, where: str
) -> Space:
    if given is None:
        return own_space(kind.Settings, settings, kind.search_space, where)
    return given_space(kind.Settings, settings, given, where)


def load_trained(name: str, trained: "Output", folder: Path) -> tuple[type["Model"], Config]:
    """The model that a `train` output's weights belong to, or a `blend` output's."""
    kind, config = load_model(name, trained.recipe["settings"], folder)
    if members := trained.recipe.get("members"):
        from pipeline.models.blend import Blend

        pairs = zip(members, trained.recipe["settings"]["members"], strict=True)
        kind = Blend.of(load_model(one["name"], settings, folder)[0] for one, settings in pairs)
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
    if not model.of:
        _check_settings(benchmark, dataset, protocol, model)
    for member in benchmark.members(dataset, protocol, model):
        _require_scores(load_model_class(member.name, benchmark.folder), member, model)
    if not model.rerank:
        return
    _require_attributes(dataset, f"the re-ranker of '{model.label}'")
    reranker = model.rerank.load()
    length = max(list_length(benchmark, protocol), reranker.cutoff)
    if reranker.candidates < length:
        raise SeqbenchError(
            f"'{model.label}' re-ranks {reranker.candidates} candidates, but lists hold {length}"
        )


def _check_settings(
    benchmark: Benchmark, dataset: DatasetEntry, protocol: ProtocolEntry, model: ModelEntry
) -> list[Point]:
    """Returns settings with which it may be trained, apart from those that its table gives."""
    kind, where = load_model_class(model.name, benchmark.folder), f"model '{model.name}'"
    if kind.needs_attributes:
        _require_attributes(dataset, f"the model '{model.label}'")
    if kind.needs_vectors and not dataset.load().has_vectors():
        raise SeqbenchError(
            f"the model '{model.label}' reads items' text, and the dataset '{dataset.label}' has "
            'none. In a dataset of your own, give items = { path = "...", text = ["..."] }, or '
            "ready-made `vectors`"
        )
    known, inherited = kind.Settings.key_names(), benchmark.inheritance(dataset, protocol, model)
    points: list[Point] = [{}]
    if inherited.searcher is not model:
        searched = _check_settings(benchmark, dataset, protocol, inherited.searcher)
        offered = [point | inherited.settings for point in searched]
        points = [{key: one[key] for key in one.keys() & known} for one in offered]
        where = f"model '{model.label}', with the settings of '{model.tuned_from}'"
        if offered[0] and not points[0]:
            raise SeqbenchError(f"{where}: '{model.name}' has none of {', '.join(offered[0])}")
    elif benchmark.tuning and model.tune and model.settings.keys() <= known:
        points = list(load_space(kind, model.settings, model.search_space, where).corners())
    # An unknown key is refused here, where the table's other keys can be offered for it.
    for config in valid_configs(kind.Settings, model.settings, points, where, model.own_keys()):
        with_files_of(config, kind, benchmark.folder)
    return points


def _require_scores(kind: type["Model"], member: ModelEntry, blend: ModelEntry) -> None:
    from pipeline.training.model import ListModel

    if kind.score is ListModel.score:
        raise SeqbenchError(
            f"model '{blend.label}': of: '{member.label}' gives only lists, and no scores to blend"
        )


def _require_attributes(dataset: DatasetEntry, user: str) -> None:
    if not dataset.load().describes_items():
        raise SeqbenchError(
            f"{user} measures the distance between items' attributes, "
            f"and the dataset '{dataset.label}' has no item attributes"
        )

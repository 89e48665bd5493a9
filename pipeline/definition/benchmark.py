"""A benchmark file, read and checked as far as it can be without importing torch."""

import itertools
import re
import tomllib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, PositiveFloat, model_validator

from pipeline.config import Config, Rate, listed
from pipeline.config.errors import ConfigError
from pipeline.data.candidates import marked
from pipeline.definition import plugins
from pipeline.definition.entries import DatasetEntry, Entry, ModelEntry, ProtocolEntry
from pipeline.definition.inheritance import Inheritance, inheritance
from pipeline.definition.recommending import Recommending
from pipeline.definition.scheduling import Scheduling
from pipeline.errors import SeqbenchError, did_you_mean, running_users_code, unknown_name
from pipeline.metrics import metric_name
from pipeline.settings import read_settings

KEYED = False

BUILT_IN = Path(__file__).with_name("benchmarks")


def _not_empty(values: tuple[Any, ...]) -> tuple[Any, ...]:
    # Not min_length, which also complains when the only value has an error of its own.
    if not values:
        raise ValueError("give at least one")
    return values


Seed = Annotated[int, Field(ge=0, lt=2**32)]


class Tuning(Config):
    trials: Annotated[int, Field(ge=2, le=200)]
    seed: Seed = 0


class Published(Config):
    """Figures from a paper, by model label and metric, for the test part."""

    dataset: str
    protocol: str
    source: str
    figures: dict[str, dict[str, PositiveFloat]]


class Gate(Config):
    """Fails a run in which a model fell by more than `margin`, a share of its previous figure."""

    margin: Rate = 0.05
    metric: str | None = None  # Default: the protocol's `select_by`.


class BenchmarkFile(Scheduling):
    description: str = ""
    seeds: Annotated[tuple[Seed, ...], AfterValidator(_not_empty)] = (0,)
    metrics: tuple[str, ...] = ()
    datasets: Annotated[tuple[DatasetEntry, ...], AfterValidator(_not_empty)]
    protocols: Annotated[tuple[ProtocolEntry, ...], AfterValidator(_not_empty)]
    models: Annotated[
        tuple[ModelEntry, ...],
        AfterValidator(lambda models: tuple(one for model in models for one in model.swept())),
    ] = ()
    tuning: Tuning | None = None
    published: tuple[Published, ...] = ()
    gate: Gate | None = None
    recommend: Recommending | None = None

    @model_validator(mode="after")
    def _labels_are_unambiguous(self) -> Self:
        datasets, protocols = _labels(self.datasets), _labels(self.protocols)
        _refuse_repeats("seed", map(str, self.seeds))
        _refuse_repeats("dataset label", datasets)
        _refuse_repeats("protocol label", protocols)
        for dataset, protocol in self.splits:
            _refuse_repeats("model label", _labels(self.models_for(dataset, protocol)))
        return self

    @property
    def splits(self) -> list[tuple[DatasetEntry, ProtocolEntry]]:
        """Each dataset with each protocol that applies to it."""
        return [
            (dataset, protocol)
            for dataset, protocol in itertools.product(self.datasets, self.protocols)
            if dataset.label in (protocol.datasets or [dataset.label])
        ]

    def models_for(self, dataset: DatasetEntry, protocol: ProtocolEntry) -> list[ModelEntry]:
        return [model for model in self.models if model.applies_to(dataset, protocol)]

    def metric_references(self, protocol: ProtocolEntry) -> tuple[str, ...]:
        """The protocol's metrics and the file's extra ones, the deciding one first."""
        loaded = protocol.load()
        return tuple(map(loaded.metric, (loaded.select_by, *loaded.metrics, *self.metrics)))

    def gate_metrics(self, protocol: ProtocolEntry) -> dict[str, str]:
        """References by name. One gate serves all protocols, so `sampled_` may be left off."""
        references = self.metric_references(protocol)
        return {metric_name(name): one for one in references for name in (marked(one, False), one)}


class Benchmark(BenchmarkFile):
    name: str
    folder: Path
    left_out: tuple[ModelEntry, ...] = ()  # The file's models that `narrowed` dropped.

    def model_post_init(self, context: Any) -> None:
        for protocol in self.protocols:
            protocol.place_in(self.folder)

    @property
    def model_labels(self) -> set[str]:
        """All that the file has, also if this run is narrowed."""
        return {*_labels(self.left_out), *_labels(self.models)}

    def inheritance(
        self, dataset: DatasetEntry, protocol: ProtocolEntry, model: ModelEntry
    ) -> Inheritance:
        peers = [one for one in self.models + self.left_out if one.applies_to(dataset, protocol)]
        return inheritance(model, peers, _pair(dataset, protocol))

    def narrowed(
        self,
        datasets: Sequence[str] | None = None,
        protocols: Sequence[str] | None = None,
        models: Sequence[str] | None = None,
        seeds: int | Sequence[int] | None = None,
    ) -> Self:
        """Only the entries with these labels. Seeds replace the file's."""
        datasets, protocols, models = listed(datasets), listed(protocols), listed(models)
        groups = [model.group for model in self.models]
        _require_entries(self, "dataset", datasets, _labels(self.datasets))
        _require_entries(self, "protocol", protocols, _labels(self.protocols))
        _require_entries(self, "model", models, [*groups, *_labels(self.models)])
        values = dict(self) | {
            "datasets": [d for d in self.datasets if not datasets or d.label in datasets],
            "protocols": [p for p in self.protocols if not protocols or p.label in protocols],
            "seeds": listed(seeds) or self.seeds,
            "models": (),
        }
        kept = tuple(m for m in self.models if not models or {m.label, m.group} & set(models))
        values["left_out"] = [*self.left_out, *(m for m in self.models if m not in kept)]
        # Set apart from parsing, which would sweep a list-valued setting a second time.
        narrowed = self.parse(values, self.name).model_copy(update={"models": kept})
        if not narrowed.splits:
            raise SeqbenchError(f"in {self.name}, none of these protocols is for these datasets")
        return narrowed


def narrows_nothing(
    datasets: Sequence[str] | None,
    protocols: Sequence[str] | None,
    models: Sequence[str] | None,
    seeds: int | Sequence[int] | None,
) -> bool:
    """Whether `Benchmark.narrowed` with these choices gives a run of the whole file."""
    return seeds is None and not (datasets or protocols or models)


def benchmark_files() -> dict[str, Path]:
    """The built-in benchmarks and those in SEQBENCH_BENCHMARKS, which win on a clash."""
    folders = filter(None, [BUILT_IN, read_settings().benchmarks])
    return {path.stem: path for folder in folders for path in sorted(folder.glob("[!.]*.toml"))}


@contextmanager
def noting_misplaced_keys() -> Iterator[None]:
    """TOML gives a key to the table above it, also if it was meant for the whole file."""
    try:
        yield
    except ConfigError as error:
        if misplaced := sorted(error.unknown_keys & set(BenchmarkFile.model_fields)):
            raise SeqbenchError(
                f"{error}\n'{misplaced[0]}' is a top-level key, and those go before the first table"
            ) from None
        raise


@running_users_code()
@noting_misplaced_keys()
def load_benchmark(source: str | Path) -> Benchmark:
    """`source` is a benchmark's name or a TOML file."""
    path = Path(source).expanduser()
    if isinstance(source, str) and source in benchmark_files():
        path = benchmark_files()[source]
    elif not path.is_file():
        missing = f"there is no file {path}" if path.suffix else None
        raise SeqbenchError(missing or unknown_name("benchmark", str(source), benchmark_files()))
    file = BenchmarkFile.parse(_read_toml(path), path.name)
    benchmark = Benchmark.model_construct(
        name=path.stem, folder=path.absolute().parent, **dict(file)
    )
    _check_plugins(benchmark)
    _check_references(benchmark)
    return benchmark


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        single = re.search(rb"(?m)^\[(datasets|protocols|models|published)]", path.read_bytes())
        advice = f"; write [[{single[1].decode()}]], with double brackets" if single else ""
        raise SeqbenchError(f"{path} is not TOML in UTF-8: {error}{advice}") from None


def _check_plugins(benchmark: Benchmark) -> None:
    for dataset in benchmark.datasets:
        dataset.load()
    for protocol in benchmark.protocols:
        protocol.load()
        _require_entries(benchmark, "dataset", protocol.datasets, _labels(benchmark.datasets))
    for dataset, protocol in benchmark.splits:
        protocol.load().require_fit(dataset.load(), _pair(dataset, protocol))
    for model in benchmark.models:
        plugins.require("model", model.name)
        _require_entries(benchmark, "dataset", model.datasets, _labels(benchmark.datasets))
        _require_entries(benchmark, "protocol", model.protocols, _labels(benchmark.protocols))
        if model.rerank:
            model.rerank.load()


def _check_references(benchmark: Benchmark) -> None:
    for dataset, protocol in benchmark.splits:
        for model in benchmark.models_for(dataset, protocol):
            benchmark.inheritance(dataset, protocol, model)
            if model.search_space is not None and not benchmark.tuning:
                raise SeqbenchError(
                    f"model '{model.label}' has a search_space, so the file needs [tuning] with "
                    "its number of trials"
                )
    for paper in benchmark.published:
        _require_known("[[published]] dataset", [paper.dataset], _labels(benchmark.datasets))
        _require_known("[[published]] protocol", [paper.protocol], _labels(benchmark.protocols))
        _require_known("[[published]] model", paper.figures, _labels(benchmark.models))
        for protocol in benchmark.protocols:
            if protocol.label == paper.protocol:
                for figures in paper.figures.values():
                    _require_known("[[published]] metric", figures, _metrics(benchmark, protocol))
    if benchmark.gate and benchmark.gate.metric:
        for protocol in benchmark.protocols:
            _require_known(
                "[gate] metric", [benchmark.gate.metric], benchmark.gate_metrics(protocol)
            )


def _metrics(benchmark: Benchmark, protocol: ProtocolEntry) -> set[str]:
    return set(map(metric_name, benchmark.metric_references(protocol)))


def _pair(dataset: DatasetEntry, protocol: ProtocolEntry) -> str:
    return f"dataset '{dataset.label}' under protocol '{protocol.label}'"


def _labels(entries: Iterable[Entry]) -> list[str]:
    return [entry.label for entry in entries]


def _refuse_repeats(kind: str, names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"the {kind} '{name}' is used {count} times; each must differ")


def _require_entries(
    benchmark: Benchmark, family: plugins.Family, wanted: Iterable[str] | None, labels: list[str]
) -> None:
    for name in wanted or ():
        if name not in labels:
            advice = (
                f" To run it, add a [[{family}s]] table to the file, or to a copy of it."
                if name in plugins.files(family)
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

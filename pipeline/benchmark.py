"""A benchmark file, read and checked as far as it can be without importing torch."""

import itertools
import math
import re
import tomllib
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PositiveFloat,
    model_validator,
)

from pipeline import plugins
from pipeline.config import Config, Rate
from pipeline.datasets import Dataset
from pipeline.errors import SeqbenchError, unknown_name
from pipeline.metrics import metric_name
from pipeline.protocols import Protocol
from pipeline.rerankers import Reranker
from pipeline.scheduling import Scheduling
from pipeline.settings import read_settings

BUILT_IN = Path(__file__).parent / "benchmarks"
MAX_SWEEP = 200


def _check_label(label: str) -> str:
    # Datasets' and protocols' labels become the names of folders and files.
    composed = unicodedata.normalize("NFC", label)  # A separate accent is not a letter.
    if not re.fullmatch(r"\w[\w .+:=-]{0,119}", composed) or ".." in label:
        raise ValueError(
            f"'{label}' cannot be a label: use up to 120 letters, digits, spaces and _ . + : = -, "
            "starting with a letter or digit"
        )
    return label


def _check_model_label(label: str) -> str:
    # A spreadsheet would run a cell that starts like a formula, and --models splits at commas.
    if not re.fullmatch(r"[^\s=+@,-][^,]{0,119}(?<! )", label) or not label.isprintable():
        raise ValueError(
            f"{label!r} cannot be a label: use up to 120 printable characters, with no comma, "
            "no space at either end and none of = + - @ at the start"
        )
    return label


def _not_empty(values: tuple[Any, ...]) -> tuple[Any, ...]:
    # Not min_length, which also complains when the only value has an error of its own.
    if not values:
        raise ValueError("give at least one")
    return values


Label = Annotated[str, AfterValidator(_check_label)]
ModelLabel = Annotated[str, AfterValidator(_check_model_label)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


def group_of(label: str) -> str:
    """A model's label as written, before a sweep added its values."""
    return label.partition(":")[0]


class Entry(BaseModel):
    """A table that names a plug-in. Its other keys are that plug-in's settings."""

    model_config = ConfigDict(frozen=True, extra="allow")
    family: ClassVar[plugins.Family]

    name: str
    label: Label

    @model_validator(mode="before")
    @classmethod
    def _label_by_name(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        if not isinstance(values.get("name"), str):
            raise ValueError(f'a {cls.family} needs a name, written as name = "..."')
        return {"label": values["name"].rpartition(":")[2]} | values

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    @property
    def plugin(self) -> str:
        return self.name

    def _configured(self) -> Any:
        if plugins.is_own(self.plugin):
            raise SeqbenchError(unknown_name(self.family, self.plugin, plugins.files(self.family)))
        return plugins.load(self.family, self.plugin).parse(
            self.settings, f"{self.family} '{self.label}'"
        )


class DatasetEntry(Entry):
    family = "dataset"

    @property
    def plugin(self) -> str:
        return "files" if "path" in self.settings else self.name

    def load(self) -> Dataset:
        return self._configured()


class ProtocolEntry(Entry):
    family = "protocol"

    datasets: tuple[str, ...] | None = None

    def load(self) -> Protocol:
        return self._configured()


class RerankEntry(Entry):
    family = "reranker"

    def load(self) -> Reranker:
        return self._configured()


class ModelEntry(Entry):
    family = "model"

    label: ModelLabel
    rerank: RerankEntry | None = None
    datasets: tuple[str, ...] | None = None
    protocols: tuple[str, ...] | None = None
    tune: bool = True

    @property
    def group(self) -> str:
        return group_of(self.label)

    def applies_to(self, dataset: DatasetEntry, protocol: ProtocolEntry) -> bool:
        return dataset.label in (self.datasets or [dataset.label]) and protocol.label in (
            self.protocols or [protocol.label]
        )

    def swept(self) -> list[Self]:
        """One entry for each combination of the settings that are given as lists."""
        rerank = self.rerank.settings if self.rerank else {}
        axes = {key: v for key, v in (self.settings | rerank).items() if isinstance(v, list)}
        count = math.prod(map(len, axes.values()))
        if not 1 <= count <= MAX_SWEEP:
            raise ValueError(
                f"model '{self.label}' sweeps {count:,} settings, not 1 to {MAX_SWEEP}"
            )
        entries = []
        for values in itertools.product(*axes.values()):
            table, label = self.model_dump(), self.label
            for key, value in zip(axes, values, strict=True):
                (table["rerank"] if key in rerank else table)[key] = value
                label += f":{key}=" + re.sub(r"[^\w.+-]+", "_", str(value).lower()).strip("_")
            entries.append(self.model_validate(table | {"label": label}))
        return entries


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
        return (loaded.select_by, *loaded.metrics, *self.metrics)


class Benchmark(BenchmarkFile):
    name: str
    folder: Path
    left_out: tuple[str, ...] = ()  # The labels of the file's models that `narrowed` dropped.

    @property
    def model_labels(self) -> set[str]:
        """All that the file has, also if this run is narrowed."""
        return {*self.left_out, *_labels(self.models)}

    def narrowed(
        self,
        datasets: Sequence[str] | None = None,
        protocols: Sequence[str] | None = None,
        models: Sequence[str] | None = None,
        seeds: Sequence[int] | None = None,
    ) -> Self:
        """Only the entries with these labels. Seeds replace the file's."""
        _require_known("dataset", datasets, _labels(self.datasets))
        _require_known("protocol", protocols, _labels(self.protocols))
        _require_known("model", models, {name for m in self.models for name in (m.label, m.group)})
        values = dict(self) | {
            "datasets": [d for d in self.datasets if not datasets or d.label in datasets],
            "protocols": [p for p in self.protocols if not protocols or p.label in protocols],
            "seeds": seeds or self.seeds,
            "models": (),
        }
        kept = tuple(m for m in self.models if not models or {m.label, m.group} & set(models))
        values["left_out"] = sorted(self.model_labels - set(_labels(kept)))
        # Set apart from parsing, which would sweep a list-valued setting a second time.
        narrowed = self.parse(values, self.name).model_copy(update={"models": kept})
        if not narrowed.splits:
            raise SeqbenchError(f"in {self.name}, none of these protocols is for these datasets")
        return narrowed


def benchmark_files() -> dict[str, Path]:
    """The built-in benchmarks and those in SEQBENCH_BENCHMARKS, which win on a clash."""
    folders = filter(None, [BUILT_IN, read_settings().benchmarks])
    return {path.stem: path for folder in folders for path in sorted(folder.glob("[!.]*.toml"))}


def load_benchmark(source: str | Path) -> Benchmark:
    """`source` is a benchmark's name or a TOML file."""
    path = Path(source).expanduser()
    if isinstance(source, str) and source in benchmark_files():
        path = benchmark_files()[source]
    elif not path.is_file():
        missing = f"there is no file {path}" if path.suffix else None
        raise SeqbenchError(missing or unknown_name("benchmark", str(source), benchmark_files()))
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise SeqbenchError(f"{path} is not TOML in UTF-8: {error}") from None
    file = BenchmarkFile.parse(table, path.name)
    benchmark = Benchmark.model_construct(
        name=path.stem, folder=path.absolute().parent, **dict(file)
    )
    _check_plugins(benchmark)
    _check_references(benchmark)
    return benchmark


def _check_plugins(benchmark: Benchmark) -> None:
    for dataset in benchmark.datasets:
        dataset.load()
    for protocol in benchmark.protocols:
        protocol.load()
        _require_known("dataset", protocol.datasets, _labels(benchmark.datasets))
    for model in benchmark.models:
        plugins.require("model", model.name)
        _require_known("dataset", model.datasets, _labels(benchmark.datasets))
        _require_known("protocol", model.protocols, _labels(benchmark.protocols))
        if model.rerank:
            model.rerank.load()


def _check_references(benchmark: Benchmark) -> None:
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
            _require_known("[gate] metric", [benchmark.gate.metric], _metrics(benchmark, protocol))


def _metrics(benchmark: Benchmark, protocol: ProtocolEntry) -> set[str]:
    return set(map(metric_name, benchmark.metric_references(protocol)))


def _labels(entries: Iterable[Entry]) -> list[str]:
    return [entry.label for entry in entries]


def _refuse_repeats(kind: str, names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"the {kind} '{name}' is used {count} times; each must differ")


def _require_known(kind: str, wanted: Iterable[str] | None, valid: Iterable[str]) -> None:
    for name in wanted or ():
        if name not in valid:
            raise SeqbenchError(unknown_name(kind, name, valid))

"""A benchmark file, read and checked as far as it can be without importing torch."""

import itertools
import re
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, PositiveFloat, model_validator

from pipeline.config import Config, Rate, listed
from pipeline.config.errors import ConfigError
from pipeline.data.candidates import marked
from pipeline.definition.blends import members
from pipeline.definition.entries import DatasetEntry, ModelEntry, ProtocolEntry
from pipeline.definition.inheritance import Inheritance, inheritance
from pipeline.definition.recommending import Recommending
from pipeline.definition.references import (
    check_plugins,
    check_references,
    labels_of,
    pair_name,
    refuse_repeats,
    require_entries,
)
from pipeline.definition.scheduling import Scheduling
from pipeline.errors import SeqbenchError, running_users_code, unknown_name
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
    report_user_ids: bool = False

    @model_validator(mode="after")
    def _labels_are_unambiguous(self) -> Self:
        datasets, protocols = labels_of(self.datasets), labels_of(self.protocols)
        refuse_repeats("seed", map(str, self.seeds))
        refuse_repeats("dataset label", datasets)
        refuse_repeats("protocol label", protocols)
        for dataset, protocol in self.splits:
            refuse_repeats("model label", labels_of(self.models_for(dataset, protocol)))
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

    @property
    def file(self) -> Path:
        return self.folder / f"{self.name}.toml"

    def model_post_init(self, context: Any) -> None:
        for protocol in self.protocols:
            protocol.place_in(self.folder)

    @property
    def model_labels(self) -> set[str]:
        """All that the file has, also if this run is narrowed."""
        return {*labels_of(self.left_out), *labels_of(self.models)}

    def inheritance(
        self, dataset: DatasetEntry, protocol: ProtocolEntry, model: ModelEntry
    ) -> Inheritance:
        return inheritance(model, self._peers(dataset, protocol), pair_name(dataset, protocol))

    def members(
        self, dataset: DatasetEntry, protocol: ProtocolEntry, model: ModelEntry
    ) -> list[ModelEntry]:
        """Of a blend. Any other entry has none."""
        if not model.of:
            return []
        return members(model, self._peers(dataset, protocol), pair_name(dataset, protocol))

    def _peers(self, dataset: DatasetEntry, protocol: ProtocolEntry) -> list[ModelEntry]:
        return [one for one in self.models + self.left_out if one.applies_to(dataset, protocol)]

    def narrowed(
        self,
        datasets: Sequence[str] | None = None,
        protocols: Sequence[str] | None = None,
        models: Sequence[str] | None = None,
        seeds: int | Sequence[int] | None = None,
    ) -> Self:
        """Only the entries with these labels, and their members. Seeds replace the file's."""
        datasets, protocols, models = listed(datasets), listed(protocols), listed(models)
        groups = [model.group for model in self.models]
        require_entries(self, "dataset", datasets, labels_of(self.datasets))
        require_entries(self, "protocol", protocols, labels_of(self.protocols))
        require_entries(self, "model", models, [*groups, *labels_of(self.models)])
        values = dict(self) | {
            "datasets": [d for d in self.datasets if not datasets or d.label in datasets],
            "protocols": [p for p in self.protocols if not protocols or p.label in protocols],
            "seeds": listed(seeds) or self.seeds,
            "models": (),
        }
        named = [m for m in self.models if not models or {m.label, m.group} & set(models)]
        needed = [
            member
            for dataset, protocol in self.splits
            if dataset in values["datasets"] and protocol in values["protocols"]
            for model in named
            if model.applies_to(dataset, protocol)
            for member in self.members(dataset, protocol, model)
        ]
        kept = tuple(m for m in self.models if m in named or m in needed)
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
    check_plugins(benchmark)
    check_references(benchmark)
    return benchmark


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        single = re.search(rb"(?m)^\[(datasets|protocols|models|published)]", path.read_bytes())
        advice = f"; write [[{single[1].decode()}]], with double brackets" if single else ""
        raise SeqbenchError(f"{path} is not TOML in UTF-8: {error}{advice}") from None

"""One run of a benchmark: what each of its steps is given besides its inputs."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any

from pipeline.definition.benchmark import Benchmark
from pipeline.ledger.log import Ledger
from pipeline.publishing.tracking.links import Origin
from pipeline.settings import Settings, read_settings
from pipeline.store import keys
from pipeline.store.outputs import Draft, Output, Store
from pipeline.store.result import Cell

KEYED = False

_HEAVY_KINDS = {"tune", "train", "fit", "choice", "rank"}


class HeavyWorkError(Exception):
    """No failure: the step has come to an output that it was told not to make."""

    def __init__(self, ref: str) -> None:
        super().__init__(ref)
        self.ref = ref


def _stop(draft: Draft) -> None:
    raise HeavyWorkError(draft.ref)


@dataclass(frozen=True)
class Job:
    benchmark: Benchmark
    as_of: datetime | None = None
    force: bool = False
    settings: Settings = field(default_factory=read_settings)
    task_url: str | None = None  # The Airflow task that runs the step, if a server has one.
    whole: bool = False  # Known to cover the whole file, so it brings its date up to date.
    moves_alias: bool = True  # False if a later date of a backfill is still to come.
    is_among_dates: bool = False  # So its lines of progress name the date.
    stops_at_heavy_work: bool = False

    @cached_property
    def store(self) -> Store:
        return Store(self.settings)

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(self.store, self.benchmark.name)

    @property
    def origin(self) -> Origin:
        return Origin(self.settings, self.store, self.benchmark.name, self.task_url)

    def cell(self, dataset: str, protocol: str, model: str, seed: int) -> Cell:
        labels = {"dataset": dataset, "protocol": protocol, "model": model}
        return Cell(benchmark=self.benchmark.name, seed=seed, as_of=self.date, **labels)

    def note(self, kind: str, **info: Any) -> Output:
        """The output of a step that has only something to say."""
        return self.store.make(kind, info, lambda draft: draft.info.update(info))

    @property
    def date(self) -> str | None:
        return self.as_of.isoformat() if self.as_of else None

    def cached(
        self,
        kind: str,
        recipe: dict[str, Any],
        build: Callable[[Draft], None],
        code: Iterable[type] = (),
        libraries: Iterable[str] = (),
        unused: Iterable[type] = (),
    ) -> Output:
        """Builds an output unless one exists for the same recipe, source and library versions.

        The source is what `build`'s step and the plug-ins in `code` reach, but for `unused`.
        """
        recipe = recipe | {
            "source": keys.source_digest([build, *code], unused),
            "libraries": keys.library_versions(libraries),
        }
        stops = self.stops_at_heavy_work and kind in _HEAVY_KINDS
        return self.store.make(kind, recipe, _stop if stops else build, self.force)

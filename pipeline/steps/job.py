"""One run of a benchmark: what each of its steps is given besides its inputs."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any

from pipeline.definition.benchmark import Benchmark
from pipeline.settings import Settings, read_settings
from pipeline.store import keys
from pipeline.store.outputs import Draft, Output, Store

KEYED = False


@dataclass(frozen=True)
class Job:
    benchmark: Benchmark
    as_of: datetime | None = None
    force: bool = False
    settings: Settings = field(default_factory=read_settings)
    task_url: str | None = None  # The Airflow task that runs the step, if a server has one.
    whole: bool = False  # Known to cover the whole file, so it brings its date up to date.

    @cached_property
    def store(self) -> Store:
        return Store(self.settings)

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
        return self.store.make(kind, recipe, build, self.force)

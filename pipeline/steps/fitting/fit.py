"""What a training and a tuning trial share: a fit that is measured, resumable and cached."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from pipeline.config import Config
from pipeline.data.split_files import SplitFiles
from pipeline.definition import plugins
from pipeline.definition.metric_loading import load_metric
from pipeline.evaluation.selection import selection
from pipeline.steps.fitting.checkpoints import Checkpoints, OnEpoch
from pipeline.steps.fitting.costs import measured_device
from pipeline.steps.fitting.recipes import features_read, split_digest
from pipeline.steps.job import Job
from pipeline.store import keys
from pipeline.store.outputs import Draft, Output
from pipeline.training.loop import Fitter
from pipeline.training.model import Model, TrainedModel
from pipeline.training.trainer import Trainer


class Fitting:
    def __init__(self, job: Job, kind: type[Model], split: Output) -> None:
        self._job, self._kind, self._split = job, kind, split
        self.files = SplitFiles(split)
        self.select_by: str = self.files.protocol["select_by"]
        self._metric = load_metric(self.select_by, job.benchmark.folder)
        # An own metric may read attributes without declaring that it needs them.
        self._judges_by_attributes = self._metric.needs_attributes or plugins.is_own(self.select_by)

    @contextmanager
    def fitter(
        self, config: Config, seed: int, draft: Draft, on_epoch: OnEpoch
    ) -> Iterator[Fitter]:
        """What is done inside counts towards the costs in the draft's info."""
        store, settings, split = self._job.store, self._job.settings, self.files.split
        checkpoints = Checkpoints(store, draft.ref, settings.checkpoint_seconds, on_epoch)
        judge = selection(self._metric, split)
        with measured_device(settings, draft.info) as device:
            yield Fitter(self._kind, config, judge, seed, device, checkpoints)

    def digest(self, configs: Iterable[Config]) -> str:
        """Of all that a fit with any of these settings reads of the split."""
        features = features_read(self._kind, configs)
        if self._judges_by_attributes:
            features.add("attributes")
        return split_digest(self._split, features)

    def cached(
        self,
        action: str,
        recipe: dict[str, Any],
        build: Callable[[Draft], None],
        configs: Iterable[Config],
        libraries: Iterable[str] = (),
    ) -> Output:
        """The model counts by its code and not by its name, which may be a file's path.

        `configs` are the settings that it may run with.
        """
        kind = self._kind
        recipe = recipe | {
            "split": self.digest(configs),
            "class": kind.__name__,
            "code": keys.source_digest([kind]),
        }
        output = self._job.cached(
            action,
            recipe,
            build,
            [kind, type(self._metric)],
            ["torch", "numpy", *libraries],
            unused=[] if issubclass(kind, TrainedModel) else [Trainer],
        )
        # Only now: a crash before the manifest is written can still resume.
        Checkpoints(self._job.store, output.ref, 0).discard()
        return output

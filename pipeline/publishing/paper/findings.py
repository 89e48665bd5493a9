"""What a benchmark's file, code and data give on one split, as they are now."""

from dataclasses import dataclass, field
from statistics import fmean, stdev

from pipeline.definition.entries import DatasetEntry, ModelEntry, ProtocolEntry
from pipeline.evaluation.measures import samples
from pipeline.evaluation.statistics import Sample
from pipeline.store.outputs import Output
from pipeline.store.result import Result


@dataclass(frozen=True)
class Mean:
    value: float
    spread: float | None  # The standard deviation over seeds, if there are several.

    @classmethod
    def of(cls, seeds: list[float]) -> Mean:
        return cls(fmean(seeds), stdev(seeds) if len(seeds) > 1 else None)


@dataclass(frozen=True)
class Findings:
    dataset: DatasetEntry
    protocol: ProtocolEntry
    entries: list[ModelEntry]
    raw: Output | None  # None, as is the split, if the data cannot be had.
    split: Output | None
    # By label, another tool's lists included. An entry has all of its seeds here, or is a gap.
    results: dict[str, list[Result]] = field(default_factory=dict)
    gaps: dict[str, str] = field(default_factory=dict)  # A label to why it has no figures.

    @property
    def place(self) -> tuple[str, str]:
        return self.dataset.label, self.protocol.label

    @property
    def is_sampled(self) -> bool:
        return self.protocol.load().candidates is not None

    @property
    def title(self) -> str:
        return self.dataset.label + " (sampled)" * self.is_sampled

    def mean(self, label: str, metric: str) -> Mean | None:
        """On the test part. None for a gap, and where the metric does not apply."""
        tests = [result.metrics["test"] for result in self.results.get(label, [])]
        if not tests or not all(metric in test for test in tests):
            return None
        return Mean.of([test[metric] for test in tests])

    def samples_of(self, label: str) -> dict[str, Sample]:
        """By metric, for those that have a value for each query."""
        return samples(self.results[label])

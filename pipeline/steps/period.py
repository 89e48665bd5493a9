"""The events that a rolling protocol's fit sees. As a step, those that a search is made on."""

from dataclasses import dataclass, field
from typing import Any

from pipeline.data.windows import FitRole, WindowProtocol
from pipeline.definition.entries import DatasetEntry, ProtocolEntry
from pipeline.errors import NotEnoughDataError
from pipeline.steps.job import Job
from pipeline.steps.split import cut
from pipeline.store.outputs import Output

WEIGHTS = "weights.safetensors"  # The one file of a fit.


def period(
    job: Job, dataset: DatasetEntry, protocol: ProtocolEntry, split: Output, prepared: Output
) -> Output:
    """Where validation's fit began afresh, so that dates share a search that saw no window."""
    from pipeline.data.split_files import SplitFiles

    periods = Periods(job, dataset, protocol, prepared)
    for one in periods.leading_up_to(split.info["instants"]["validation_from"]):
        if SplitFiles(one).can_ask("validation"):
            return one
    raise NotEnoughDataError(
        "tuning needs a user with events in two windows before the validation window"
    )


@dataclass(frozen=True)
class Periods:
    job: Job
    dataset: DatasetEntry
    protocol: ProtocolEntry
    prepared: Output
    _made: dict[int, Output] = field(default_factory=dict)

    @property
    def rules(self) -> WindowProtocol:
        rules = self.protocol.load()
        assert isinstance(rules, WindowProtocol)
        return rules

    def ending(self, end: int) -> Output:
        def splitter(db: Any, source: Any, rules: Any) -> Any:
            from pipeline.data.window_splitting import PeriodSplitter

            return PeriodSplitter(db, source, rules, None, end)

        if end not in self._made:
            entries = self.dataset, self.protocol, self.prepared
            self._made[end] = cut(self.job, "period", {"end": end}, splitter, *entries)
        return self._made[end]

    def leading_up_to(self, end: int) -> list[Output]:
        """Since the last fresh start, oldest first, without those that bring nothing new."""
        found: list[Output] = []
        for one in self.rules.since_afresh(end):
            try:
                later = self.ending(one)
            except NotEnoughDataError:
                if one == end:
                    raise
                found = []
                continue
            if not found or later.digest != found[-1].digest:
                found.append(later)
        return found


def fit_of(trained: Output, role: FitRole) -> Output:
    return trained.source(trained.info["fits"][role])


def weights_of(trained: Output, role: FitRole) -> tuple[Output, str]:
    """The output and its file, under any protocol. Only a rolling one serves a later fit."""
    if "fits" in trained.info:
        return fit_of(trained, role), WEIGHTS
    has_own = role != "validation" and "test.safetensors" in trained.files
    return trained, "test.safetensors" if has_own else "validation.safetensors"


def period_of(trained: Output, role: FitRole) -> Output:
    """Not the one that the fit names, which may have older features that the fit never read."""
    return trained.source(trained.info["periods"][role])


def served_events(sources: dict[str, Output]) -> Output:
    """The split whose ids a result's packed model has."""
    trained = sources["trained"]
    return period_of(trained, "served") if "fits" in trained.info else sources["split"]
